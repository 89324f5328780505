"""KGCL exports, parsed by kgcl-schema."""

import pytest
from kgcl_schema.grammar.parser import parse

from taxograft import Decision, apply
from tests.support.samples import SAMPLES

LANGUAGE_TAGGED_OWL = SAMPLES["rdfxml.owl"].replace("<rdfs:label>", '<rdfs:label xml:lang="en-GB">')


def compute_annotations(content):
    """Apply the commands, and return the resulting (id, predicate, text, language) tuples."""
    annotations = set()
    for change in parse(content.decode()):
        node_id, change_type = getattr(change, "about_node", None), type(change).__name__
        if change_type == "NodeCreation":
            annotations.add((node_id, "rdfs:label", change.name, change.language))
        elif change_type == "NewSynonym":
            annotations.add(
                (node_id, "oboInOwl:hasExactSynonym", change.new_value, change.language)
            )
        elif change_type == "NewTextDefinition":
            annotations.add((node_id, "IAO:0000115", change.new_value, None))
        elif change_type == "NodeAnnotationChange":
            predicate = change.annotation_property
            annotations.remove((node_id, predicate, change.old_value, change.old_language))
            annotations.add((node_id, predicate, change.new_value, change.new_language))
    return annotations


@pytest.mark.parametrize(
    ("taxonomy_text", "language"), [(SAMPLES["d.obo"], None), (LANGUAGE_TAGGED_OWL, "en-GB")]
)
@pytest.mark.parametrize(
    "text", ["green tea", "builder's tea", "'from' a to 'b'", "12\" builder's \\ mug", "two\nlines"]
)
def test_text_and_language_tag_round_trip(write_file, taxonomy_text, language, text):
    decision = Decision(text, "tea", synonyms=f"a {text}", definition=f"The {text}")
    content = apply(write_file("t", taxonomy_text), [decision]).export("kgcl")
    text = text.replace("\n", " ")
    assert compute_annotations(content) == {
        ("D:0000005", "rdfs:label", text, language),
        ("D:0000005", "oboInOwl:hasExactSynonym", f"a {text}", language),
        ("D:0000005", "IAO:0000115", f"The {text}", None),
    }


def test_unquotable_apostrophe_becomes_typographic(write_file, caplog):
    decisions = [Decision("builder's", "tea"), Decision("chai", "tea", definition="Spiced tea.")]
    content = apply(write_file("t.owl", LANGUAGE_TAGGED_OWL), decisions).export("kgcl")
    labels = {text for _, p, text, _ in compute_annotations(content) if p == "rdfs:label"}
    assert labels == {"builder’s", "chai"} and b"change annotation" not in content
    assert "apostrophe in row 1, so" in caplog.text


@pytest.mark.parametrize(
    ("xref", "expected_predicate"),
    [("xref: BFO:0000050", "BFO:0000050"), ("", "<http://purl.obolibrary.org/obo/d#part_of>")],
)
def test_obo_relation_resolves_to_curie_or_iri(write_file, xref, expected_predicate):
    path = write_file("t.obo", SAMPLES["d.obo"].replace("is_a:", "relationship: part_of") + xref)
    content = apply(path, [Decision("leaf", "tea")], relation="part_of").export("kgcl").decode()
    assert content.endswith(f"create edge D:0000005 {expected_predicate} D:0000004\n")
