"""Files whose layout must be inferred from their values are read, and written in that layout."""

import pytest

from taxograft import Decision, apply, load
from tests.support.layouts import IMMOVABLE_LAYOUTS, LAYOUTS
from tests.support.samples import EXPECTED_EDGES, get_label_edges


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_read_and_extended(write_file, name):
    path = write_file(name, LAYOUTS[name])
    taxonomy = load(path)
    assert get_label_edges(taxonomy) == EXPECTED_EDGES
    assert len(taxonomy) == (5 if name == "chapters.tsv" else 4)  # It has an empty chapter.
    label = 'Earl\'s "grey", *hot* & <milky> mix'
    revision = apply(path, [Decision(label, "tea"), Decision("juice", "drink")])
    assert get_label_edges(revision.taxonomy) == EXPECTED_EDGES | {
        (label, "tea"),
        ("juice", "drink"),
    }


@pytest.mark.parametrize("name", sorted(LAYOUTS.keys() - IMMOVABLE_LAYOUTS))
def test_concept_is_moved(write_file, name):
    revision = apply(write_file(name, LAYOUTS[name]), [Decision("latte", "tea", "move")])
    moved_edges = {("latte", "coffee"), ("latte", "tea")}
    assert get_label_edges(revision.taxonomy) == EXPECTED_EDGES ^ moved_edges
