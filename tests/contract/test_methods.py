"""The contract that every method in `METHODS` must satisfy."""

from dataclasses import replace

import pytest

from taxograft import Concept, Edge, Placer, Query, Taxonomy, Term
from taxograft.methods import METHODS, MethodResources, TrainingConfig, get_method_class
from taxograft.utils.cache import Cache

LEAVES_BY_CATEGORY = {
    "bird": "sparrow robin eagle falcon owl crow pigeon finch heron parrot",
    "fish": "salmon trout cod herring tuna carp pike haddock mackerel sardine",
    "fruit": "apple pear plum cherry peach mango banana apricot melon grape",
    "vegetable": "carrot onion cabbage leek turnip spinach celery lettuce radish broccoli",
}
PARENT_BY_CATEGORY = {"animal": "thing", "food": "thing", "bird": "animal", "fish": "animal"}
PARENT_BY_CATEGORY |= {"fruit": "food", "vegetable": "food"}


def build_leaf(name, category):
    return Concept(name, name, (category,), definition=f"a {category} called {name}")


TAXONOMY = Taxonomy(
    [Concept("thing", "thing")]
    + [Concept(name, name, (parent,)) for name, parent in PARENT_BY_CATEGORY.items()]
    + [
        build_leaf(name, category)
        for category, names in LEAVES_BY_CATEGORY.items()
        for name in names.split()
    ]
)
EXPECTED_PARENTS = {
    "hawk": "bird",
    "halibut": "fish",
    "pineapple": "fruit",
    "cauliflower": "vegetable",
    "vulture": "bird",
    "swordfish": "fish",
    "strawberry": "fruit",
    "asparagus": "vegetable",
}
TERMS = [
    Term.from_concept(build_leaf(name, category)) for name, category in EXPECTED_PARENTS.items()
]


def build_options(method_name, epochs):
    """Return options that limit training to `epochs`, if the method has that option."""
    options_class = get_method_class(method_name).options_class
    return {"epochs": epochs} if hasattr(options_class, "epochs") else {}


@pytest.fixture(scope="module", params=METHODS)
def method_name(request, small_language_model):
    return request.param


@pytest.fixture(scope="module")
def placer(method_name, encoder):
    return Placer(
        TAXONOMY, method=method_name, options=build_options(method_name, 12), encoder=encoder
    )


def test_method_ranks_expected_parents_highly(placer, method_name):
    rankings = placer.rank_parents(TERMS, 50)
    # Each term's nearest concepts are its siblings, so that baseline ranks the parent lower.
    top_k = 12 if method_name == "nearest-concept" else 2
    hits = [
        EXPECTED_PARENTS[term.label] in [s.id for s in ranking[:top_k]]
        for term, ranking in zip(TERMS, rankings, strict=True)
    ]
    assert sum(hits) >= 6
    for ranking in rankings:
        confidences = [s.confidence for s in ranking]
        assert confidences == sorted(confidences, reverse=True)
        assert 0 <= confidences[-1] <= confidences[0] <= 1


def test_saved_model_gives_same_predictions(placer, encoder, tmp_path):
    placer.save(tmp_path / "model")
    loaded_placer = Placer(TAXONOMY, model=tmp_path / "model", encoder=encoder, cache=tmp_path)
    assert loaded_placer.place(TERMS, 10) == placer.place(TERMS, 10)


def test_ranking_is_batch_invariant(placer, method_name):
    filler_terms = [Term(f"wild {concept.label}") for concept in TAXONOMY.values()] * 2
    if method_name == "thorough":  # The language model is slow.
        filler_terms = filler_terms[:12]
    all_rankings = placer.rank_parents([*filler_terms, *TERMS, *filler_terms], 10)
    rankings = all_rankings[len(filler_terms) :][: len(TERMS)]
    assert rankings == [placer.rank_parents([term], 10)[0] for term in TERMS]
    assert placer.rank_parents([], 5) == []


def test_scores_agree_with_ranking(method_name, encoder):
    method_class = get_method_class(method_name)
    training = TrainingConfig(
        options=method_class.options_class().replace_values(build_options(method_name, 1))
    )
    method = method_class.fit(TAXONOMY, MethodResources(encoder, Cache()), training)
    ids = [[s.id for s in reversed(ranking)] for ranking in method.rank_parents(TERMS, 3)]
    assert all(scores == sorted(scores) for scores in method.score_parents(TERMS, ids))


def reverse_ids(suggestion):
    """Return `suggestion` with the characters of each concept id reversed."""
    sibling_ids = tuple(id[::-1] for id in suggestion.sibling_ids)
    return suggestion._replace(id=suggestion.id and suggestion.id[::-1], sibling_ids=sibling_ids)


def test_ranking_is_independent_of_ids_and_concept_order(method_name, encoder):
    renamed_taxonomy = Taxonomy(
        replace(c, id=c.id[::-1], parents=tuple(p[::-1] for p in c.parents))
        for c in reversed(list(TAXONOMY.values()))
    )
    expected, renamed_rankings = (
        Placer(
            taxonomy, method=method_name, options=build_options(method_name, 1), encoder=encoder
        ).rank_parents(TERMS, 5)
        for taxonomy in (TAXONOMY, renamed_taxonomy)
    )
    assert [[reverse_ids(s) for s in ranking] for ranking in renamed_rankings] == expected


def test_held_out_edge_does_not_affect_ranking(method_name, encoder, tmp_path):
    """The held-out concept's parent must not leak from the taxonomy or the validation query."""
    edges = [Edge(c.id, parent) for c in TAXONOMY.values() for parent in c.parents]
    ranked_ids = []
    for category in ("bird", "fruit"):
        placer = Placer(
            Taxonomy(
                [*TAXONOMY.values(), replace(build_leaf("hawk", "bird"), parents=(category,))]
            ),
            method=method_name,
            options=build_options(method_name, 1),
            encoder=encoder,
            edges=edges,
            valid=[Query(TERMS[0], (category,))],
            cache=tmp_path / category,
        )
        ranked_ids.append([s.id for s in placer.rank_parents(TERMS[:1], 10)[0]])
    # The query calibrates one ranker of the ensemble, which can reorder its unlikely candidates.
    compared_count = 5 if method_name == "thorough" else 10
    assert ranked_ids[0][:compared_count] == ranked_ids[1][:compared_count]
    assert "hawk" not in ranked_ids[0]
