"""Searching for concepts by id."""

import pytest

from taxograft import Concept
from taxograft.taxonomy.search import ConceptSearchIndex

CURIE, IRI, PATH = "EX:0000499", "http://purl.obolibrary.org/obo/AB_0004991", "tool > cut/saw"
CONCEPTS = [
    Concept(CURIE, "rasp"),
    Concept(IRI, "file"),
    Concept("http://example.org/tools#Awl", "pricker"),
    Concept(PATH, "cutter"),
    Concept("7", "499"),
]


@pytest.mark.parametrize(
    ("query", "expected_ids"),
    [
        ("ex_0000499", [CURIE]),
        ("http://purl.obolibrary.org/obo/EX_0000499", [CURIE]),
        (" 0000499 ", [CURIE]),
        ("AB:0004991", [IRI]),
        (IRI, [IRI]),
        ("EX:00004", [CURIE]),
        ("499", ["7", CURIE, IRI]),
        ("awl", ["http://example.org/tools#Awl"]),
        (PATH, [PATH]),
        ("saw", []),
        ("http", []),
    ],
)
def test_id_matches_in_any_notation(query, expected_ids):
    assert ConceptSearchIndex(CONCEPTS).search_ids(query) == expected_ids
