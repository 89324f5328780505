"""Reproduce the tables of Dobrovolskii 2019, on Russian Wiktionary and on WordNet.

    python benchmarks/dobrovolskii2019.py RESULTS --wiktionary FILE --navec FILE.tar \
        --wordnet DIR --vectors en_core_web_lg

RESULTS stores the finished runs, so the script can be interrupted and restarted.
"""

import argparse
import statistics
import sys
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import functional

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.results import ResultStore, format_mean_and_std, print_table
from taxograft import Concept, Placer, Query, Taxonomy, load
from taxograft.encoders import load_encoder
from taxograft.methods.neural.recurrent import select_levels, select_senses
from taxograft.taxonomy.splits import hold_out_leaves

# This limit reduces WordNet to about the size of the Russian graph.
MAX_ENGLISH_WORDS = 30_000
# Each seed selects the held-out words and initializes the training.
SEEDS = (0, 1, 2)
# The paper's network, which answers with any word, trained until the validation score converges.
TRAINING_OPTIONS = {"candidates": "all", "levels": 9, "epochs": 500, "patience": 20, "rate": 0.0005}
# The candidates for the minimum confidence of a level. 0 selects the first level.
CONFIDENCE_THRESHOLDS = (0, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 1)
# The author's test has only pairs above the sense threshold. Models of words use this one.
WORD_PAIR_THRESHOLD = 0.6


class DataSource(NamedTuple):
    taxonomy_path: str
    vectors_path: str
    is_wordnet: bool


class ModelVariant(NamedTuple):
    name: str
    published_accuracy: float
    sense_threshold: float | None
    """None for a model of words rather than senses."""
    is_recurrent: bool
    """The paper's option R."""
    uses_neighbour: bool
    """The paper's option N."""
    weighting: str = "examples"


class Dataset(NamedTuple):
    taxonomy: Taxonomy
    valid: list[Query]
    test: list[Query]


class Prediction(NamedTuple):
    confidence: float
    is_parent: bool
    is_ancestor: bool


VARIANTS = [
    ModelVariant("words, baseline", 49.19, None, False, False),
    ModelVariant("words, R", 53.60, None, True, False),
    ModelVariant("words, R, weights of equation 1", 53.60, None, True, False, "levels"),
    ModelVariant("senses t=0.6, baseline", 39.33, 0.6, False, False),
    ModelVariant("senses t=0.6, R", 62.43, 0.6, True, False),
    ModelVariant("senses t=0.7, baseline", 42.1, 0.7, False, False),
    ModelVariant("senses t=0.7, N", 49.4, 0.7, False, True),
    ModelVariant("senses t=0.7, R", 54.9, 0.7, True, False),
    ModelVariant("senses t=0.7, RN", 67.3, 0.7, True, True),
]
SCORE_COLUMNS = ("first level", "rule", "author's protocol")
# The accuracy of the most confident terms and their share of all terms, as percentages.
PUBLISHED_CONFIDENCE_CUTS = [(88.9, 4.5), (79.2, 27.9), (77.6, 61.7), (73.3, 80.1), (67.3, 100)]


def build_word_graph(edges, vocabulary):
    """Build the paper's graph, whose nodes are the words in `vocabulary` rather than synsets."""
    parents_by_word = {}
    for child, parent in sorted(edges):
        if child != parent and child in vocabulary and parent in vocabulary:
            parents_by_word.setdefault(child, []).append(parent)
            parents_by_word.setdefault(parent, [])
    graph = Taxonomy(Concept(w, w, tuple(parents)) for w, parents in parents_by_word.items())
    # `Taxonomy` has removed the cycles. Remove the transitive edges too.
    indirect_ancestors = {
        c.id: {a for p in c.parents for a in graph.ancestors(p) if a != p} for c in graph.values()
    }
    return Taxonomy(
        replace(c, parents=tuple(p for p in c.parents if p not in indirect_ancestors[c.id]))
        for c in graph.values()
    )


@cache
def load_graph(source):
    """Return the word graph, the encoder and a summary of the kept edges."""
    taxonomy, encoder = load(source.taxonomy_path), load_encoder(source.vectors_path)
    concepts, vocabulary = taxonomy.values(), encoder.get_vocabulary()
    if source.is_wordnet:
        # Merging all senses of each word would create one large strongly connected component.
        concepts = [c for c in concepts if c.id.endswith(".n.01") and c.label.islower()]
        vocabulary = [w for w in vocabulary if w.isalpha() and w.islower()][:MAX_ENGLISH_WORDS]
    edges = {(c.label.lower(), taxonomy[p].label.lower()) for c in concepts for p in c.parents}
    graph = build_word_graph(edges, set(vocabulary))
    return graph, encoder, f"{graph.edge_count:,} of {len(edges):,} links"


