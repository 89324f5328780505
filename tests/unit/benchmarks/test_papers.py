"""The data preparation and the scoring of the scripts that reproduce the papers."""

import torch

from benchmarks import dobrovolskii2019
from benchmarks.support.wn18rr import GroupDataset, anonymize_group
from taxograft import Concept, Edge, Placer, Query, Taxonomy, Term

ANIMALS = Taxonomy(
    [
        Concept("animal", "animal"),
        Concept("bird", "bird", ("animal",)),
        Concept("fish", "fish", ("animal",)),
        Concept("owl", "owl", ("bird",), category="noun.animal"),
        Concept("hawk", "hawk", ("bird",)),
    ]
)


def test_anonymized_group_keeps_links_and_hides_ids_and_queries():
    queries = [Query(Term("hawk", id="hawk"), ("bird",)), Query(Term("cod", id="cod"), ("fish",))]
    dataset = anonymize_group(GroupDataset(ANIMALS, [Edge("owl", "bird")], queries, queries))
    taxonomy = dataset.wordnet
    links = {(taxonomy[edge.child].label, taxonomy[edge.parent].label) for edge in dataset.edges}
    assert links == {("owl", "bird"), ("bird", "animal")}
    assert ANIMALS.keys().isdisjoint([*taxonomy, *(query.term.id for query in dataset.test)])
    assert not any(concept.category for concept in taxonomy.values())
    assert taxonomy[dataset.test[0].parents[0]].label == "bird"
    assert dataset.test[1].parents[0] not in taxonomy


def test_word_graph_split_keeps_every_held_out_parent(drinks_taxonomy):
    for seed in range(20):
        taxonomy, valid, test = dobrovolskii2019.split_graph(drinks_taxonomy, seed)
        assert valid
        for query in [*valid, *test]:
            assert query.term.id not in taxonomy
            assert taxonomy.keys() >= set(query.parents)


def test_author_protocol_scores_only_similar_pairs(encoder, monkeypatch):
    options = {"epochs": 1, "neighbour": False}
    placer = Placer(ANIMALS, method="recurrent-projection", options=options, encoder=encoder)
    model = placer.fitted_model.method.model
    model.items = torch.eye(5, dtype=torch.float64)  # animal, bird, fish, hawk and owl
    words = torch.tensor([[0, 0.8, 0, 0, 0.6], [0, 0, 0.5, 0, 0.9]])
    monkeypatch.setattr(model, "encode_inputs", lambda _: words[:, None])
    # Both words project near bird, and then exactly to animal.
    projections = iter(torch.tensor([[0.6, 0.8, 0, 0, 0], [1, 0, 0, 0, 0]], dtype=torch.float64))
    model.unit.forward = lambda _: next(projections).repeat(2, 1)
    queries = [Query(Term("crow"), ("bird",)), Query(Term("cod"), ("fish",))]
    predictions = dobrovolskii2019.LevelPredictions(model, queries, pair_threshold=0.6)

    assert dobrovolskii2019.score_predictions(predictions.select_predictions(0)) == [50, 50]
    rule = dobrovolskii2019.evaluate_rule(predictions, predictions, uses_author_protocol=False)
    assert rule["threshold"] > 0.79
    assert (rule["n"], rule["scores"]) == (2, [0, 100])
    rule = dobrovolskii2019.evaluate_rule(predictions, predictions, uses_author_protocol=True)
    assert rule == {"threshold": 0, "n": 1, "scores": [100, 100]}
