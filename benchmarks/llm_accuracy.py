"""Score `--llm` on whole releases and on the SemEval sets, and print a Markdown table.

    python benchmarks/llm_accuracy.py DATA --model NAME --batches DIR [--split valid] [SET ...]
    python benchmarks/llm_accuracy.py DATA --model NAME --url URL [--sample N] [SET ...]

With --batches, each run imports DIR/SET.responses.jsonl if it exists, and writes the unanswered
requests to DIR/SET.requests.jsonl. Repeat it until those files are empty. --fit also prints the
weights for `taxograft.llm.trust` that explain the answers best, and needs `--split valid`.
"""

import argparse
import logging
import random
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest import mock

from scipy.optimize import minimize

import taxograft
from taxograft.evaluation.metrics import CalibrationMetrics
from taxograft.llm import trust
from taxograft.llm.questions import Answer
from taxograft.placement.llm import reviser

RELEASES_BY_SPLIT = {
    "valid": ["brick", "envo", "food-facts", "plos"],
    "test": ["d3fend", "maxo", "oeo", "psi-ms", "schemaorg", "uat"],
}
EXPANSION_SETS = ["expansion-environment", "expansion-science", "expansion-food"]


def read_set(data_directory, name, split, sample_size):
    """Return the taxonomy and the queries. Prompts show neither ids nor the order of rows."""
    directory = data_directory / ("benchmarks" if name in EXPANSION_SETS else "releases") / name
    taxonomy = taxograft.load(directory / "taxonomy.tsv")
    queries = taxograft.read_queries(directory / f"{split}.tsv", taxonomy)
    random.Random(0).shuffle(queries)
    return taxonomy, [replace(q, term=replace(q.term, extra={})) for q in queries[:sample_size]]


def build_settings(arguments, name):
    settings = taxograft.LlmSettings
    if arguments.batches is None:
        return settings(arguments.model, arguments.url, arguments.context)
    responses_path = arguments.batches / f"{name}.responses.jsonl"
    return settings(
        arguments.model,
        context=arguments.context,
        export_path=arguments.batches / f"{name}.requests.jsonl",
        import_path=responses_path if responses_path.exists() else None,
    )


def place_queries(placer, queries):
    """Return the placements, and each answer that the LLM gave, before it was combined."""
    with mock.patch.object(reviser, "PlacementMerger", wraps=reviser.PlacementMerger) as merger:
        placements = placer.place([query.term for query in queries])
    _, originals, questions, consultation = merger.call_args.args
    index_by_id = {placement.id: index for index, placement in enumerate(originals)}
    expected_by_id = {
        query.term.id: [index_by_id.get(id, id) for id in query.parents] or [None]
        for query in queries
    }
    return placements, [
        trust.Observation(question.ranking, answer.parents, expected_by_id[placement.id])
        for placement, question, answer in zip(
            originals, questions, consultation.results, strict=True
        )
        if isinstance(answer, Answer) and answer.parents
    ]


def score_placements(placements, queries):
    """Return (is right, is confident, confidence) for each term."""
    return [
        (
            placement.candidates[0].id in (query.parents or [None]),
            placement.status == "confident",
            placement.candidates[0].confidence,
        )
        for placement, query in zip(placements, queries, strict=True)
    ]


def print_row(name, results, is_pooled=True):
    """`results` has, for each set, the scores of the ranker and the scores with the LLM."""
    cells = [name, str(sum(len(scores) for _, scores in results))]
    for score_lists in zip(*results, strict=True):
        accuracies = [100 * fmean(is_right for is_right, _, _ in s) for s in score_lists]
        cells.append(f"{fmean(accuracies, list(map(len, score_lists)) if is_pooled else None):.1f}")
    scores = [score for _, set_scores in results for score in set_scores]
    hits = [is_right for is_right, is_confident, _ in scores if is_confident]
    calibration = CalibrationMetrics.from_predictions([(p, is_right) for is_right, _, p in scores])
    cells += [f"{len(hits) / len(scores):.0%}", f"{fmean(hits):.1%}" if hits else ""]
    print("|", " | ".join([*cells, f"{calibration.calibration_error:.3f}"]), "|", flush=True)


def fit_weights(observations):
    def compute_loss(values):
        return -trust.compute_log_likelihood(observations, trust.PoolingWeights(*values))

    result = minimize(compute_loss, [1, 0, 0], bounds=[(0, None)] * 3)
    return trust.PoolingWeights(*result.x.round(2).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--model", required=True)
    parser.add_argument("--url")
    parser.add_argument("--batches", type=Path)
    parser.add_argument("--context", type=int)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--split", choices=RELEASES_BY_SPLIT, default="test")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.fit and arguments.split != "valid":
        parser.error("--fit needs --split valid")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("taxograft").setLevel(logging.INFO)
    releases = RELEASES_BY_SPLIT[arguments.split]
    print(
        "| Set | Terms | Ranker H@1 | LLM H@1 | `confident` | Its precision | Calibration error |"
    )
    print("|---" + "|--:" * 6 + "|")
    results, observations = {}, []
    for name in arguments.sets or releases + EXPANSION_SETS * (arguments.split == "test"):
        taxonomy, queries = read_set(arguments.data, name, arguments.split, arguments.sample)
        placer = taxograft.Placer(taxonomy, llm=build_settings(arguments, name))
        placements, set_observations = place_queries(placer, queries)
        observations += set_observations
        local_placements = placer.without_llm().place([query.term for query in queries])
        results[name] = [score_placements(p, queries) for p in (local_placements, placements)]
        print_row(name, [results[name]])
    if results.keys() >= set(releases):
        print_row("releases: mean H@1", [results[name] for name in releases], is_pooled=False)
    if results.keys() >= set(EXPANSION_SETS):
        print_row("expansion, pooled", [results[name] for name in EXPANSION_SETS])
    if arguments.fit:
        print(fit_weights(observations))


if __name__ == "__main__":
    main()
