"""Real commands in real processes, which a test can watch and interrupt."""

import os
import resource
import signal
import subprocess
import sys
import time

from tests.support.paths import FORMAT_1_DIRECTORY

FAST_MODEL_ARGUMENTS = [
    "--encoder",
    FORMAT_1_DIRECTORY / "vectors.txt",
    "--method",
    "nearest-sibling",
]


def start_process(*arguments, module="taxograft", env=None, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    options.setdefault("stderr", subprocess.PIPE)
    # Tests that run in the background ignore SIGINT, and a child would inherit that.
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    return subprocess.Popen(command, encoding="utf-8", env=os.environ | (env or {}), **options)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def get_file_size(path):
    return path.stat().st_size if path.exists() else 0


def limit_file_size(max_bytes):
    """Return a `preexec_fn` after which writes past `max_bytes` fail, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
