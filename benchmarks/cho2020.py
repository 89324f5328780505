"""Reproduce the tables of Cho et al. 2020 on WN18RR-hp, next to the published figures.

    python benchmarks/cho2020.py RESULTS --rows DIR --wordnet DIR --vectors en_core_web_lg

RESULTS stores the finished runs, and training resumes from checkpoints, so the script can be
interrupted and restarted.
"""

import argparse
import statistics
import sys
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

# Make the `benchmarks` package importable when this file is run as a script.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.support.results import ResultStore, format_mean_and_std, print_table
from benchmarks.support.wn18rr import GROUPS, anonymize_group, read_group
from taxograft import Placer, Taxonomy, load
from taxograft.encoders import load_encoder
from taxograft.evaluation.error_analysis import analyse_errors
from taxograft.evaluation.metrics import score_rankings

GROUP_HEADINGS = ["Noun", "Instance", "Verb", "All"]
SEEDS = (0, 1, 2)
# It is not tuned on taxonomy links. Naming it here keeps a new default from changing the results.
SENTENCE_ENCODER = "Xenova/all-MiniLM-L6-v2"
# The instances as a user would supply them. `anonymize_group` describes the differences.
ANONYMIZED_GROUP = "anonymized"

# The title, split and metric of each table that the paper reports.
PUBLISHED_TABLES = [
    ("Test H@1", "test", "h1"),
    ("Test Wu-Palmer", "test", "wup"),
    ("Validation H@1", "valid", "h1"),
]
# For each of those tables, the scores in the order of GROUP_HEADINGS.
PUBLISHED_SCORES = {
    "closest-vector": "10.50 20.25 1.94 9.56 | 54.65 59.25 30.58 50.09 | 9.74 29.87 3.21 10.08",
    "closest-cohyponym": "18.64 49.37 5.34 18.47 | 59.92 77.47 36.24 56.52 | 17.62 50 8.02 18.35",
    "transe": "11.69 54.43 3.40 13.56 | 61.36 83.34 35.65 57.91 | 13.91 54.55 3.21 15.11",
    "m3gm": "18.20 58.23 2.43 18.30 | 61.73 81.09 30.47 56.92 | 18.24 48.05 3.21 17.64",
    "crim": "19.53 67.09 9.71 21.48 | 65.29 86.67 43.66 62.63 | 22.41 66.23 12.30 23.99",
    "text2edges": "16.42 72.15 | 66.41 88.53 | 17.31 69.74",
    "path-encoder": "22.63 49.37 5.34 21.31 | 63.59 75.96 35.60 58.87 | 20.56 62.34 6.42 21.14",
    "hypo2hyper": "23.82 73.42 7.28 24.56 | 64.47 87.75 39.23 61.23 | 22.87 70.13 10.16 24.21",
    "hypo2path": "23.82 72.15 8.25 24.66 | 66.53 86.24 39.07 62.53 | 22.26 66.23 7.49 22.90",
    "hypo2path-rev": "24.70 73.42 9.22 25.59 | 65.98 87.18 39.66 62.34 | 23.65 70.13 8.56 24.43",
}
PUBLISHED_ERROR_PERCENTAGES = {
    "higher ancestor": 14.4,
    "sibling": 3.6,
    "other sense": 17.4,
    "shared word": 15.4,
}


class System(NamedTuple):
    method: str
    options: str = ""
    """Space-separated `name=value` pairs."""
    encoders: str = "vectors"
    """One or both of "vectors" and "MiniLM", separated by a space. Both are concatenated."""


HYPO2PATH_REV = "hypo2path-rev"
PATH_GENERATION_METHODS = ("hypo2path", HYPO2PATH_REV, "text2edges")

_TRANSE_RECIPE = "inductive=false temperature=1 loss=hinge rate=0.01 epochs=20 patience=5"
_GENERATOR_RECIPE = (
    "tied=false pointer=false siblings=false samples=1000000 dropout=0.3 averaging=false "
    "rate=0.001 epochs=60 patience=60"
)
# The options that come closest to the authors' code.
AUTHORS_RECIPES = {
    "transe": _TRANSE_RECIPE,
    "m3gm": f"{_TRANSE_RECIPE} penalty=0.1 weight=1",
    "path-encoder": (
        "negatives=false tied=false length=2 width=1024 dropout=0 averaging=false rate=0.001 "
        "epochs=80 patience=80"
    ),
    "hypo2hyper": _GENERATOR_RECIPE,
    "hypo2path": f"{_GENERATOR_RECIPE} lookahead=false",
    HYPO2PATH_REV: _GENERATOR_RECIPE,
}
# Each ablation trains on nouns with one seed.
ABLATIONS = {
    "The authors' recipe for hypo2path-rev": [
        System(HYPO2PATH_REV, f"{_GENERATOR_RECIPE} {option}")
        for option in ("", "attention=false", "length=5", "pretrained=false")
    ],
    "The defaults": [
        System(HYPO2PATH_REV),
        System(HYPO2PATH_REV, "siblings=false"),
        System(HYPO2PATH_REV, "pointer=false"),
        System(HYPO2PATH_REV, "samples=1000000"),
        System(HYPO2PATH_REV, "lemmas=true"),
        System(HYPO2PATH_REV, "lexname=true"),
        System(HYPO2PATH_REV, "definition=true"),
        System("hypo2path"),
        System("hypo2path", "lookahead=false"),
        System("hypo2path", "decoding=beam"),
        System("hypo2path", "decoding=constrained"),
        System("path-encoder"),
        System("path-encoder", "tied=false"),
        System("path-encoder", "length=40"),
        System("m3gm"),
        System("m3gm", "weight=0"),
    ],
}


