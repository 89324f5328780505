"""`build`: the links that it finds, and what it does with the rows of a list."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import taxograft
from taxograft import Term
from taxograft.placement.building import builder
from taxograft.placement.building.entries import Entry, build_taxonomy
from taxograft.placement.building.links import link_entries
from taxograft.placement.building.names import compute_name_key

GROCERIES = {
    "cheese": ["Brie", "Cheddar", "Gouda", "goat cheese"],
    "wine": ["Merlot", "Chardonnay"],
    "bread": ["baguette", "rye bread"],
    "fruit": ["banana", "mango"],
}
GROCERY_LABELS = [label for parent, labels in GROCERIES.items() for label in (parent, *labels)]


def get_parent_labels(draft):
    taxonomy = draft.taxonomy
    return {c.label: [taxonomy[id].label for id in c.parents] for c in taxonomy.values()}


def test_everyday_list_is_linked_from_names_alone():
    draft = taxograft.build([*GROCERY_LABELS, "democracy", "screwdriver"])
    expected = {label: [parent] for parent, labels in GROCERIES.items() for label in labels}
    expected |= {label: [] for label in (*GROCERIES, "democracy", "screwdriver")}
    assert get_parent_labels(draft) == expected


@pytest.mark.parametrize(
    "labels",
    [
        ["hammer", "democracy", "banana", "Jupiter", "violin", "sadness", "tax"],
        ["apple", "banana", "pear", "cherry", "mango"],
        ["cheese"],
    ],
)
def test_terms_without_broader_term_stay_at_top_level(labels):
    assert get_parent_labels(taxograft.build(labels)) == {label: [] for label in labels}


def test_definition_links_unknown_word_unless_names_only():
    terms = [*GROCERY_LABELS, Term("Zorvane", "A dry white wine from the hills.")]
    assert get_parent_labels(taxograft.build(terms))["Zorvane"] == ["wine"]
    draft = taxograft.build(terms, names_only=True)
    assert draft.confidences == taxograft.build([*GROCERY_LABELS, "Zorvane"]).confidences
    assert draft.taxonomy[draft.taxonomy.named("Zorvane")[0]].definition == terms[-1].definition


def test_row_order_and_ids_do_not_change_result():
    def build_links(seed):
        labels = random.Random(seed).sample(GROCERY_LABELS, len(GROCERY_LABELS))
        draft = taxograft.build([Term(label, id=f"x{i}") for i, label in enumerate(labels)])
        confidences = [draft.confidences[id] for id in draft.taxonomy]
        return list(get_parent_labels(draft).items()), confidences

    assert build_links(1) == build_links(2)


def test_head_word_comes_first_in_french():
    labels = [
        "fromage",
        "fromage de chèvre",
        "chèvre",
        "vin",
        "vin rouge",
        "pain",
        "pain de seigle",
    ]
    parents = get_parent_labels(taxograft.build([*labels, "seigle"], language="fr"))
    assert parents["fromage de chèvre"] == ["fromage"]
    assert (parents["vin rouge"], parents["pain de seigle"]) == (["vin"], ["pain"])


@pytest.mark.parametrize(("root", "concept_count"), [("Shop", 15), ("Fruits", 14)])
def test_root_is_added_or_taken_from_list(root, concept_count):
    draft = taxograft.build(GROCERY_LABELS, root=root)
    [root_id] = draft.taxonomy.roots
    assert root.lower().startswith(draft.taxonomy[root_id].label.lower())
    assert len(draft.taxonomy) == concept_count
    assert get_parent_labels(draft)["goat cheese"] == ["cheese"]


def test_variants_merge_and_keep_their_details():
    draft = taxograft.build(
        [
            Term("Berries", extra={"buyer": "north"}),
            Term("berry", "A small fruit.", id="B1", extra={"buyer": "south"}),
            Term("BERRIES", synonyms=["soft fruit"]),
        ]
    )
    assert list(draft.taxonomy.values()) == [
        taxograft.Concept("B1", "Berries", (), ("berry", "soft fruit"), "A small fruit.")
    ]


@pytest.mark.parametrize(
    "terms",
    [
        [Term("bank", "A financial institution."), Term("bank", "The side of a river.")],
        [Term("cheese", id="1"), Term("Cheeses", id="2")],
        [Term("mW"), Term("MW")],
    ],
)
def test_namesakes_stay_apart_with_note(terms):
    draft = taxograft.build(terms)
    assert len(draft.taxonomy.roots) == 2
    assert [note[:18] for note in draft.notes.values()] == ["may be the same as"] * 2


@pytest.mark.parametrize(
    ("singular", "plural"),
    [
        *[("berry", "Berries"), ("cookie", "cookies"), ("box", "boxes"), ("tomato", "tomatoes")],
        *[("shoe", "shoes"), ("toy", "toys"), ("peach", "peaches"), ("red wine", "Red Wines")],
        *[("bus", "buses"), ("dress", "dresses"), ("knife", "knives"), ("fabric", "fabrics")],
    ],
)
def test_plural_has_key_of_singular(singular, plural):
    assert compute_name_key(singular, "en") == compute_name_key(plural, "en")
    assert compute_name_key(singular, "de") != compute_name_key(plural, "de")


@pytest.mark.parametrize(
    "labels",
    [
        *[("glass", "glasses"), ("mechanic", "mechanics"), ("CM", "CMS"), ("new", "news")],
        *[("aid", "AIDS"), ("ash", "Ashe"), ("julie", "July"), ("physic", "physics")],
    ],
)
def test_other_words_have_different_keys(labels):
    assert len({compute_name_key(label, "en") for label in labels}) == 2


def test_generated_ids_avoid_given_ids_and_replace_repeated_one():
    terms = [Term("tax"), Term("violin", id="TX:0000001"), Term("Jupiter", id="TX:0000001")]
    draft = taxograft.build(terms)
    assert {c.label: c.id for c in draft.taxonomy.values()} == {
        "tax": "TX:0000002",
        "violin": "TX:0000001",
        "Jupiter": "TX:0000003",
    }
    assert "also that of 'violin'" in draft.notes["TX:0000003"]


def test_stated_links_are_kept_and_separate_homonyms():
    paths = [("Forks", "Bicycles > Parts"), ("Forks", "Cutlery"), ("goat cheese", "Cutlery")]
    terms = [Term(label, extra={"path": path}) for label, path in paths]
    draft = taxograft.build([*terms, "cheese", "blue cheese"])
    taxonomy = draft.taxonomy
    assert {taxonomy.get_label_path(id)[-3:] for id in taxonomy.named("Forks")} == {
        ("Bicycles", "Parts", "Forks"),
        (*taxonomy.get_label_path(taxonomy.named("Cutlery")[0])[-2:], "Forks"),
    }
    parents = get_parent_labels(draft)
    assert (parents["goat cheese"], parents["blue cheese"]) == (["Cutlery"], ["cheese"])
    assert taxonomy.named("goat cheese")[0] not in draft.confidences


def test_invalid_terms_are_left_out():
    draft = taxograft.build(["cheese", "", "???", "x" * 2000, "\x00"])
    assert [concept.label for concept in draft.taxonomy.values()] == ["cheese"]
    assert [term.error[:6] for term in draft.invalid_terms] == [f"term {n}" for n in (2, 3, 4, 5)]


@pytest.mark.parametrize(
    ("terms", "settings", "message"),
    [
        ([], {}, "no valid term"),
        ([" "], {}, "the label is empty"),
        (["a"], {"root": " "}, "root is invalid"),
        (["a"], {"language": "French!"}, "must be a tag"),
        ([Term("tea", extra={"parent": "drink"})], {"root": "tea"}, "cannot be the root"),
        (list("abcdef"), {}, "at most 5 terms"),
    ],
)
def test_invalid_input_is_refused(terms, settings, message, monkeypatch):
    monkeypatch.setattr(builder, "MAX_TERMS", 5)
    with pytest.raises(taxograft.TaxograftError, match=message):
        taxograft.build(terms, **settings)


@given(st.randoms(use_true_random=False), st.integers(1, 8))
def test_links_keep_stated_parents_and_close_no_cycle(rng, count):
    ids = list("abcdefgh"[:count])
    stated = {id: tuple(p for p in ids[:i] if rng.random() < 0.25) for i, id in enumerate(ids)}
    rankings = {id: {p: rng.random() for p in (None, *ids) if p != id} for id in ids}
    root_id = rng.choice([None, "a"])
    entries = link_entries([Entry(id, id=id, parents=stated[id]) for id in ids], rankings, root_id)
    taxonomy = build_taxonomy(entries)
    assert (sorted(taxonomy), taxonomy.problems) == (ids, ())
    assert all(taxonomy[id].parents == stated[id] for id in ids if stated[id])
    assert root_id is None or taxonomy.roots == (root_id,)
