"""Time every feature through every interface, on a small and a large input.

    python benchmarks/features.py DATA [SECTION ...] [--only small|large] [--browser PATH]

The sections are: start, readers, apply, place, evaluate, audit, train, api, service, review and
shapes. It prints one Markdown table. For a command, a cell has the time and peak memory of the
whole process. `readers` and `apply` use generated files, and the rest use two benchmark sets.
Only the first run of `place` and of each shape starts with an empty cache.
"""

import argparse
import csv
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import taxograft
from benchmarks import generated, review_speed
from benchmarks.speed import CHANGED_CONCEPT_COUNT, write_edited_taxonomy
from benchmarks.support import syntaxes
from benchmarks.support.datasets import copy_without_answers
from benchmarks.support.processes import (
    TAXOGRAFT_COMMAND,
    format_usage,
    measure_command,
    run_in_subprocess,
    start_server,
)

# The benchmark set, the number of concepts in a generated file, and the number of terms in a batch.
SCALES = {"small": ("completion-food", 1000, 100), "large": ("completion-mesh", 30_000, 2000)}
APPLY_FILES = ("table.tsv", "table.xlsx", "paths.txt", "terms.obo", "skos.ttl", "records.json")
ADDED_TERM_COUNT, MOVED_CONCEPT_COUNT = 100, 20
CALL_COUNT, CLIENT_COUNT, REVIEW_ROUND_COUNT = 96, 32, 4
SHAPE_DESCRIPTIONS = {
    "wide": "a parent with 50,000 children",
    "deep": "a chain of 1,000 concepts",
    "tangled": "4^29 root paths",
    "wordy": "definitions of 10,000 words",
}
PERCENTILES = "median / 95th percentile"


class Workload:
    """The inputs of one scale. Each is created when a section first needs it."""

    def __init__(self, scale, data_directory, work_directory, browser_path):
        set_name, self.concept_count, self.batch_size = SCALES[scale]
        self.scale, self.work_directory, self.browser_path = scale, work_directory, browser_path
        self._taxonomy_path = data_directory / set_name / "taxonomy.tsv"
        self.test_path = data_directory / set_name / "test.tsv"
        self.cache_directory = work_directory / "cache"
        self.output_path = work_directory / "out.jsonl"

    def measure_usage(self, *arguments):
        return measure_command([*TAXOGRAFT_COMMAND, *arguments], self.cache_directory)

    def measure_cell(self, *arguments):
        """Run `taxograft` with `arguments`, and return its resource usage as a table cell."""
        return format_usage(self.measure_usage(*arguments))

    @cached_property
    def first_run_usage(self):
        return self.measure_usage("place", self._taxonomy_path, "--term", "flat white")

    @property
    def cached_taxonomy_path(self):
        """The benchmark set's taxonomy, after a first run has filled the cache."""
        _ = self.first_run_usage
        return self._taxonomy_path

    @cached_property
    def formats_directory(self):
        run_in_subprocess(write_format_files, self.work_directory, self.concept_count)
        return self.work_directory

    def build_terms(self, label_suffix, count):
        """Return test terms with unique labels, so that no cached vector can be reused."""
        with self.test_path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        repeated_rows = (rows[i % len(rows)] for i in range(count))
        return [
            {"label": f"{row['label']} {label_suffix} {i}", "definition": row["definition"]}
            for i, row in enumerate(repeated_rows)
        ]


def format_latencies(latencies_ms):
    percentile_95 = statistics.quantiles(latencies_ms, n=20, method="inclusive")[-1]
    return f"{statistics.median(latencies_ms):.0f} / {percentile_95:.0f} ms"


def measure_latency_ms(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start_time)


def write_csv(rows, path):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_format_files(directory, concept_count):
    """Write a taxonomy in every format, and decisions.csv, which uses labels to suit them all."""
    vocabulary = generated.load_vocabulary()
    rows = list(generated.generate_rows("catalogue", concept_count, ADDED_TERM_COUNT, vocabulary))
    concept_rows, term_rows = rows[:concept_count], rows[concept_count:]
    for file_name in syntaxes.FILE_NAMES:
        syntaxes.write_taxonomy(concept_rows, directory / file_name)
    label_by_id = {row.id: row.label for row in rows}
    additions = [
        {"action": "add", "label": row.label, "parents": label_by_id[row.parents]}
        for row in term_rows
    ]
    moves = [
        {"action": "move", "label": row.label, "parents": rows[0].label}
        for row in concept_rows[-MOVED_CONCEPT_COUNT:]
    ]
    write_csv(additions + moves, directory / "decisions.csv")


