"""Train the networks that align the hierarchy of new terms with a taxonomy.

    python -m training.pretrain_alignment DATA WORK_DIRECTORY

The examples are simulated from the corpus. The validation releases are left for the benchmark.
"""

import argparse
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from taxograft import Placer
from taxograft.methods.alignment.aligner import ROUND_KEYS, WEIGHTS_FILE, Aligner, score_hypotheses
from taxograft.methods.alignment.hypotheses import MAX_HYPOTHESES
from taxograft.methods.alignment.problem import RANKING_LENGTH, AlignmentProblem
from taxograft.methods.ranker.network import TrainingExamples
from taxograft.methods.ranker.serialization import serialize_networks
from taxograft.placement.graft import build_source_forest
from training.datasets.corpus import load_corpus, sample_branches, sample_part
from training.datasets.sources import CachingResources, create_rng
from training.datasets.subtrees import Thesaurus, simulate_lists
from training.optimizer import train_network

# Catalogues and thesauri of everyday things are the taxonomies that others' lists are grafted onto.
# Each name is repeated for every part that is sampled from it.
SOURCE_NAMES = [
    *["shopify-categories.txt", "wn18rr-noun"] * 3,
    *["shopify-categories.txt"] * 3,
    *("cpv_procurement", "overture_places", "osm_presets", "iab_ad_products", "iab_content"),
    *("iptc_media_topics", "esco_occupations", "fish_objects", "fish_monuments", "audioset"),
    *("stw_economics", "tate_subjects", "foodon", "folio_legal", "dbpedia", "anzsrc_for"),
    *("dev-uat", "dev-so", "completion-mesh", "chmo", "cco", "doid"),
]
MAX_SOURCE_CONCEPTS, TERMS_PER_CONCEPT = 1800, 0.3
BRANCH_COUNT, MIN_BRANCH_SIZE = 2, 20
# The share of lists whose terms are aligned one by one, as with `--no-nest`.
SINGLE_TERM_SHARE = 0.12
# Real lists use everyday synonyms, such as "Couches" for "Sofas". The simulation yields few.
PARAPHRASE_WEIGHT = 20


def build_cases(taxonomy, foreign_taxonomy, thesaurus, rng):
    """Return a simulated taxonomy, and a problem with each node's answers for each of its lists."""
    term_count = int(TERMS_PER_CONCEPT * len(taxonomy))
    simulation = simulate_lists(taxonomy, foreign_taxonomy, term_count, thesaurus, rng)
    method = Placer(simulation.taxonomy).fitted_model.method
    cases = []
    for term_list in simulation.lists:
        is_batch = rng.random() >= SINGLE_TERM_SHARE
        forest = build_source_forest(
            dict(enumerate(term_list.terms)), simulation.taxonomy, is_batch
        )
        entry_by_label = {entry.term.label: entry for entry in term_list.entries}
        entries = [
            term_list.entries[forest.term_indices[index]]
            if index in forest.term_indices
            else entry_by_label.get(node.term.label)
            for index, node in enumerate(forest.nodes)
        ]
        if forest.nodes:
            assess_terms = partial(method.assess_terms, top=RANKING_LENGTH)
            problem = AlignmentProblem.from_nodes(forest.nodes, assess_terms)
            cases.append((problem, [entry and simulation.get_expected(entry) for entry in entries]))
    return simulation.taxonomy, cases


def iter_cases(data_directory, work_directory):
    """Yield the results of `build_cases`, which are stored so that a run can resume."""
    paths = [work_directory / f"{i}-{name}.pickle" for i, name in enumerate(SOURCE_NAMES)]
    is_complete = all(path.exists() for path in paths)
    corpus = {} if is_complete else dict(load_corpus(data_directory, {*SOURCE_NAMES}))
    thesaurus = Thesaurus(data_directory)
    for name, path in zip(SOURCE_NAMES, paths, strict=True):
        if not path.exists():
            rng = create_rng(path.stem)
            part = sample_part(corpus[name][0], MAX_SOURCE_CONCEPTS, rng)
            results = []
            for taxonomy in [part, *sample_branches(part, BRANCH_COUNT, rng, MIN_BRANCH_SIZE)]:
                foreign_name = rng.choice([other for other in SOURCE_NAMES if other != name])
                results.append(build_cases(taxonomy, corpus[foreign_name][0], thesaurus, rng))
            path.write_bytes(pickle.dumps(results))
        yield from pickle.loads(path.read_bytes())


def build_examples(inputs):
    """Return padded examples for `(hypotheses, features, expected)` triples."""
    shape = len(inputs), MAX_HYPOTHESES
    values = np.zeros((*shape, len(inputs[0][1].names)), np.float16)
    examples = TrainingExamples(values, np.zeros(shape, bool), np.zeros(shape, bool))
    for row, (hypotheses, features, expected) in enumerate(inputs):
        columns = slice(len(hypotheses))
        values[row, columns], examples.candidate_mask[row, columns] = features.values, True
        examples.target_mask[row, columns] = [hypothesis in expected for hypothesis in hypotheses]
    return examples


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory of the data sets and the corpus")
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    states, resources = [], None
    for taxonomy, cases in iter_cases(arguments.data, arguments.work_directory):
        resources = resources or CachingResources(**vars(Placer(taxonomy).fitted_model.resources))
        for problem, answers in cases:
            aligner = Aligner(problem, taxonomy, resources)
            states.append((aligner, answers, aligner.align_nodes([])))
    networks = {}
    for key in ROUND_KEYS:
        rows = [
            (beliefs, index, hypotheses, features, answers[index])
            for aligner, answers, beliefs in states
            for index, hypotheses, features in aligner.iter_features(beliefs)
        ]
        examples = build_examples([row[2:] for row in rows if row[-1] is not None])
        names = rows[0][3].names
        paraphrases = examples.features[..., names.index("paraphrase")] * examples.target_mask
        weights = 1 + PARAPHRASE_WEIGHT * paraphrases.max(axis=1).astype(float)
        networks[key] = train_network(
            [(weights, examples)], names, (64, 24), 2500, 96, weight_decay=0.5, dropout=0.08
        )
        for beliefs, index, hypotheses, features, _ in rows:
            beliefs[index] = score_hypotheses(networks[key], hypotheses, features)
    arguments.output.write_bytes(safetensors.numpy.save(serialize_networks(networks)))


if __name__ == "__main__":
    main()
