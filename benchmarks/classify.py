"""Score `classify` on NAICS index entries, and compare its speed with that of `place`.

    python benchmarks/classify.py DATA [--split valid] [--effort thorough] [--sample N]
    python benchmarks/classify.py DATA --model NAME --batches DIR [--sample N]
    python benchmarks/classify.py DATA --model NAME --url URL [--sample N]

The examples are the validation items. On the validation split, they are cross-validated.
With --batches, each run imports DIR/naics.responses.jsonl if it exists, and writes the unanswered
requests to DIR/naics.requests.jsonl. Repeat it until that file is empty.
"""

import argparse
import logging
import time
from pathlib import Path
from statistics import fmean

import taxograft
from benchmarks.llm_accuracy import build_settings, score_placements
from taxograft.evaluation.metrics import CalibrationMetrics
from taxograft.placement.llm.judgements import has_llm_answer

FOLD_COUNT = 5
TIMING_RUN_COUNT = 3
TIMED_ITEM_COUNTS = {"fast": 1000, "thorough": 50}


def classify_queries(classifier, queries):
    return classifier.classify([query.term for query in queries])


def cross_validate(taxonomy, queries, effort):
    """Classify each fold with the other folds as the examples."""
    placements = [None] * len(queries)
    for fold in range(FOLD_COUNT):
        examples = [query for index, query in enumerate(queries) if index % FOLD_COUNT != fold]
        classifier = taxograft.Classifier(taxonomy, examples=examples, effort=effort)
        placements[fold::FOLD_COUNT] = classify_queries(classifier, queries[fold::FOLD_COUNT])
    return placements


def print_row(name, placements, queries):
    scores = score_placements(placements, queries)
    in_top_five = [
        any(candidate.id in query.parents for candidate in placement.candidates)
        for placement, query in zip(placements, queries, strict=True)
    ]
    hits = [is_right for is_right, is_confident, _ in scores if is_confident]
    calibration = CalibrationMetrics.from_predictions([(p, is_right) for is_right, _, p in scores])
    cells = [
        name,
        len(queries),
        f"{100 * fmean(is_right for is_right, _, _ in scores):.1f}",
        f"{100 * fmean(in_top_five):.1f}",
        f"{len(hits) / len(scores):.0%}",
        f"{fmean(hits):.1%}" if hits else "",
        f"{fmean(placement.status == 'no_fit' for placement in placements):.1%}",
        f"{calibration.calibration_error:.3f}",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_timings(placer, classifiers, terms):
    """Print the least CPU time of several runs, none of which reuses an encoded term."""

    def measure_seconds(model, nest):
        model.encoder._memoized_vectors = None
        start_time = time.process_time()
        model.place(terms, nest=nest)
        return time.process_time() - start_time

    runs = {"place": (placer, True), "place --no-nest": (placer, False)}
    runs |= {name: (classifier, False) for name, classifier in classifiers.items()}
    rounds = [[measure_seconds(*run) for run in runs.values()] for _ in range(TIMING_RUN_COUNT)]
    seconds = [min(timings) for timings in zip(*rounds, strict=True)]
    print("\n| Command | CPU ms per item | Speed relative to `place` |\n|---|--:|--:|")
    for name, value in zip(runs, seconds, strict=True):
        print(f"| `{name}` | {1000 * value / len(terms):.2f} | {seconds[0] / value:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--sample", type=int, help="Use only the first N items.")
    parser.add_argument("--effort", choices=["fast", "thorough"], default="fast")
    parser.add_argument("--model")
    parser.add_argument("--url")
    parser.add_argument("--batches", type=Path)
    parser.add_argument("--context", type=int)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("taxograft").setLevel(logging.INFO)
    directory, effort = arguments.data / "items" / "naics", arguments.effort
    taxonomy = taxograft.load(directory / "taxonomy.tsv")
    queries = taxograft.read_examples(directory / f"{arguments.split}.tsv", taxonomy)
    queries = queries[: arguments.sample]
    print(
        "| Input | Items | H@1 | H@5 | `confident` | Its precision | `no_fit` | Calibration error |"
    )
    print("|---" + "|--:" * 7 + "|")
    classifiers = {"classify": taxograft.Classifier(taxonomy, effort=effort)}
    print_row("Titles alone", classify_queries(classifiers["classify"], queries), queries)
    if arguments.model:
        llm = build_settings(arguments, "naics")
        placements = classify_queries(
            taxograft.Classifier(taxonomy, effort=effort, llm=llm), queries
        )
        answer_count = sum(map(has_llm_answer, placements))
        print_row(f"With the LLM ({answer_count} answers)", placements, queries)
        return
    if arguments.split == "valid":
        placements = cross_validate(taxonomy, queries, effort)
    else:
        classifier = taxograft.Classifier(taxonomy, examples=directory / "valid.tsv", effort=effort)
        classifiers["classify --examples"] = classifier
        placements = classify_queries(classifier, queries)
    print_row("With examples", placements, queries)
    terms = [query.term for query in queries[: TIMED_ITEM_COUNTS[effort]]]
    print_timings(taxograft.Placer(taxonomy), classifiers, terms)


if __name__ == "__main__":
    main()