class ExperimentRunner:
    """Runs each experiment when its result is first requested, and stores the result."""

    def __init__(self, arguments):
        self.arguments = arguments
        self.store = ResultStore(arguments.results, vectors=arguments.vectors)

    def get_result(self, system, group, seed=0):
        """Return the scores by split, or None if the run is skipped."""
        is_pooled = system.method == "m3gm" and group in GROUPS
        system = system._replace(options=system.options.strip())
        job = [*system, "all" if is_pooled else group, seed]
        run_job = partial(self._run_experiment, system, GROUPS if is_pooled else [group], seed)
        record = self.store.get_or_compute(job, run_job if self._is_selected(job) else None)
        return record and record[group]

    def list_scores(self, system, group, split):
        """Return the scores of each finished seed. Only trained defaults use several."""
        is_repeated = not system.options and not system.method.startswith("closest")
        results = (
            self.get_result(system, group, seed) for seed in SEEDS[: None if is_repeated else 1]
        )
        return [result[split] for result in results if result]

    def format_group_score(self, system, group, split, metric="h1"):
        scores = [score[metric] for score in self.list_scores(system, group, split)]
        return format_mean_and_std(scores) if scores else "not run"

    def format_overall_score(self, system, split, metric="h1"):
        """Format the mean over the terms of all groups, after averaging over seeds."""
        scores_by_group = [self.list_scores(system, group, split) for group in GROUPS]
        if not all(scores_by_group):
            return "not run"
        term_counts = [scores[0]["n"] for scores in scores_by_group]
        means = [statistics.fmean(s[metric] for s in scores) for scores in scores_by_group]
        return f"{statistics.fmean(means, term_counts):.1f}"

    def _is_selected(self, job):
        if self.arguments.finished:
            return False
        job_fields, filters = set(map(str, job)), self.arguments.only
        return not filters or any(set(f.split(",")) <= job_fields for f in filters)

    def _run_experiment(self, system, groups, seed):
        """Train `system` on all `groups` together, and return its scores by group."""
        datasets = {
            group: load_dataset(self.arguments.rows, self.arguments.wordnet, group)
            for group in groups
        }
        encoder_names = {"vectors": self.arguments.vectors, "MiniLM": SENTENCE_ENCODER}
        settings = {
            "method": system.method,
            "encoder": load_cached_encoder(*(encoder_names[e] for e in system.encoders.split())),
            "seed": seed,
            "device": self.arguments.device,
        }
        taxonomy = datasets[groups[0]].wordnet
        if groups != [ANONYMIZED_GROUP]:
            settings["edges"] = [edge for dataset in datasets.values() for edge in dataset.edges]
            settings["valid"] = [query for dataset in datasets.values() for query in dataset.valid]
        if len(groups) > 1:
            taxonomy = build_pooled_taxonomy(datasets, settings["edges"])
        options = dict(option.split("=") for option in system.options.split())
        if system.method in PATH_GENERATION_METHODS:
            options.setdefault("decoding", "greedy")
        placer = Placer(taxonomy, options=options, **settings)
        return {group: evaluate_placer(placer, dataset) for group, dataset in datasets.items()}


@cache
def load_cached_encoder(*names):
    return load_encoder(names)


load_cached_taxonomy = cache(load)


@cache
def load_dataset(rows_directory, wordnet_directory, group):
    if group == ANONYMIZED_GROUP:
        return anonymize_group(load_dataset(rows_directory, wordnet_directory, "instance"))
    return read_group(rows_directory, group, load_cached_taxonomy(wordnet_directory))


def build_pooled_taxonomy(datasets, edges):
    """Build a taxonomy of `edges` alone: one group's ancestors would leak another's answers."""
    parents_by_id = {id: [] for edge in edges for id in (edge.child, edge.parent)}
    for edge in edges:
        parents_by_id[edge.child].append(edge.parent)
    synsets = {id: c for dataset in datasets.values() for id, c in dataset.wordnet.items()}
    return Taxonomy(
        replace(synsets[id], parents=tuple(parent_ids)) for id, parent_ids in parents_by_id.items()
    )


def evaluate_placer(placer, dataset):
    """Return the scores on both splits, and the error analysis of the validation split."""
    result = {}
    for split, queries in {"valid": dataset.valid, "test": dataset.test}.items():
        rankings = placer.rank_parents([query.term for query in queries], 10)
        result[split] = asdict(score_rankings(dataset.wordnet, queries, rankings))
        # A model with pooled training can predict a concept that this group's taxonomy lacks.
        if split == "valid" and placer.method != "m3gm":
            training_taxonomy = dataset.wordnet.extract_subgraph(dataset.edges)
            analysis = analyse_errors(training_taxonomy, queries, rankings)
            result["analysis"] = asdict(replace(analysis, mistakes=[]))
    return result


