"""The real `serve` and `review` commands, each in a process of its own."""

import os
import re
import subprocess
import sys
from urllib.parse import urlsplit

import httpx


class Server:
    def __init__(self, *arguments, port=0):
        self._command = [sys.executable, "-m", "taxograft", *map(str, arguments)]
        self.port = port
        self.start()

    def start(self):
        """Start the server. A restart reuses the port."""
        self._process = subprocess.Popen(
            [*self._command, "--port", str(self.port)],
            stderr=subprocess.PIPE,
            encoding="utf-8",
            # A no-op command in place of the browser.
            env=os.environ | {"BROWSER": "true"},
        )
        self.stderr_text = ""
        while not (match := re.search(r"(?<=Serving at )\S+|(?<=them at )\S+", self.stderr_text)):
            line = self._process.stderr.readline()
            assert line, self.stderr_text
            self.stderr_text += line
        self.url, self.port = match[0], urlsplit(match[0]).port
        self.http = httpx.Client(base_url=self.url.partition("?")[0], timeout=60, trust_env=False)

    def undo_all_steps(self):
        """Return a review to its start, so that tests can share the server."""
        for step in reversed(self.http.get("/api/review").json()["steps"]):
            self.http.post("/api/undo", json={"step": step}).raise_for_status()

    def decide_term(self, label, action, *parent_ids):
        """Decide a term of a review as another tab would, and return its entry id."""
        (row,) = (r for r in self.http.get("/api/queue").json()["rows"] if r["label"] == label)
        choice = {"id": row["id"], "version": row["version"], "action": action}
        body = {"choices": [choice | {"parents": parent_ids}]}
        self.http.post("/api/decide", json=body).raise_for_status()
        return row["id"]

    def kill(self):
        """Send SIGKILL, and return what the server wrote to stderr after its address."""
        self.http.close()
        self._process.kill()
        return self._process.communicate()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert "Traceback" not in self.kill()
