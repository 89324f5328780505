"""Compare the time and memory of Taxograft and plain_script.py, as whole processes.

    python benchmarks/speed.py DATA --script-python PYTHON [SET ...]

PYTHON is an interpreter with sentence-transformers installed. Download both models beforehand.
The script runs on Linux and macOS, and prints a Markdown table.
"""

import argparse
import sys
import tempfile
from pathlib import Path

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.datasets import copy_without_answers
from benchmarks.support.processes import TAXOGRAFT_COMMAND, measure_command

BASELINE_SCRIPT = Path(__file__).with_name("plain_script.py")
BATCH_SIZE, CHANGED_CONCEPT_COUNT = 12_000, 10


def make_row_unique(row, index):
    """Append `index` to the id and label of a TSV row, so that no cached vector can be reused."""
    id, label, other_columns = row.split(b"\t", 2)
    return b"%s-%d\t%s %d\t%s" % (id, index, label, index, other_columns)


def write_edited_taxonomy(taxonomy_path, output_path):
    """Copy a TSV taxonomy, changing the labels of CHANGED_CONCEPT_COUNT evenly spaced concepts."""
    lines = taxonomy_path.read_bytes().splitlines(keepends=True)
    for step in range(1, CHANGED_CONCEPT_COUNT + 1):
        line_index = step * (len(lines) - 1) // CHANGED_CONCEPT_COUNT
        lines[line_index] = lines[line_index].replace(b"\t", b"\trevised ", 1)
    output_path.write_bytes(b"".join(lines))
    return output_path


def print_comparison(set_directory, baseline_python, work_directory):
    taxonomy_path, cache_directory = set_directory / "taxonomy.tsv", work_directory / "cache"
    terms_path = copy_without_answers(set_directory / "test.tsv", work_directory / "terms.tsv")
    header, *rows = terms_path.read_bytes().splitlines(keepends=True)
    single_path, batch_path = work_directory / "single.tsv", work_directory / "batch.tsv"
    single_path.write_bytes(header + rows[0])
    batch_rows = (make_row_unique(rows[i % len(rows)], i) for i in range(BATCH_SIZE))
    batch_path.write_bytes(header + b"".join(batch_rows))
    place_command = [*TAXOGRAFT_COMMAND, "place", "-o", work_directory / "out.jsonl"]
    vectors_path = work_directory / "vectors.npy"
    baseline_command = [baseline_python, BASELINE_SCRIPT, taxonomy_path, vectors_path]
    durations = []
    # On the first run the baseline only embeds, while Taxograft also trains and places a term.
    for case, terms_path, baseline_arguments in [
        ("first run", single_path, []),
        ("one term, cached", single_path, [single_path]),
        (f"{BATCH_SIZE:,} terms, cached", batch_path, [batch_path]),
    ]:
        usage = measure_command([*place_command, taxonomy_path, terms_path], cache_directory)
        baseline = measure_command(baseline_command + baseline_arguments, cache_directory)
        durations.append(usage.seconds)
        print(
            f"| {set_directory.name} | {case} | {usage.seconds:.1f} | {baseline.seconds:.1f} "
            f"| {baseline.seconds / usage.seconds:.1f} "
            f"| {usage.peak_megabytes:.0f} | {baseline.peak_megabytes:.0f} |",
            flush=True,
        )
    edited_path = write_edited_taxonomy(taxonomy_path, work_directory / "changed.tsv")
    seconds, megabytes = measure_command(
        [*place_command, edited_path, single_path], cache_directory
    )
    case = (
        f"{CHANGED_CONCEPT_COUNT} concepts changed: {seconds / durations[0]:.0%} of the first run"
    )
    print(f"| {set_directory.name} | {case} | {seconds:.1f} | | | {megabytes:.0f} | |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory that contains the benchmark sets")
    parser.add_argument("sets", nargs="*", default=["release-psi-ms", "wn18rr-noun"])
    parser.add_argument("--script-python", required=True)
    arguments = parser.parse_intermixed_args()
    print("| Set | Case | Taxograft, s | Script, s | Times faster | Taxograft, MB | Script, MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as work_directory:
            print_comparison(arguments.data / name, arguments.script_python, Path(work_directory))


if __name__ == "__main__":
    main()
