"""The files that a built taxonomy is saved as."""

import csv

import fastobo
import pytest
import rdflib
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import taxograft
from taxograft import Decision, Term
from taxograft.placement.building.builder import _clean_text
from taxograft.placement.building.entries import Entry, Origin

SUFFIXES = [".csv", ".tsv", ".xlsx", ".ttl", ".rdf", ".obo"]
ENTRIES = [
    Entry("dairy", id="TX:0000001", origin=Origin.PROPOSED, confidence=0.9),
    Entry("cheese", 'Pressed "curd".', ("fromage",), "TX:0000002", parents=("TX:0000001",)),
    Entry("=Brie {soft} ! ok", id="soft one", parents=("TX:0000002", "TX:0000001")),
    Entry("feta", id="http://example.org/x#feta", parents=("TX:0000002",), notes=["check"]),
]
TEXTS = st.text("ab é\"'\\|,;!{}<>&#=-:1", min_size=1, max_size=8).map(_clean_text)


def create_draft(entries):
    return taxograft.TaxonomyDraft(entries, "en", (), 0)


def list_concepts(taxonomy):
    return {
        (c.label, c.definition, c.synonyms, frozenset(taxonomy[id].label for id in c.parents))
        for c in taxonomy.values()
    }


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("count", [1, 4])
def test_file_loads_to_same_graph_and_accepts_new_term(suffix, count, tmp_path):
    draft, path = create_draft(ENTRIES[:count]), tmp_path / f"built{suffix}"
    draft.save(path)
    taxonomy = taxograft.load(path)
    assert (list_concepts(taxonomy), taxonomy.problems) == (list_concepts(draft.taxonomy), ())
    revised = taxograft.apply(path, [Decision("yogurt", parents=("dairy",))]).taxonomy
    assert revised.get_label_path(revised.named("yogurt")[0]) == ("dairy", "yogurt")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".ttl", ".obo"])
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(labels=st.lists(TEXTS.filter(lambda t: "a" in t), min_size=1, max_size=3), definition=TEXTS)
def test_any_text_is_read_back(suffix, tmp_path, labels, definition):
    entries = [
        Entry(label, definition, id=f"TX:{i}", parents=(f"TX:{i - 1}",) * bool(i))
        for i, label in enumerate(labels)
    ]
    (draft := create_draft(entries)).save(path := tmp_path / f"built{suffix}", overwrite=True)
    assert list_concepts(taxograft.load(path)) == list_concepts(draft.taxonomy)


def test_other_parsers_find_ids_and_mark_of_proposed_term(tmp_path):
    draft = create_draft(ENTRIES)
    draft.save(tmp_path / "built.ttl", base_iri="https://example.org/food/")
    graph = rdflib.Graph().parse(tmp_path / "built.ttl")
    assert {str(s): str(o) for s, o in graph.subject_objects(rdflib.SKOS.editorialNote)} == {
        "https://example.org/food/TX:0000001": "proposed by the LLM",
        "http://example.org/x#feta": "check",
    }
    draft.save(tmp_path / "built.obo")
    frames = fastobo.load(str(tmp_path / "built.obo"))
    assert [str(f.id) for f in frames if "subset: llm_proposed" in str(f)] == ["TX:0000001"]


def test_table_keeps_other_columns_without_reading_them_as_structure(tmp_path):
    extra = {"price": 4, "confidence": "high", "parent": "snack", "obsolete": "yes"}
    terms = [Term("cheese", extra=extra), Term("Cheeses", extra={"price": 5})]
    (draft := taxograft.build(terms)).save(path := tmp_path / "built.csv")
    assert list_concepts(taxograft.load(path)) == list_concepts(draft.taxonomy)
    snack, cheese = csv.DictReader(path.read_text("utf-8").splitlines())
    assert (snack["origin"], cheese["parents"]) == ("stated as a parent", snack["id"])
    assert [cheese[f"input {name}"] for name in extra] == ["4|5", "high", "snack", "yes"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("old.csv", {}, "this file exists"),
        ("new.json", {}, "must end in one of"),
        ("new.ttl", {"base_iri": "my thesaurus"}, "base IRI must be like"),
        ("new.csv", {"base_iri": "https://example.org/"}, "only to SKOS"),
    ],
)
def test_invalid_destination_is_refused(name, options, message, write_file, tmp_path):
    old_path = write_file("old.csv", "id,label,parents\n1,tea,\n")
    with pytest.raises(taxograft.InputError, match=message):
        create_draft(ENTRIES).save(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [old_path]
    assert "tea" in old_path.read_text()