def get_published_scores(method, table_index=0):
    """Return the paper's scores in the order of GROUP_HEADINGS. text2edges has only two."""
    return [float(score) for score in PUBLISHED_SCORES[method].split("|")[table_index].split()]


def format_system_scores(runner, system, table_index=0):
    """Return a cell for each of GROUP_HEADINGS, with the published score in parentheses."""
    _, split, metric = PUBLISHED_TABLES[table_index]
    published_scores = get_published_scores(system.method, table_index)
    scores = [
        runner.format_group_score(system, group, split, metric)
        for group in GROUPS[: len(published_scores)]
    ]
    if len(published_scores) > len(GROUPS):
        scores.append(runner.format_overall_score(system, split, metric))
    cells = [f"{s} ({p:.1f})" for s, p in zip(scores, published_scores, strict=True)]
    return cells + [""] * (len(GROUP_HEADINGS) - len(cells))


def print_system_tables(runner):
    for table_index, (title, _, _) in enumerate(PUBLISHED_TABLES):
        rows = [
            [f"`{method}`", *format_system_scores(runner, System(method), table_index)]
            for method in PUBLISHED_SCORES
        ]
        print_table(f"{title}: ours (the paper's)", ["System", *GROUP_HEADINGS], rows)


def print_variant_tables(runner):
    systems_by_title = {
        "MiniLM concatenated": [System(m, encoders="vectors MiniLM") for m in PUBLISHED_SCORES],
        "the authors' recipes": [System(*recipe) for recipe in AUTHORS_RECIPES.items()],
    }
    for title, systems in systems_by_title.items():
        rows = [[f"`{system.method}`", *format_system_scores(runner, system)] for system in systems]
        print_table(f"Test H@1 with {title}", ["System", *GROUP_HEADINGS], rows)


def print_anonymized_table(runner):
    rows = [
        [
            f"`{method}`",
            runner.format_group_score(System(method, encoders="MiniLM"), ANONYMIZED_GROUP, "test"),
            f"{get_published_scores(method)[1]:.1f}" if method in PUBLISHED_SCORES else "",
        ]
        for method in [*PUBLISHED_SCORES, "recurrent-projection"]
    ]
    print_table("Test H@1 on anonymized instances, with MiniLM", ["System", "Ours", "Paper"], rows)


def print_ablation_tables(runner):
    for title, systems in ABLATIONS.items():
        rows = []
        for system in systems:
            options = system.options.removeprefix(_GENERATOR_RECIPE)
            if result := runner.get_result(system, "noun"):
                scores = (f"{result[split]['h1']:.1f}" for split in ("valid", "test"))
                rows.append([f"`{system.method}` {options}".strip(), *scores])
        print_table(f"{title}: H@1 on nouns", ["System", "Validation", "Test"], rows)


def print_error_table(analysis):
    error_counts, cousin_counts = analysis["kinds"], analysis["cousin_distance"]
    total_errors = sum(error_counts.values())
    rows = [
        [f"Errors that are: {kind}, %", f"{100 * error_counts[kind] / total_errors:.1f}", published]
        for kind, published in PUBLISHED_ERROR_PERCENTAGES.items()
    ]
    near_count = sum(count for distance, count in cousin_counts.items() if int(distance) <= 4)
    near_fraction = near_count / sum(cousin_counts.values())
    h1_by_frequency = ", ".join(f"{h1:.0f}" for _, _, h1 in analysis["by_frequency"] or [])
    rows += [
        ["Generated paths that are valid, %", f"{analysis['valid_paths']:.1f}", 100],
        ["Cousins within four steps, %", f"{100 * near_fraction:.0f}", "about half"],
        ["Correlation of correctness with lemma overlap", analysis["overlap_correlation"], -0.228],
        ["H@1 from the rarest words to the most common", h1_by_frequency, "rising from 15"],
    ]
    print_table("hypo2path-rev on validation nouns", ["", "Ours", "Paper"], rows)


def print_tables(runner):
    print_system_tables(runner)
    print_variant_tables(runner)
    print_anonymized_table(runner)
    print_ablation_tables(runner)
    if result := runner.get_result(System(HYPO2PATH_REV), "noun"):
        print_error_table(result["greedy"]["analysis"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("results", help="the directory that stores finished runs")
    parser.add_argument("--rows", type=Path, required=True, help="the released WN18RR-hp rows")
    parser.add_argument("--wordnet", required=True, help="a WordNet 3.0 database directory")
    parser.add_argument("--vectors", required=True, help="English word vectors")
    parser.add_argument("--only", nargs="+", help="run only jobs such as: crim,verb transe,noun")
    parser.add_argument("--finished", action="store_true", help="print results without training")
    parser.add_argument("--device", default="cpu", help="cpu, or cuda to train on a GPU")
    print_tables(ExperimentRunner(parser.parse_args()))


if __name__ == "__main__":
    main()
