"""Parsing of OBO files."""

import re

import obonet
import pytest
from hypothesis import given

from taxograft import Concept, InputError, load
from tests.support.samples import read_sample
from tests.support.strategies import concept_lists

KNOTS_OBO = r"""format-version: 1.4

[Term]
id: K:1
name: knot ! the root
alt_id: K:0

[Term]
id: K:2
name: Stop\!Now {fast} hitch(?!x) {source="a ! b"} ! comment
def: "A \"quick\" hitch! Tied \
twice." [ref:1]
synonym: "halt" EXACT []
is_a: K:0{is_inferred="true"}! knot
is_a: K:3 {gci_filler="K:9", gci_relation="part_of"}

[Term]
id: K:3 ! named in a comment
intersection_of: K:2 ! genus
intersection_of: part_of K:1

[Term]
id: K:4
name: old knot
is_obsolete: true

[Typedef]
id: part_of
is_a: K:1
"""


@pytest.mark.parametrize("name", ["knots.obo", "knots.txt"])
def test_load_parses_comments_escapes_qualifiers_and_logical_definitions(write_file, name):
    taxonomy = load(write_file(name, KNOTS_OBO))
    assert list(taxonomy.values()) == [
        Concept("K:1", "knot"),
        Concept(
            "K:2", "Stop!Now {fast} hitch(?!x)", ("K:1",), ("halt",), 'A "quick" hitch! Tied twice.'
        ),
        Concept("K:3", "named in a comment", ("K:2",)),
    ]
    assert list(taxonomy.retired) == ["K:4"] and not taxonomy.problems


@given(concept_lists())
def test_escaped_text_round_trips(concepts):
    def escape_text(text):
        return re.sub(r'([\\"!{])', r"\\\1", text)

    lines = []
    for concept in concepts:
        lines += ["[Term]", f"id: {concept.id}", f"name: {escape_text(concept.label)} ! note"]
        lines += [f'def: "{escape_text(concept.definition)}" []']
        lines += [f"is_a: {parent} ! up" for parent in concept.parents]
        lines += [f'synonym: "{escape_text(synonym)}" EXACT []' for synonym in concept.synonyms]
    assert list(read_sample("t.obo", "\n".join(lines)).values()) == concepts


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("id: K:1\n", "", "line 3: each .Term. needs exactly one id"),
        ("[Term]\nid: K:2", "id: K:2", "line 3: each .Term. needs exactly one id"),
        ("name: old", "<<<<<<< HEAD\nname: old", "line 24: this is a merge conflict"),
    ],
)
def test_malformed_obo_is_rejected_with_line_number(write_file, original, replacement, message):
    with pytest.raises(InputError, match=message):
        load(write_file("knots.obo", KNOTS_OBO.replace(original, replacement)))


def test_edges_match_obonet(shared_directory):
    path = shared_directory / "files" / "so.obo"
    obonet_edges = obonet.read_obo(path).edges(keys=True)
    expected = {(child, parent) for child, parent, relation in obonet_edges if relation == "is_a"}
    edges = {(concept.id, parent) for concept in load(path).values() for parent in concept.parents}
    assert edges == expected