def split_graph(graph, seed):
    taxonomy, test_queries = hold_out_leaves(graph, seed)
    test_parents = {id for query in test_queries for id in query.parents}
    valid_queries = [q for q in hold_out_leaves(taxonomy, seed)[1] if q.term.id not in test_parents]
    return Dataset(
        taxonomy.without([q.term.id for q in valid_queries]), valid_queries, test_queries
    )


def list_ancestors(taxonomy, query):
    return {id for parent in query.parents for id in taxonomy.ancestors(parent)}


class LevelPredictions:
    """A model's answer at every level, for every sense of the words of `queries`."""

    def __init__(self, model, queries, pair_threshold):
        taxonomy = model.graph.taxonomy
        inputs = model.move_to_model(model.encode_inputs([query.term for query in queries]))
        self.sense_mask = inputs.any(dim=2)
        senses, word_indices = inputs[self.sense_mask], self.sense_mask.nonzero()[:, 0]
        directions, self.confidences = model.project_to_levels(senses, model.items, torch.inf)
        answers = torch.stack([(level @ model.items.T).argmax(dim=1) for level in directions])

        def build_item_mask(id_sets):
            mask = torch.zeros(len(id_sets), len(taxonomy), dtype=torch.bool)
            for row, ids in zip(mask, id_sets, strict=True):
                row[[taxonomy.index_by_id[id] for id in ids]] = True
            return mask[word_indices][:, model.item_concepts]

        parent_mask = build_item_mask([query.parents for query in queries])
        ancestor_mask = build_item_mask([list_ancestors(taxonomy, query) for query in queries])
        self.is_parent = parent_mask.gather(1, answers.T).T
        self.is_ancestor = ancestor_mask.gather(1, answers.T).T
        is_similar = functional.normalize(senses) @ model.items.T > pair_threshold
        self.has_similar_parent = (is_similar & parent_mask).any(dim=1)

    def select_predictions(self, min_confidence, uses_author_protocol=False):
        """Return one prediction per word or, for the author's protocol, per similar pair."""
        levels = select_levels(self.confidences, min_confidence)[None]
        columns = [
            values.gather(0, levels)[0]
            for values in (self.confidences, self.is_parent, self.is_ancestor)
        ]
        senses = (
            self.has_similar_parent
            if uses_author_protocol
            else select_senses(columns[0], self.sense_mask)
        )
        return list(map(Prediction, *(column[senses].tolist() for column in columns)))


def score_predictions(predictions):
    """Return the percentages of exact parents and of any ancestors."""
    _, *columns = zip(*predictions, strict=True)
    return [100 * statistics.fmean(column) for column in columns]


def evaluate_rule(valid, test, uses_author_protocol):
    """Score `test` with the confidence threshold that finds the most ancestors in `valid`."""
    threshold = max(
        CONFIDENCE_THRESHOLDS,
        key=lambda t: score_predictions(valid.select_predictions(t, uses_author_protocol))[1],
    )
    predictions = test.select_predictions(threshold, uses_author_protocol)
    return {"threshold": threshold, "n": len(predictions), "scores": score_predictions(predictions)}


def run_experiment(source, variant, seed, device):
    graph, encoder, _ = load_graph(source)
    dataset = split_graph(graph, seed)
    options = TRAINING_OPTIONS | {
        "recurrent": variant.is_recurrent,
        "neighbour": variant.uses_neighbour,
        "weighting": variant.weighting,
    }
    if variant.sense_threshold:
        options |= {"senses": True, "threshold": variant.sense_threshold}
    epochs = []
    placer = Placer(
        dataset.taxonomy,
        method="recurrent-projection",
        options=options,
        encoder=encoder,
        valid=dataset.valid,
        seed=seed,
        device=device,
        progress=lambda step, epoch, _: step == "Training" and epochs.append(epoch),
    )
    model, pair_threshold = (
        placer.fitted_model.method.model,
        variant.sense_threshold or WORD_PAIR_THRESHOLD,
    )
    valid, test = (
        LevelPredictions(model, q, pair_threshold) for q in (dataset.valid, dataset.test)
    )
    first_level = sorted(test.select_predictions(0), reverse=True)
    cuts = [first_level[: round(c / 100 * len(first_level))] for *_, c in PUBLISHED_CONFIDENCE_CUTS]
    return {
        # The last report marks the end of the training. A cached model makes none.
        "epochs": max(epochs[:-1], default=None),
        "first level": {"n": len(first_level), "scores": score_predictions(first_level)},
        "rule": evaluate_rule(valid, test, uses_author_protocol=False),
        "author's protocol": evaluate_rule(valid, test, uses_author_protocol=True),
        "cuts": [score_predictions(cut) for cut in cuts],
    }