def benchmark_startup(workload):
    if workload.scale == "small":
        yield "`--help`", format_usage(min(workload.measure_usage("--help") for _ in range(5)))


def benchmark_readers(workload):
    for name in syntaxes.FILE_NAMES:
        yield f"`info` {name}", workload.measure_cell("info", workload.formats_directory / name)
    wordnet_directory = Path("/usr/share/wordnet")
    if workload.scale == "large" and wordnet_directory.is_dir():
        cell = workload.measure_cell("info", wordnet_directory)
        yield "`info` on the WordNet 3.0 directory", cell


def benchmark_apply(workload):
    for name in APPLY_FILES:
        paths = workload.formats_directory / name, workload.formats_directory / "decisions.csv"
        cell = workload.measure_cell("apply", *paths, "-o", workload.work_directory / f"new-{name}")
        yield f"`apply` {ADDED_TERM_COUNT} terms and {MOVED_CONCEPT_COUNT} moves, {name}", cell


def benchmark_place(workload):
    taxonomy_path, directory = workload.cached_taxonomy_path, workload.work_directory
    yield "`place`, first run", format_usage(workload.first_run_usage)
    yield "`place`, one term", workload.measure_cell("place", taxonomy_path, "--term", "iced tea")
    terms = workload.build_terms("batch", workload.batch_size)
    terms_path = write_csv(terms, directory / "terms.csv")
    cell = workload.measure_cell("place", taxonomy_path, terms_path, "-o", workload.output_path)
    yield "`place`, a batch", cell
    edited_path = write_edited_taxonomy(taxonomy_path, directory / "changed.tsv")
    seconds = workload.measure_usage("place", edited_path, "--term", "flat white").seconds
    cell = f"{seconds:.1f} s, {seconds / workload.first_run_usage.seconds:.0%} of the first"
    yield f"`place` after {CHANGED_CONCEPT_COUNT} concepts change", cell


def benchmark_evaluate(workload):
    options = "--test", workload.test_path, "--report", workload.work_directory / "report.html"
    cell = workload.measure_cell("evaluate", workload.cached_taxonomy_path, *options)
    yield "`evaluate --test --report`", cell


def benchmark_audit(workload):
    taxonomy_path = workload.cached_taxonomy_path
    yield "`audit`", workload.measure_cell("audit", taxonomy_path, "-o", workload.output_path)


def benchmark_train(workload):
    taxonomy_path, model_path = workload.cached_taxonomy_path, workload.work_directory / "model"
    # A different seed forces retraining, from the cached vectors.
    yield "`train`", workload.measure_cell("train", taxonomy_path, "--seed", "1", "-o", model_path)
    cell = workload.measure_cell("place", taxonomy_path, "--model", model_path, "--term", "ale")
    yield "`place --model`", cell


def benchmark_api(workload):
    single_terms = workload.build_terms("call", CALL_COUNT)
    batch_terms = workload.build_terms("frame", workload.batch_size)
    latencies_ms, batch_ms = run_in_subprocess(
        time_api_calls, workload.cached_taxonomy_path, single_terms, batch_terms
    )
    yield f"Python, one term a call: {PERCENTILES}", format_latencies(latencies_ms)
    yield "Python, a batch as a data frame", f"{batch_ms / 1000:.1f} s"


def time_api_calls(taxonomy_path, single_terms, batch_terms):
    """Return the milliseconds for each of `single_terms`, and for all of `batch_terms` at once."""
    import pandas as pd

    placer = taxograft.Placer(taxograft.load(taxonomy_path))
    placer.place("flat white")
    latencies_ms = [measure_latency_ms(placer.place, taxograft.Term(**t)) for t in single_terms]
    return latencies_ms, measure_latency_ms(placer.place, pd.DataFrame(batch_terms))


