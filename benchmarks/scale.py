"""Time `place` on generated catalogues, and compare the H@1 of exhaustive and approximate search.

    python benchmarks/scale.py DIRECTORY [SIZE ...]

A SIZE may also be the directory of a benchmark set, which is scored but not timed. DIRECTORY should
start empty. It stores the generated files and their caches, which take 5 GB for a million concepts.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.generated import generate_dataset
from benchmarks.support.datasets import copy_without_answers
from benchmarks.support.processes import (
    TAXOGRAFT_COMMAND,
    format_usage,
    measure_command,
    run_in_subprocess,
)
from taxograft import Placer, load, read_queries
from taxograft.evaluation.metrics import score_rankings
from taxograft.methods.ranker.vector_index import VectorIndex

TERM_COUNT = 1000


def time_placement(set_directory, cache_directory):
    """Return the table cells for a first run, a cached run on one term, and a batch."""
    command = [*TAXOGRAFT_COMMAND, "place", set_directory / "taxonomy.tsv"]
    single_arguments = ["--term", "flat white"]
    terms_path = copy_without_answers(set_directory / "test.tsv", set_directory / "terms.tsv")
    batch_arguments = [terms_path, "-o", set_directory / "out.jsonl"]
    return [
        format_usage(measure_command(command + arguments, cache_directory))
        for arguments in (single_arguments, single_arguments, batch_arguments)
    ]


def compare_search_accuracy(set_directory, cache_directory):
    """Return the table cells for H@1 with exhaustive and with approximate search, on one model."""
    taxonomy = load(set_directory / "taxonomy.tsv")
    queries = read_queries(set_directory / "test.tsv", taxonomy)
    ranker = Placer(taxonomy, cache=cache_directory).fitted_model.method
    default_index = ranker.index.vector_index

    def measure_h1(vector_index):
        ranker.index = replace(ranker.index, vector_index=vector_index)
        rankings = ranker.rank_parents([query.term for query in queries], 1)
        return f"{score_rankings(taxonomy, queries, rankings).h1:.1f}"

    # An index without a PCA basis searches exhaustively.
    exhaustive_h1 = measure_h1(replace(default_index, basis=np.empty((0, 0))))
    if default_index.is_exhaustive:
        return [exhaustive_h1, measure_h1(VectorIndex.build_approximate_index(default_index.codes))]
    return [exhaustive_h1, measure_h1(default_index)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("sizes", nargs="*", default=["100000", "1000000"])
    arguments = parser.parse_args()
    timing_headings = f"First run | One term | {TERM_COUNT:,} terms"
    print(f"| Concepts | {timing_headings} | H@1, exhaustive | H@1, approximate |")
    print("|---" + "|--:" * 5 + "|")
    for size in arguments.sizes:
        if size.isdigit():
            set_directory = arguments.directory / size
            cache_directory = set_directory / "cache"
            run_in_subprocess(generate_dataset, set_directory, "catalogue", int(size), TERM_COUNT)
            cells = [f"{int(size):,}", *time_placement(set_directory, cache_directory)]
        else:
            set_directory, cache_directory = Path(size), None
            cells = [set_directory.name, "", "", ""]
        cells += run_in_subprocess(compare_search_accuracy, set_directory, cache_directory)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