def score_constant_answer(source, seed):
    """Score the baseline that always answers with the most common ancestor in validation."""
    dataset = split_graph(load_graph(source)[0], seed)
    counts = Counter(
        id for q in dataset.valid for id in sorted(list_ancestors(dataset.taxonomy, q))
    )
    answer = max(counts, key=counts.get)
    predictions = [
        Prediction(1, answer in query.parents, answer in list_ancestors(dataset.taxonomy, query))
        for query in dataset.test
    ]
    return {"answer": answer, "scores": score_predictions(predictions)}


def format_scores(scores_by_seed):
    return " / ".join(map(format_mean_and_std, zip(*scores_by_seed, strict=True)))


def print_source_table(name, results_by_variant, constant_results):
    def format_range(values):
        values = sorted(set(values) - {None})
        return f"{values[0]} to {values[-1]}" if values[1:] else "".join(map(str, values))

    rows = [
        [
            variant.name,
            variant.published_accuracy,
            *(format_scores(r[column]["scores"] for r in results) for column in SCORE_COLUMNS),
            sum(r["author's protocol"]["n"] for r in results),
            format_range(r["rule"]["threshold"] for r in results),
            format_range(r["epochs"] for r in results),
        ]
        for variant, results in results_by_variant.items()
    ]
    constant_scores = format_scores(r["scores"] for r in constant_results)
    rows.append([f"always {constant_results[0]['answer']}", "", constant_scores, *[""] * 5])
    headings = ["Model", "Paper", *map(str.capitalize, SCORE_COLUMNS)]
    headings += ["Pairs", "Threshold", "Epochs"]
    print_table(f"{name}: exact parent / any ancestor", headings, rows)


def print_confidence_table(results_by_source):
    rows = [
        [coverage, accuracy]
        + [
            format_scores(result["cuts"][i] for result in results[VARIANTS[-1]])
            for results in results_by_source.values()
        ]
        for i, (accuracy, coverage) in enumerate(PUBLISHED_CONFIDENCE_CUTS)
    ]
    headings = ["Most confident terms, %", "Paper", *results_by_source]
    print_table("RN at the first level: exact parent / any ancestor", headings, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("results", help="the directory that stores finished runs")
    parser.add_argument("--wiktionary", help="a taxonomy table or a Wiktextract dump")
    parser.add_argument("--navec", help="Russian word vectors")
    parser.add_argument("--wordnet", help="a WordNet database directory")
    parser.add_argument("--vectors", help="English word vectors")
    parser.add_argument("--device", default="cpu", help="cpu, or cuda to train on a GPU")
    arguments = parser.parse_args()
    sources = {
        "Wiktionary": DataSource(arguments.wiktionary, arguments.navec, is_wordnet=False),
        "WordNet": DataSource(arguments.wordnet, arguments.vectors, is_wordnet=True),
    }
    inputs = {name: getattr(arguments, name) for name in ("wiktionary", "navec", "vectors")}
    store, results_by_source = ResultStore(arguments.results, **inputs), {}
    for name, source in sources.items():
        if source.taxonomy_path and source.vectors_path:
            results_by_source[name] = {
                variant: [
                    store.get_or_compute(
                        [name, variant.name, seed],
                        partial(run_experiment, source, variant, seed, arguments.device),
                    )
                    for seed in SEEDS
                ]
                for variant in VARIANTS
            }
            constant_results = [score_constant_answer(source, seed) for seed in SEEDS]
            print(f"\n{name}: {load_graph(source)[2]} kept.")
            print_source_table(name, results_by_source[name], constant_results)
    if not results_by_source:
        parser.error("pass --wiktionary with --navec, or --wordnet with --vectors")
    print_confidence_table(results_by_source)


if __name__ == "__main__":
    main()
