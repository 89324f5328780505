"""Every format meets the same contract: read, insert, and read again."""

import gzip
import json
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft import Decision, DecisionError, apply, load
from taxograft.editing import writer
from tests.support.samples import (
    CODE_SAMPLES,
    EXPECTED_EDGES,
    LABEL_ONLY_SAMPLES,
    PATH_SAMPLES,
    SAMPLES,
    get_label_edges,
)

SPECIAL_CHARACTER_LABELS = [
    '12" (cold) [iced] {x=1} <b> & \\ !',
    "it's: #1, 'é'; 日本",
    "two\nlines",
    "=1+1",
    "no",
    "04.10",
]
TEXT_SAMPLES = [name for name in SAMPLES if not name.endswith(".xlsx")]

parametrize_all_formats = pytest.mark.parametrize("name", SAMPLES)


def is_subsequence(original, edited):
    """Return whether `edited` differs from `original` only by inserted bytes."""
    remaining_bytes = iter(edited)
    return all(byte in remaining_bytes for byte in original)


def apply_and_reload(path, *decisions):
    """Apply `decisions` to `path`, check that they are idempotent, and load the result."""
    content = apply(path, decisions).content
    path.unlink()  # Faster than `Revision.save`, which calls fsync.
    path.write_bytes(content)
    assert apply(path, decisions).content == content
    if path.suffix in (".json", ".yaml", ".yml"):
        assert (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    return load(path)


@parametrize_all_formats
def test_file_loads_and_is_unchanged_without_accepted_decisions(write_file, name):
    path = write_file(name, SAMPLES[name])
    assert get_label_edges(load(path)) == EXPECTED_EDGES and len(load(path)) == 4
    revision = apply(path, [Decision("mocha", "coffee", "reject"), Decision("ale", "beer", "")])
    assert (revision.content, revision.diff) == (path.read_bytes(), "")


@pytest.mark.parametrize("name", TEXT_SAMPLES)
def test_format_is_detected_regardless_of_extension_and_gzip(write_file, name):
    path = write_file("taxonomy.txt.gz", gzip.compress(SAMPLES[name].encode()))
    taxonomy = apply_and_reload(path, Decision("mocha", "coffee"))
    assert get_label_edges(taxonomy) == EXPECTED_EDGES | {("mocha", "coffee")}
    assert b"mocha" in gzip.decompress(path.read_bytes())


@parametrize_all_formats
def test_terms_are_added_at_any_depth_and_under_new_terms(write_file, name):
    new_edges = {
        ("sencha", "green tea"),
        ("green tea", "tea"),
        ("oolong", "tea"),
        ("flat", "latte"),
    }
    decisions = [Decision(label, parent) for label, parent in sorted(new_edges, reverse=True)]
    taxonomy = apply_and_reload(write_file(name, SAMPLES[name]), *decisions, Decision("food"))
    assert get_label_edges(taxonomy) == EXPECTED_EDGES | new_edges and len(taxonomy.roots) == 2


@pytest.mark.parametrize("name", TEXT_SAMPLES)
@pytest.mark.parametrize(("line_ending", "encoding"), [("\r\n", "utf-8-sig"), ("\n", "utf-16")])
def test_addition_only_inserts_bytes_in_original_encoding(write_file, name, line_ending, encoding):
    original = SAMPLES[name].replace("\n", line_ending).encode(encoding)
    edited = apply(
        write_file(name, original), [Decision("café", "coffee", definition="Black.")]
    ).content
    assert is_subsequence(original, edited) and "café" in edited.decode(encoding)
    assert edited.decode(encoding).count("\n") == edited.decode(encoding).count(line_ending)


@parametrize_all_formats
def test_special_character_labels_round_trip(write_file, name):
    taxonomy = apply_and_reload(
        write_file(name, SAMPLES[name]),
        *(Decision(label, "tea") for label in SPECIAL_CHARACTER_LABELS),
    )
    assert get_label_edges(taxonomy) == EXPECTED_EDGES | {
        (" ".join(label.split()), "tea") for label in SPECIAL_CHARACTER_LABELS
    }


@parametrize_all_formats
def test_synonym_is_added_if_format_supports_synonyms(write_file, name):
    path, decision = write_file(name, SAMPLES[name]), Decision('"cha"', "tea", "synonym")
    if name in LABEL_ONLY_SAMPLES:
        with pytest.raises(DecisionError, match=r"row 1.*cannot store synonyms"):
            apply_and_reload(path, decision)
    else:
        apply_and_reload(path, decision)
        taxonomy = apply_and_reload(path, Decision("chai", "tea", "synonym"))
        assert [c.synonyms for c in taxonomy.values() if c.synonyms] == [('"cha"', "chai")]


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - CODE_SAMPLES))
def test_concepts_can_have_multiple_parents(write_file, name):
    path = write_file(name, SAMPLES[name])
    [latte_id] = load(path).named("latte")
    taxonomy = apply_and_reload(
        path, Decision("latte", "tea", id=latte_id), Decision("mix", ("coffee", "tea"))
    )
    assert get_label_edges(taxonomy) == EXPECTED_EDGES | {
        ("latte", "tea"),
        ("mix", "coffee"),
        ("mix", "tea"),
    }
    assert len(taxonomy) == (7 if name in PATH_SAMPLES else 5)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - CODE_SAMPLES))
