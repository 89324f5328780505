"""Score the default method on the benchmark sets, and print a Markdown table.

    python benchmarks/accuracy.py DATA [--split valid] [--names-only] [--effort thorough] [SET ...]

DATA contains the directories `benchmarks` and `files`, as docs/benchmarks.md describes.
Tune on `--split valid`, and run the test split only to report results.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import taxograft
from benchmarks.support.datasets import parse_concept, read_rows
from taxograft import Query, Taxonomy, Term

WN18RR_SETS = ["wn18rr-noun", "wn18rr-instance", "wn18rr-verb"]
COMPLETION_SETS = ["completion-food", "completion-mesh", "completion-verb"]
EXPANSION_SETS = ["expansion-environment", "expansion-science", "expansion-food"]
MULTI_TREE_SETS = ["expansion-wordnet", "expansion-graphine"]
SUFFIX_BY_RELEASE_SET = {"release-psi-ms": ".obo", "release-maxo": ".obo", "release-uat": ".rdf"}
SILKNOW_SETS = ["silknow-en", "silknow-es", "silknow-fr", "silknow-it"]
SETS_BY_SPLIT = {
    "test": [
        *WN18RR_SETS,
        *SUFFIX_BY_RELEASE_SET,
        *COMPLETION_SETS,
        *EXPANSION_SETS,
        *MULTI_TREE_SETS,
        *SILKNOW_SETS,
        "ru-wiktionary",
    ],
    "valid": [*WN18RR_SETS, "dev-pato", "dev-so", "dev-trait", "dev-uat", *COMPLETION_SETS],
}
# Each summary row has a name, its sets, and whether it weights them by their number of terms.
SUMMARY_ROWS = [
    ("wn18rr, pooled", WN18RR_SETS, True),
    ("expansion, pooled", EXPANSION_SETS, True),
    ("release, mean", list(SUFFIX_BY_RELEASE_SET), False),
]


def evaluate_set(data_directory, set_name, split, **options):
    """Yield one evaluation for each taxonomy of the set, or for SILKNOW, for each seed."""
    set_directory = data_directory / "benchmarks" / set_name
    if suffix := SUFFIX_BY_RELEASE_SET.get(set_name):
        stem = set_name.removeprefix("release-")
        old, new = (
            taxograft.load(data_directory / "files" / f"{stem}-{version}{suffix}")
            for version in ("old", "new")
        )
        yield taxograft.evaluate(old, against=new, **options)
    elif set_name in SILKNOW_SETS:
        taxonomy = taxograft.load(data_directory / "files/silknow.ttl", language=set_name[-2:])
        for seed in range(3):
            yield taxograft.evaluate(taxonomy, **options | {"seed": seed})
    elif set_name in MULTI_TREE_SETS:
        test_concepts = read_concepts_by_tree(set_directory / "test.tsv")
        for tree, concepts in read_concepts_by_tree(set_directory / "taxonomy.tsv").items():
            queries = [Query(Term.from_concept(c), c.parents) for c in test_concepts[tree]]
            yield taxograft.evaluate(Taxonomy(concepts), test=queries, **options)
    else:
        taxonomy, queries = taxograft.load(set_directory / "taxonomy.tsv"), None
        if set_name != "ru-wiktionary":  # It has no query file, so `evaluate` holds out leaves.
            queries = taxograft.read_queries(set_directory / f"{split}.tsv", taxonomy)
            # The published protocol places each term alone. Without ids, none is another's parent.
            queries = [replace(query, term=replace(query.term, id="")) for query in queries]
        yield taxograft.evaluate(taxonomy, test=queries, **options)


def read_concepts_by_tree(path):
    concepts_by_tree = {}
    for row in read_rows(path):
        concepts_by_tree.setdefault(row["tree"], []).append(parse_concept(row))
    return dict(sorted(concepts_by_tree.items()))


def print_row(name, evaluations, is_pooled=True):
    """Print the mean of each metric, weighted by the number of terms if `is_pooled`."""
    term_counts = [evaluation.scores.n for evaluation in evaluations]
    metric_rows = [
        [getattr(evaluation.scores, metric) for metric in ("h1", "h5", "mrr", "wup")]
        + [baseline.h1 for baseline in evaluation.baselines.values()]
        for evaluation in evaluations
    ]
    weights = term_counts if is_pooled else None
    cells = [f"{fmean(column, weights):.1f}" for column in zip(*metric_rows, strict=True)]
    print("|", " | ".join([name, str(sum(term_counts)), *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--split", choices=SETS_BY_SPLIT, default="test")
    parser.add_argument("--names-only", action="store_true")
    parser.add_argument("--effort")
    parser.add_argument("--encoder", action="append")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_intermixed_args())
    data_directory, set_names, split = (options.pop(name) for name in ("data", "sets", "split"))
    if unknown_sets := set(set_names) - set(SETS_BY_SPLIT[split]):
        parser.error(f"there is no {split} split of {unknown_sets.pop()}")
    print("| Set | Terms | H@1 | H@5 | MRR | WuP | Concept H@1 | Sibling H@1 |")
    print("|---" + "|--:" * 7 + "|")
    evaluations_by_set = {}
    for name in set_names or SETS_BY_SPLIT[split]:
        evaluations_by_set[name] = list(evaluate_set(data_directory, name, split, **options))
        print_row(name, evaluations_by_set[name])
    for row_name, member_sets, is_pooled in SUMMARY_ROWS:
        if evaluations_by_set.keys() >= set(member_sets):
            print_row(row_name, [evaluations_by_set[name][0] for name in member_sets], is_pooled)


if __name__ == "__main__":
    main()
