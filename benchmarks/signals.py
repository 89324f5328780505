"""Measure what each signal of `--effort thorough` adds, and fit the reranker's weights.

    python benchmarks/signals.py DATA SET ...

It uses the validation terms of each SET, which must be in English. The suffix `:names`, as in
`wn18rr-noun:names`, removes the definitions.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from scipy.optimize import minimize

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.results import print_table
from taxograft import Placer, load, read_queries
from taxograft.evaluation.metrics import score_rankings
from taxograft.methods.thorough.ensemble import build_target_mask, compute_log_loss
from taxograft.methods.thorough.method import can_skip_reranking
from taxograft.methods.thorough.prompts import PROMPT_FORMATS
from taxograft.methods.thorough.reranker import ENSEMBLE_WEIGHTS, SINGLE_RANKER_WEIGHTS, WEIGHTS
from taxograft.utils.progress import ignore_progress

MAX_TERMS = 250
STAGES = ("ranker", *PROMPT_FORMATS, "reranker")


def build_partial_ensembles(ensemble):
    """Map each stage to the ensemble of its ranker and the rankers of all earlier stages."""
    named_rankers, ensembles = list(ensemble.language_model_rankers.items()), {}
    for count, stage in enumerate(["ranker", *ensemble.language_model_rankers]):
        weights = ensemble.weights[: count + 1]
        ensembles[stage] = replace(
            ensemble,
            language_model_rankers=dict(named_rankers[:count]),
            weights=weights / weights.sum(),
        )
    return ensembles


def build_weighting_examples(reranker, ensemble, queries, rankings):
    """Yield the reranker's features and target mask for each query that it would rerank."""
    uncertain_queries = [
        query
        for query, ranking in zip(queries, rankings, strict=True)
        if not can_skip_reranking(ranking)
    ]
    reranker.precompute_states([query.term for query in uncertain_queries], ignore_progress)
    for query in uncertain_queries:
        ranking = ensemble.rank_term(query.term, reranker.propose_candidates(query.term))
        features = reranker.extract_features(query.term, ranking)
        yield features.T, build_target_mask(ranking, query.parents)


def run_stages(method, queries):
    """Return the rankings by stage, and the weighting examples for one ranker and for all."""
    terms, ensembles = [query.term for query in queries], build_partial_ensembles(method.ensemble)
    rankings = {stage: e.rank_terms(terms, ignore_progress) for stage, e in ensembles.items()}

    def collect_examples(stage):
        return list(
            build_weighting_examples(method.reranker, ensembles[stage], queries, rankings[stage])
        )

    first_stage, *later_stages = ensembles
    single_ranker_examples = collect_examples(first_stage)
    ensemble_examples = collect_examples(later_stages[-1]) if later_stages else []
    rankings["reranker"] = method.rank_parents(terms, len(method.taxonomy) + 1)
    return rankings, single_ranker_examples, ensemble_examples


def fit_reranker_weights(examples, initial_weights):
    """Return the weights that minimize the log loss with an L2 penalty."""
    return minimize(lambda w: compute_log_loss(examples, w) + w @ w, initial_weights).x.round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    arguments = parser.parse_args()
    rows, all_single_ranker_examples, all_ensemble_examples = [], [], []
    for name in arguments.sets:
        set_directory = arguments.data / "benchmarks" / name.partition(":")[0]
        taxonomy = load(set_directory / "taxonomy.tsv")
        queries = read_queries(set_directory / "valid.tsv", taxonomy)[:MAX_TERMS]
        if names_only := ":" in name:
            queries = [replace(q, term=replace(q.term, definition="")) for q in queries]
        method = Placer(taxonomy, effort="thorough", names_only=names_only).fitted_model.method
        rankings_by_stage, single_ranker_examples, ensemble_examples = run_stages(method, queries)
        all_single_ranker_examples += single_ranker_examples
        all_ensemble_examples += ensemble_examples
        cells = {
            stage: f"{score_rankings(taxonomy, queries, rankings).h1:.1f}"
            for stage, rankings in rankings_by_stage.items()
        }
        rows.append([name, len(queries), *(cells.get(stage, "") for stage in STAGES)])
    print_table("H@1", ["Set", "Terms", "Ranker", *(f"+ {stage}" for stage in STAGES[1:])], rows)
    weight_rows = zip(
        WEIGHTS,
        fit_reranker_weights(all_single_ranker_examples, SINGLE_RANKER_WEIGHTS),
        fit_reranker_weights(all_ensemble_examples, ENSEMBLE_WEIGHTS),
        strict=True,
    )
    print_table("Weights", ["", "After the primary ranker", "After the ensemble"], weight_rows)


if __name__ == "__main__":
    main()
