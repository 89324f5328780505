"""Placing a batch jointly: the real networks, and the rules that turn rankings into placements."""

import random
from dataclasses import replace

import pytest

from taxograft import Concept, Placer, Taxonomy, Term
from taxograft.methods import Assessment, Suggestion
from taxograft.placement import joint
from taxograft.placement.graft import Graft
from taxograft.placement.results import build_placement

TAXONOMY = Taxonomy([Concept("root", "root"), Concept("tool", "tool", ("root",))])
BEER_TERMS = [
    Term("dark beer", "A beer brewed with roasted malt.", id="dark"),
    Term("porter", "A dark beer from London.", id="porter"),
    Term("Baltic porter", "A strong porter that is fermented cold.", id="baltic"),
    Term("schwarzbier", "A dark beer from Germany.", id="schwarz"),
    Term("oolong tea", "A tea made from partly oxidized leaves.", id="oolong"),
]


def place_with_rankings(confidences_by_id, out_of_domain_probabilities=None):
    """Place one term for each key, given the joint confidence of each of its parents."""
    terms, results = [Term(id, "A thing.") for id in confidences_by_id], []
    for term in terms:
        assessment = Assessment(
            [Suggestion("root", 0.5)],
            out_of_domain_probability=(out_of_domain_probabilities or {}).get(term.label, 0),
        )
        placement = build_placement(TAXONOMY, term.label, term, term, assessment, True)
        results.append((placement, assessment))

    def rank_batch(batch, assessments):
        rankings = ([Suggestion(*item) for item in confidences_by_id[t.id].items()] for t in batch)
        return [sorted(ranking, key=lambda s: -s.confidence) for ranking in rankings]

    return joint.place_jointly(results, terms, TAXONOMY, rank_batch, Graft({}, {}), 5)


def test_family_is_placed_under_its_new_parents(placer):
    placements = placer.place(BEER_TERMS)
    parent_labels = [p.candidates[0].label for p in placements]
    assert parent_labels == ["beer", "dark beer", "porter", "dark beer", "tea"]
    assert placements[2].candidates[0].path[-3:] == ("beer", "dark beer", "porter")
    assert placements[2].candidates[0].reason.startswith("also a new term; name contains")


def test_concepts_and_several_new_terms_share_one_distribution(placer):
    candidates = placer.place(BEER_TERMS, top=100)[2].candidates
    confidences = [candidate.confidence for candidate in candidates]
    assert confidences == sorted(confidences, reverse=True) and sum(confidences) <= 1.002
    assert {"porter", "dark"} <= {candidate.id for candidate in candidates}
    assert len(candidates) > 25


def test_result_is_independent_of_order_ids_and_top(placer):
    def summarize(terms, top):
        firsts = {p.label: (p.status, p.candidates[0]) for p in placer.place(terms, top)}
        return {label: (status, c.path, c.confidence) for label, (status, c) in firsts.items()}

    renamed_terms = [replace(term, id="") for term in reversed(BEER_TERMS)]
    assert summarize(renamed_terms, 1) == summarize(BEER_TERMS, 30)


def test_unrelated_terms_keep_their_own_first_candidates(placer):
    terms = ["pear juice", "iced latte", "pale lager", "dry champagne", "lemon soda"]
    together, alone = (
        [p.candidates[0].label for p in placer.place(terms, nest=nest)] for nest in (True, False)
    )
    assert together == alone


def test_saved_model_places_batch_as_before(placer, drinks_taxonomy, tmp_path):
    placer.save(tmp_path)
    assert Placer(drinks_taxonomy, model=tmp_path).place(BEER_TERMS) == placer.place(BEER_TERMS)


@pytest.mark.parametrize("labels", [["the", "of"], ["茶", "緑茶"], ["rum", "Rum", "RUM "]])
def test_degenerate_batch_is_placed(placer, labels):
    for placement in placer.place(labels):
        assert 0 <= sum(candidate.confidence for candidate in placement.candidates) <= 1.001


@pytest.mark.parametrize("seed", range(20))
def test_no_candidate_closes_cycle_for_random_rankings(seed):
    rng, ids = random.Random(seed), [f"term {i}" for i in range(8)]
    placements = place_with_rankings(
        {id: {"root": 0.1} | {p: rng.random() / 3 for p in rng.sample(ids, 3)} for id in ids}
    )
    concepts = [Concept(p.id, p.id, (p.candidates[0].id,)) for p in placements]
    taxonomy = Taxonomy([*TAXONOMY.values(), *concepts])
    assert not taxonomy.problems and taxonomy.counts()["depth"] > 1
    for placement in placements:
        assert placement.candidates[0] == max(placement.candidates, key=lambda c: c.confidence)
        for candidate in placement.candidates:
            assert candidate.path == taxonomy.path(candidate.id)
            assert placement.id not in candidate.path


def test_crowded_parent_gets_warning():
    crowd = {f"term {i}": {"tool": 0.8} for i in range(joint.MIN_CROWD_SIZE)}
    *members, other = place_with_rankings(crowd | {"other": {"root": 0.8}})
    expected = "10 new terms go here, so a grouping concept may be missing"
    assert all(p.note == expected and expected in p.candidates[0].reason for p in members)
    assert other.note == ""
    assert not any(p.note for p in place_with_rankings(dict(list(crowd.items())[1:])))


def test_family_decides_whether_its_terms_fit():
    confidences = {
        "head": {"root": 0.4},
        **{f"member {i}": {"head": 0.95, "root": 0.01} for i in range(5)},
        "foreign": {"root": 0.9},
        "foreign member": {"foreign": 0.95, "root": 0.01},
        "likely": {"tool": 0.8},
    }
    probabilities = {"head": 0.6, "foreign": 0.9, "foreign member": 0.9, "likely": 0.9}
    statuses = [p.status for p in place_with_rankings(confidences, probabilities)]
    assert statuses == ["review", *["confident"] * 5, "no_fit", "no_fit", "review"]


@pytest.mark.parametrize(("other_count", "expected_status"), [(1, "no_fit"), (100, "review")])
def test_in_domain_batch_outweighs_weak_doubt(other_count, expected_status):
    ids = ["doubtful", "foreign", *(f"term {i}" for i in range(other_count))]
    doubtful, foreign, *_ = place_with_rankings(
        {id: {"root": 0.5} for id in ids}, {"doubtful": 0.3, "foreign": 0.9}
    )
    assert (doubtful.status, foreign.status) == (expected_status, "no_fit")


def test_child_of_unfit_term_is_not_confident():
    confidences = {"head": {"root": 0.4}, "member": {"head": 0.95, "root": 0.01}}
    placements = place_with_rankings(confidences, {"head": 0.9})
    assert [p.status for p in placements] == ["no_fit", "review"]


def test_batch_above_size_limit_is_placed_term_by_term(placer, monkeypatch, caplog):
    monkeypatch.setattr(joint, "MAX_JOINT_TERMS", 3)
    assert placer.place(BEER_TERMS) == placer.place(BEER_TERMS, nest=False)
    assert "each is placed on its own" in caplog.text
