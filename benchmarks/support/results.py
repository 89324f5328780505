"""Store the results of long experiments, and print them as Markdown."""

import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from taxograft.utils.cache import compute_content_key
from taxograft.utils.files import write_atomically


class ResultStore:
    """One JSON file for each finished job, so that several processes can share a directory."""

    def __init__(self, directory, **inputs):
        """Exit if `directory` has results for other `inputs`, which are command-line options."""
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, value in inputs.items():
            if value and self.get_or_compute(name, partial(dict, value=value))["value"] != value:
                sys.exit(f"{directory} has results for a different --{name}. Use a new directory.")

    def get_or_compute(self, job, compute_result):
        """Return the record of `job`. If there is none, store the dict from `compute_result()`.

        Return None if there is no record and `compute_result` is None.
        """
        path = self.directory / f"{compute_content_key(job)}.json"
        if not path.exists():
            if compute_result is None:
                return None
            start_time = time.perf_counter()
            result = compute_result()
            seconds = round(time.perf_counter() - start_time)
            with write_atomically(path) as file:
                file.write(json.dumps({"job": job, **result, "seconds": seconds}).encode())
            print(f"{job}: {seconds} s", file=sys.stderr, flush=True)
        return json.loads(path.read_text())


def format_mean_and_std(values):
    """Format the mean, with the standard deviation if there are several values."""
    mean = f"{statistics.fmean(values):.1f}"
    return f"{mean} ± {statistics.stdev(values):.1f}" if len(values) > 1 else mean


def format_percentage(count, total):
    return f"{100 * count / total:.1f}" if total else ""


def print_table(title, headings, rows):
    print(f"\n{title}\n")
    print("|", " | ".join(headings), "|")
    print("|---" + "|--:" * (len(headings) - 1) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")