@pytest.mark.parametrize(
    ("decisions", "expected_edges"),
    [
        (
            [Decision("hot", "drink", id="new:1"), Decision("coffee", "new:1", "move")],
            {("hot", "drink"), ("coffee", "hot"), ("latte", "coffee"), ("tea", "drink")},
        ),
        (
            [Decision("latte", "tea", "move")],
            EXPECTED_EDGES ^ {("latte", "coffee"), ("latte", "tea")},
        ),
        ([Decision("coffee", (), "move")], EXPECTED_EDGES - {("coffee", "drink")}),
        ([Decision("all"), Decision("drink", "all", "move")], EXPECTED_EDGES | {("drink", "all")}),
    ],
    ids=["under new concept", "to other branch", "to root", "from root"],
)
def test_move_changes_only_target_edge(write_file, name, decisions, expected_edges):
    taxonomy = apply_and_reload(write_file(name, SAMPLES[name]), *decisions)
    assert get_label_edges(taxonomy) == expected_edges


random_labels = st.text("abcXY019 é日,;:\"'\\!{}[]<&=+@#|\n", min_size=1, max_size=8).map(
    "w{}w".format
)


@parametrize_all_formats
@settings(max_examples=4)
@given(st.lists(st.tuples(random_labels, st.integers(0, 99)), min_size=1, max_size=5))
def test_random_terms_round_trip(name, term_samples):
    labels, decisions, expected_edges = ["drink", "coffee", "latte", "tea"], [], set(EXPECTED_EDGES)
    for term_index, (label, parent_choice) in enumerate(term_samples):
        # Where labels are ids, a | would be parsed as a separator of parent ids.
        label = f"{term_index}{label}".replace("|", "" if name == "links.csv" else "|")
        parent_index = parent_choice % len(labels)
        parent = labels[parent_index] if parent_index < 4 else f"new:{parent_index}"
        decisions.append(Decision(label, parent, id=f"new:{len(labels)}"))
        labels.append(" ".join(label.split()))
        expected_edges.add((labels[-1], labels[parent_index]))
    with tempfile.TemporaryDirectory() as directory:
        path, content = Path(directory, name), SAMPLES[name]
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        assert get_label_edges(apply_and_reload(path, *decisions)) == expected_edges


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - CODE_SAMPLES))
@pytest.mark.parametrize(
    ("moves", "max_reread_count"),
    [
        ({"a": "tea", "b": "tea", "c": "tea", "latte": "tea"}, 1),
        ({"a": "drink", "latte": "drink", "d": "latte", "c": "drink"}, 2),
        ({"a": "", "d": "coffee", "latte": "b", "c": "b"}, 1),
        ({"d": "coffee", "a": "tea", "b": "a"}, 3),
    ],
    ids=["all children", "under moved concept", "in and out", "emptied and refilled"],
)
def test_independent_moves_are_batched(write_file, monkeypatch, name, moves, max_reread_count):
    path, parents = write_file(name, SAMPLES[name]), dict.fromkeys("abc", "coffee") | {"d": "tea"}
    apply_and_reload(path, *(Decision(*edge) for edge in parents.items()))
    rereads, read_document = [], writer.reread_document
    monkeypatch.setattr(
        writer, "reread_document", lambda *args: rereads.append(1) or read_document(*args)
    )
    expected_edges = {edge for edge in (dict(EXPECTED_EDGES) | parents | moves).items() if edge[1]}
    taxonomy = apply_and_reload(path, *(Decision(*move, "move") for move in moves.items()))
    assert get_label_edges(taxonomy) == expected_edges
    assert len(rereads) <= max_reread_count