def benchmark_service(workload):
    with start_server("serve", workload.cached_taxonomy_path) as (url, startup_seconds):
        yield "`serve`, start", f"{startup_seconds:.1f} s"
        latencies_ms = time_requests(url, workload.build_terms("request", CALL_COUNT))
        yield f"`serve`, one warm request: {PERCENTILES}", format_latencies(latencies_ms)
        terms = workload.build_terms("crowd", CLIENT_COUNT * 10)
        terms_by_client = [terms[i::CLIENT_COUNT] for i in range(CLIENT_COUNT)]
        start_time = time.perf_counter()
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            latencies_by_client = pool.map(partial(time_requests, url), terms_by_client)
            latencies_ms = [ms for latencies in latencies_by_client for ms in latencies]
        throughput = len(terms) / (time.perf_counter() - start_time)
        cell = f"{format_latencies(latencies_ms)}, {throughput:.0f} per second"
        yield f"`serve`, {CLIENT_COUNT} clients: {PERCENTILES}", cell


def time_requests(url, terms):
    """Send one request per term over a single connection, and return the milliseconds of each."""

    def post_term(term):
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/place", json.dumps({"terms": [term]}).encode(), headers)
        response = connection.getresponse()
        if (body := response.read()) and response.status != 200:
            sys.exit(body.decode())

    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        return [measure_latency_ms(post_term, term) for term in terms]


def benchmark_review(workload):
    startup_seconds, page_load_seconds, latencies_by_key = run_in_subprocess(
        review_speed.time_review,
        workload.cached_taxonomy_path,
        workload.batch_size,
        workload.browser_path,
        REVIEW_ROUND_COUNT,
    )
    cell = f"{startup_seconds:.1f} s, {page_load_seconds:.1f} s"
    yield "`review` a batch: start, and opening the page", cell
    render_latencies_ms = [ms for latencies in latencies_by_key.values() for ms, _ in latencies]
    yield (
        f"`review`, from a key to the screen: {PERCENTILES}",
        format_latencies(render_latencies_ms),
    )


def benchmark_shapes(workload):
    if workload.scale != "large":
        return
    for shape, description in SHAPE_DESCRIPTIONS.items():
        directory = workload.work_directory / shape
        run_in_subprocess(generated.generate_dataset, directory, shape, None, ADDED_TERM_COUNT)
        taxonomy_path, decisions_path = directory / "taxonomy.tsv", directory / "test.tsv"
        terms_path = copy_without_answers(decisions_path, directory / "terms.tsv")
        commands = {
            "`info`": ["info", taxonomy_path],
            "`apply`": ["apply", taxonomy_path, decisions_path, "-o", directory / "new.tsv"],
            "`place`, first run": ["place", taxonomy_path, terms_path, "-o", workload.output_path],
        }
        if shape != "wide":  # A concept with one possible parent cannot be misplaced.
            commands["`audit`"] = ["audit", taxonomy_path, "-o", workload.output_path]
        for name, arguments in commands.items():
            yield f"{name}, {description}", workload.measure_cell(*arguments)


# Each function takes a Workload, and yields a name and a table cell for each case.
SECTIONS = {
    "start": benchmark_startup,
    "readers": benchmark_readers,
    "apply": benchmark_apply,
    "place": benchmark_place,
    "evaluate": benchmark_evaluate,
    "audit": benchmark_audit,
    "train": benchmark_train,
    "api": benchmark_api,
    "service": benchmark_service,
    "review": benchmark_review,
    "shapes": benchmark_shapes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory that contains the benchmark sets")
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--only", choices=SCALES, help="run only this scale")
    parser.add_argument("--browser", default="/usr/bin/chromium")
    arguments = parser.parse_intermixed_args()
    if unknown_sections := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown_sections.pop()}")
    rows_by_section = {section: {} for section in arguments.sections}
    for scale in [arguments.only] if arguments.only else SCALES:
        with tempfile.TemporaryDirectory() as work_directory:
            workload = Workload(scale, arguments.data, Path(work_directory), arguments.browser)
            os.environ |= {"TAXOGRAFT_CACHE": str(workload.cache_directory), "HF_HUB_OFFLINE": "1"}
            for section, rows in rows_by_section.items():
                for case, cell in SECTIONS[section](workload):
                    print(f"{case}, {scale}: {cell}", file=sys.stderr)
                    rows.setdefault(case, {})[scale] = cell
    print("| Case | Small | Large |\n|---|--:|--:|")
    for rows in rows_by_section.values():
        for case, cells in rows.items():
            print(f"| {case} | {cells.get('small', '')} | {cells.get('large', '')} |")


if __name__ == "__main__":
    main()
