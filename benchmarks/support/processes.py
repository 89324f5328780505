"""Run subprocesses, and measure their time and memory."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import NamedTuple

TAXOGRAFT_COMMAND = (sys.executable, "-m", "taxograft")


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


def format_usage(usage):
    decimals = 1 if usage.seconds >= 1 else 2
    return f"{usage.seconds:.{decimals}f} s, {usage.peak_megabytes:,.0f} MB"


def measure_command(command, cache_directory):
    """Run `command` offline and return its resource usage. If it fails, exit with its output."""
    environment = os.environ | {"TAXOGRAFT_CACHE": str(cache_directory), "HF_HUB_OFFLINE": "1"}
    start_time = time.perf_counter()
    with tempfile.TemporaryFile() as log_file:
        process = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
        _, exit_status, usage = os.wait4(process.pid, 0)
        if exit_status:
            log_file.seek(0)
            sys.exit(log_file.read().decode())
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss * bytes_per_unit / 1e6)


def run_in_subprocess(function, *arguments):
    """Return `function(*arguments)`, computed in a new process to keep this one's memory low.

    On Linux, the peak memory reported for a command is never below that of its parent process.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def start_server(*arguments):
    """Run `taxograft serve` or `review`, and yield its URL and its start-up time in seconds."""
    command = [*TAXOGRAFT_COMMAND, *arguments, "--port", "0"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            words = (word for line in server.stderr for word in line.split())
            url = next(word for word in words if word.startswith("http://"))
            yield url, time.perf_counter() - start_time
        finally:
            server.terminate()
