"""A mock of an OpenAI-compatible endpoint on loopback, and a scripted model for it."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


def build_completion(content, finish_reason="stop", **message_fields):
    message = {"role": "assistant", "content": content, **message_fields}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }


def build_error(status, message="failed", code=None, headers=(("retry-after-ms", "1"),)):
    return Reply(status, {"error": {"message": message, "code": code}}, headers)


def read_section(body, name):
    """Return the label of each alias that starts a line of the prompt's section."""
    match = re.search(rf"<{name}>\n(.*)\n</{name}>", body["messages"][1]["content"], re.S)
    return dict(re.findall(r"(?m)^\t*([cn]\d+) (.*?)(?: \[.*)?$", match[1] if match else ""))


class ScriptedModel:
    """Knows the parents in `taxonomy`, and answers other terms from `answers`, by label.

    An answer is a parent's label, or a record in which "@label" stands for that label's alias.
    """

    def __init__(self, taxonomy, answers=()):
        self._taxonomy, self._answers = taxonomy, dict(answers)

    def __call__(self, body):
        return Reply(200, build_completion("\n".join(self.build_lines(body))))

    def build_lines(self, body):
        labels = read_section(body, "batch") | read_section(body, "outline")
        aliases = {label: alias for alias, label in labels.items()}
        for alias, label in read_section(body, "terms").items():
            if answer := self._answers.get(label) or self._find_parent(label):
                record = json.dumps({"term": f"{alias} {label}", **self._expand(answer, aliases)})
                yield re.sub(r'"@(.*?)"', lambda match: f'"{aliases.get(match[1])}"', record)

    def _find_parent(self, label):
        concepts = [self._taxonomy[id] for id in self._taxonomy.named(label)]
        return next((self._taxonomy[p].label for c in concepts for p in c.parents), None)

    def _expand(self, answer, aliases):
        if not isinstance(answer, str):
            return answer
        if answer in aliases:
            return {"reason": f"a kind of {answer}", "parents": {f"@{answer}": 0.97}}
        path = self._taxonomy.get_label_path(self._taxonomy.named(answer)[0])
        branch = next((label for label in reversed(path) if label in aliases), path[0])
        return {"parents": {f"@{branch}": 0.1}, "open": [f"@{branch}"]}


class LlmServer:
    """Answers each request with `respond(body)`, and records the bodies and the headers."""

    def __init__(self, respond):
        self.respond, self.bodies, self.headers = respond, [], []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/chat/completions"
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.bodies.append(body)
                server.headers.append(dict(self.headers))
                reply = server.respond(body)
                data = json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for header in (*reply.headers, ("Content-Length", len(data))):
                    self.send_header(*header)
                with suppress(ConnectionError):  # The client may have timed out.
                    self.end_headers()
                    self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
