"""What becomes of a model's answers: merging, validation and trust."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import taxograft
from taxograft import Concept, Taxonomy, Term
from taxograft.llm.answers import AnswerParser
from taxograft.llm.consultation import Consultation
from taxograft.llm.instructions import PLACEMENT_INSTRUCTIONS
from taxograft.llm.outline import TaxonomyView
from taxograft.llm.prompts import RequestPlanner
from taxograft.llm.questions import Answer, Question
from taxograft.llm.trust import combine_probabilities
from taxograft.placement import Candidate, Finding
from taxograft.placement.llm.findings import merge_findings
from tests.support.llm_server import Reply, ScriptedModel, build_completion, read_section

LABELS = ["flat white", "prosecco", "oolong", "milk oolong", "mojito", "porter", "root beer"]


@pytest.fixture
def place_with_answers(llm_server, build_llm_placer, drinks_taxonomy):
    def place_terms(answers, **options):
        llm_server.respond = ScriptedModel(drinks_taxonomy, answers)
        placements = build_llm_placer().place(list(answers), **options)
        return {placement.label: placement for placement in placements}

    return place_terms


@pytest.fixture
def parse_answers(drinks_taxonomy):
    questions = [Question(Term(label), {"D01": 0.5}, can_be_parent=True) for label in "ab"]
    planner = RequestPlanner(TaxonomyView(drinks_taxonomy), questions, PLACEMENT_INSTRUCTIONS, 8000)
    return AnswerParser(*planner.plan_first_round(), questions, drinks_taxonomy).parse_answers


def build_judgement(label, reason="because"):
    return [{"id": f"@{label}", "p": 0.95, "reason": reason}]


def test_trusted_answer_outranks_ranker_and_may_name_new_term(place_with_answers):
    result = place_with_answers(
        {"Zubrowka": "vodka", "vodka": "spirit", "flat white": "milk coffee"}
    )
    parent = result["Zubrowka"].candidates[0]
    assert (parent.id, parent.reason) == (result["vodka"].id, "LLM: a kind of vodka")
    assert parent.path == ("drink", "alcoholic drink", "spirit", "vodka")
    assert result["flat white"].candidates[0].id == "D06"
    for placement in result.values():
        confidences = [candidate.confidence for candidate in placement.candidates]
        assert len(confidences) == 5 and sum(confidences) <= 1.001
        assert confidences == sorted(confidences, reverse=True)


def test_copy_in_another_case_is_not_parent(place_with_answers):
    answer = {"parents": {"@vodka": 0.7, "@spirit": 0.3}}
    result = place_with_answers({"vodka": "spirit", "Vodka": answer})
    assert result["vodka"].id not in [candidate.id for candidate in result["Vodka"].candidates]


def test_no_nest_offers_no_new_parent(place_with_answers, llm_server, drinks_taxonomy):
    result = place_with_answers({"x": {"parents": {"n1": 0.5, "n2": 0.5}}, "y": "tea"}, nest=False)
    assert all(c.id is None or c.id in drinks_taxonomy for c in result["x"].candidates)
    assert not any(read_section(body, "batch") for body in llm_server.bodies)


def test_other_judgements_carry_their_reasons(place_with_answers):
    result = place_with_answers(
        {
            "bubbly": {
                "parents": {"@wine": 0.9},
                "same_as": build_judgement("sparkling wine", "slang"),
            },
            "cava": "bubbly",
            "carburettor": {"unrelated": {"p": 0.99, "reason": "an engine part"}},
            "espresso martini": {
                "parents": {"@cocktail": 0.9},
                "also_under": build_judgement("coffee", "has coffee") + build_judgement("drink"),
            },
            "citrus juice": {
                "parents": {"@fruit juice": 0.95},
                "children": build_judgement("orange juice", "a citrus") + build_judgement("juice"),
            },
        }
    )
    assert (result["bubbly"].status, result["bubbly"].matches[0].id) == ("exists", "D39")
    assert result["bubbly"].note.endswith("LLM: slang")
    assert result["cava"].candidates[0].id == "D39"
    assert (result["carburettor"].status, result["carburettor"].llm_note) == (
        "no_fit",
        "LLM: an engine part",
    )
    assert [(c.id, c.reason) for c in result["espresso martini"].further_parents] == [
        ("D02", "LLM: has coffee")
    ]
    assert [(c.id, c.reason) for c in result["citrus juice"].children] == [("D25", "LLM: a citrus")]


def test_equal_name_stays_duplicate_if_model_is_silent(place_with_answers):
    assert place_with_answers({"Latte": "milk coffee"})["Latte"].status == "exists"


def test_doubtful_duplicate_is_not_confident(place_with_answers):
    answer = {"parents": {"@beer": 0.99}, "same_as": build_judgement("porter")}
    result = place_with_answers({"porter beer": answer, "porter": "beer", "pop": "soft drink"})
    assert result["porter"].status == "confident"
    assert (result["porter beer"].status, result["pop"].status) == ("review", "review")
    assert result["porter beer"].note == 'may be the same as the new term "porter"'
    assert result["pop"].note == "may be the same as soft drink (D29)"


def test_model_is_not_used_without_answers_for_hidden_concepts(
    llm_server, build_llm_placer, drinks_taxonomy
):
    model = ScriptedModel(drinks_taxonomy, {"porter": "tea"})
    refusal = Reply(200, build_completion(None, refusal="No."))
    llm_server.respond = lambda body: model(body) if read_section(body, "batch") else refusal
    (placement,) = build_llm_placer().place("porter")
    assert placement.candidates[0].label != "tea" and "measure the trust" in placement.note


def test_flat_taxonomy_gets_answers_but_no_confident_term(llm_server, build_llm_placer):
    taxonomy = Taxonomy(Concept(label, label) for label in ("beer", "tea", "wine"))
    llm_server.respond = ScriptedModel(taxonomy, {"dark beer": "beer"})
    (placement,) = build_llm_placer(taxonomy).place("dark beer")
    assert (placement.candidates[0].reason, placement.status) == ("LLM: a kind of beer", "review")


@pytest.mark.parametrize("parents", [{"c999": 0.9}, {"D06": 0.9}, {"n1": 0.9}, {"c1": 7}, ["c1"]])
def test_invalid_parent_keeps_ranker_result(place_with_answers, placer, parents):
    placement = place_with_answers({"flat white": {"parents": parents}})["flat white"]
    assert replace(placement, llm_note="") == placer.place("flat white")[0]
    assert "no valid answer" in placement.note and placement.to_dict()["llm_note"]


@pytest.mark.parametrize("seed", range(5))
def test_accepting_every_suggestion_closes_no_cycle(place_with_answers, drinks_taxonomy, seed):
    generator, labels = random.Random(seed), [c.label for c in drinks_taxonomy.values()]

    def sample_judgements():
        return [build_judgement(label)[0] for label in generator.sample(labels, 12)]

    result = place_with_answers(
        {
            label: {
                "parents": {f"@{generator.choice(LABELS)}": 0.98},
                "also_under": sample_judgements(),
                "children": sample_judgements(),
            }
            for label in LABELS
        }
    )
    concepts = list(drinks_taxonomy.values())
    for p in result.values():
        parent_ids = tuple(c.id for c in (p.candidates[0], *p.further_parents) if c.id)
        concepts.append(Concept(p.id, p.label, parent_ids))
        concepts += [replace(drinks_taxonomy[c.id], parents=(p.id,)) for c in p.children]
    assert any(p.children for p in result.values())
    assert not [problem for problem in Taxonomy(concepts).problems if problem.kind == "cycle"]


def test_confidently_wrong_model_changes_nothing(llm_server, build_llm_placer, placer):
    def respond(body):
        terms = read_section(body, "terms")
        lines = (json.dumps({"term": alias, "parents": {"c5": 0.99}}) for alias in terms)
        return Reply(200, build_completion("\n".join(lines)))

    llm_server.respond = respond
    placements = build_llm_placer().place(LABELS)
    for placement, expected in zip(placements, placer.place(LABELS), strict=True):
        assert (placement.status, placement.candidates[0]) == (
            expected.status,
            expected.candidates[0],
        )
        assert "no better than the ranker" in placement.note


def test_copies_share_one_question_and_invalid_terms_have_none(
    llm_server, build_llm_placer, drinks_taxonomy
):
    llm_server.respond = ScriptedModel(drinks_taxonomy, {"porter": "beer"})
    terms = [Term("porter", id="a"), Term(""), Term("porter", id="b", extra={"price": 3})]
    first, invalid, second = build_llm_placer().place(terms)
    assert list(read_section(llm_server.bodies[-1], "terms").values()) == ["porter"]
    assert (first.id, invalid.status, second.id, second.term) == ("a", "error", "b", terms[2])
    assert first.candidates == second.candidates


def test_audit_keeps_only_findings_that_model_confirms(
    llm_server, build_llm_placer, drinks_taxonomy
):
    moves = {"D15": "D33", "D25": "D41"}
    taxonomy = Taxonomy(
        replace(c, parents=(moves[c.id],)) if c.id in moves else c for c in drinks_taxonomy.values()
    )
    llm_server.respond = ScriptedModel(taxonomy, {"sencha": "green tea"})
    placer = build_llm_placer(taxonomy)
    assert {finding.id for finding in placer.without_llm().audit()} >= moves.keys()
    (finding,) = placer.audit()
    assert (finding.id, finding.kind, finding.candidates[0].id) == ("D15", "misplaced", "D14")
    assert finding.candidates[0].reason == "LLM: a kind of green tea"


@pytest.mark.parametrize(
    ("definition", "parent_id", "expected_kinds"),
    [("A steamed leaf.", "D33", ["duplicate"]), ("", "D33", []), ("", "D14", ["misplaced"])],
)
def test_audit_keeps_exact_copy_and_suggests_no_current_parent(
    drinks_taxonomy, definition, parent_id, expected_kinds
):
    copies = [Concept(id, "gyokuro", ("D33",), definition=definition) for id in "ab"]
    taxonomy = Taxonomy([*drinks_taxonomy.values(), *copies])
    parents = (Candidate.from_taxonomy(taxonomy, "D33", 0.001),)
    matches = (Candidate.from_taxonomy(taxonomy, "b", 1.0 if definition else 0.9),)
    finding = Finding("a", "gyokuro", "duplicate", 0.7, parents, (), matches)
    question = Question(Term("gyokuro"), {"D14": 0.5, "D33": 0.001}, concept_id="a")
    consultation = Consultation([Answer({parent_id: 0.45, "D13": 0.3})], 1, is_measured=True)
    findings = merge_findings(taxonomy, [finding], [question], consultation)
    assert [finding.kind for finding in findings] == expected_kinds


def test_evaluate_names_llm_and_hides_answers(llm_server, drinks_taxonomy, encoder):
    llm = taxograft.LlmSettings(llm_server.model, llm_server.url)
    old_release = drinks_taxonomy.without(["D14", "D38"])
    result = taxograft.evaluate(old_release, against=drinks_taxonomy, encoder=encoder, llm=llm)
    assert (result.scores.n, result.scores.h1, result.to_dict()["llm"]) == (4, 100, llm.model)
    assert f"4 of them with the LLM {llm.model}" in result.summary
    assert not any("sencha" in read_section(b, "outline").values() for b in llm_server.bodies)


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "```json\n{}\n```",
        "Here: [{}]",
        '{{"answers": [{}]}}',
        '{}\n{{"term": "n2", "parents": {{"c',
    ],
)
def test_parser_finds_record_in_any_wrapping(parse_answers, template):
    record = '{"term": "n1 a", "reason": "see\\nc1", "parents": {"n2 b": 0.5, "c1 drink": "0.75"}}'
    (answer,) = parse_answers(template.format(record)).values()
    assert answer.parents == {"D01": pytest.approx(0.6), 1: pytest.approx(0.4)}


def test_parser_skips_drafts_and_rewrites_reasons(parse_answers):
    draft = '<think>{"term": "n2", "parents": {"c1": 1}}</think>'
    answers = parse_answers(
        draft + '{"term": "n1", "reason": "a\\u001b\\nc1", "parents": {"top": 1}}'
    )
    assert [(i, a.parents, a.reason) for i, a in answers.items()] == [(0, {None: 1}, "a drink")]


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("a c1 drink, like n2 b", "a drink, like b"), ("是c1的一种", "是drink的一种")],
)
def test_reason_has_each_label_once(parse_answers, reason, expected):
    record = {"term": "n1甲", "reason": reason, "parents": {"c1饮料": 1}}
    assert parse_answers(json.dumps(record))[0].reason == expected


JSON_VALUES = st.recursive(
    st.none()
    | st.floats()
    | st.integers()
    | st.sampled_from(["c1", "n1", "n2", "top", "c99", "\ud800"]),
    lambda values: (
        st.lists(values, max_size=3)
        | st.dictionaries(
            st.sampled_from(["id", "p", "reason", "c1", "c2", "n2"]), values, max_size=3
        )
    ),
    max_leaves=8,
)
ANSWER_KEYS = ["parents", "reason", "same_as", "also_under", "children", "unrelated", "open"]


def test_parser_accepts_any_json_value(parse_answers, drinks_taxonomy):
    @given(st.dictionaries(st.sampled_from(ANSWER_KEYS), JSON_VALUES))
    def check_record(record):
        for answer in parse_answers(json.dumps({"term": "n1", **record})).values():
            assert answer.parents.keys() <= {1, *drinks_taxonomy}
            assert 0 <= sum(answer.parents.values()) <= 1.000001 and answer.reason.isprintable()

    check_record()


def test_zero_trust_gives_ranker_probabilities():
    ranking = {"a": 0.6, "b": 0.3, None: 0.05}
    assert combine_probabilities(ranking, {"b": 0.99}, 0) == pytest.approx(ranking)
