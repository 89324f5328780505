"""Data frames, series and dictionaries as taxonomies, terms and decisions."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import (
    Concept,
    Decision,
    InputError,
    TaxograftError,
    Taxonomy,
    Term,
    apply,
    load,
    to_frame,
)
from tests.support.strategies import label_texts

ROWS = [
    {"id": 1, "label": "drink", "parent": None, "synonyms": ["beverage"], "price": None},
    {"id": 2, "label": "=tea", "parent": 1, "synonyms": [], "price": 2.5},
    {"id": 3, "label": "chai, hot", "parent": 2, "synonyms": ["a", "b"], "price": 3.0},
]
CONCEPTS = [
    Concept("1", "drink", (), ("beverage",)),
    Concept("2", "=tea", ("1",)),
    Concept("3", "chai, hot", ("2",), ("a", "b")),
]
CONVERTERS = {
    "dictionaries": list,
    "iterator": iter,
    "pandas": pd.DataFrame,
    "nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "indexed": lambda rows: pd.DataFrame(rows).set_index("id"),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
}
parametrize_containers = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


@parametrize_containers
def test_load_reads_python_data(convert):
    taxonomy = load(convert(ROWS))
    assert list(taxonomy.values()) == CONCEPTS and not taxonomy.problems


@pytest.mark.parametrize(
    "data",
    [
        pd.Series(["drink", "drink > tea, green"]),
        pl.Series(["drink", "drink > tea, green"]),
        pd.Series([None, "drink"], pd.Index(["drink", "tea, green"], name="label"), name="parent"),
        pd.DataFrame({"Level 1": ["drink", "drink"], "Level 2": [np.nan, "tea, green"]}),
        pd.DataFrame({"path": [["drink"], np.array(["drink", "tea, green"])]}),
        [{"name": "drink", "children": [{"name": "tea, green"}]}],
    ],
)
def test_load_reads_other_layouts(data):
    taxonomy = load(data)
    assert sorted(map(taxonomy.get_label_path, taxonomy)) == [("drink",), ("drink", "tea, green")]


def test_load_reads_frame_without_header(drinks_path, drinks_taxonomy):
    frame = pd.read_csv(drinks_path, header=None, skiprows=1, usecols=[0, 1, 2])
    assert load(frame).list_edges() == drinks_taxonomy.list_edges()
    assert (
        apply(frame, [Decision("mocha", "D06")]).to_frame()[1].isin(["drink", "mocha"]).sum() == 2
    )


@parametrize_containers
def test_place_and_stream_read_python_data(placer, convert):
    rows = [
        {"id": 7, "label": "rum", "synonyms": ["ron"], "definition": None, "parent": "spirit"},
        {"id": None, "label": None, "synonyms": None, "definition": "x", "parent": None},
    ]
    rum, unlabelled = placements = placer.place(convert(rows), nest=False)
    assert rum.term == Term("rum", "", ("ron",), "7", {"parent": "spirit"})
    assert (unlabelled.error, unlabelled.term.extra) == (
        "line 2: the label is empty",
        {"parent": None},
    )
    assert list(placer.stream(convert(rows))) == placements


@pytest.mark.parametrize("series_type", [pd.Series, pl.Series])
def test_place_reads_series(placer, series_type):
    assert placer.place(series_type(["rum", None]))[0] == placer.place(["rum", None])[0]


def test_place_accepts_mixed_items(placer):
    circular = {"label": "ale"}
    circular["self"] = circular
    terms = [{"name": "rum", "n": np.int64(3)}, "gin", Term("mead"), circular]
    placements = placer.place(terms)
    assert [p.label for p in placements] == ["rum", "gin", "mead", ""]
    assert type(placements[0].term.extra["n"]) is int and "32 levels" in placements[3].error


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["x", "y", "z"], name="sku"),
        pd.Index([5, 5, 3]),
        pd.Index([1.5, np.nan, None]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 2)], names=["shop", None]),
        pd.CategoricalIndex(["b", "a", "b"]),
        pd.DatetimeIndex(["2024-03-01", "2024-01-01", "2024-02-01"], tz="UTC"),
    ],
)
def test_to_frame_keeps_index(placer, index):
    frame = pd.DataFrame({"label": ["dark rum", None, "rum"], "stock": [3, 4, 5]}, index=index)
    for placements in placer.place(frame), list(placer.stream(frame)), placer.place(frame["label"]):
        pd.testing.assert_index_equal(to_frame(placements).index, index)
        selection = to_frame(p for p in pickle.loads(pickle.dumps(placements))[::-1] if not p.error)
        pd.testing.assert_index_equal(selection.index, index.take([2, 0]))
        assert list(selection["label"]) == ["rum", "dark rum"]


def test_to_frame_has_typed_sheet_columns(placer):
    frame = pd.DataFrame({"label": ["rum", ""], "tags": [["a"], []], "status": [1, 2]})
    result = to_frame(placements := placer.place(frame, top=2))
    assert list(result["confidence"].isna()) == [False, True]
    assert result["confidence"].dtype == float and result["status (input)"].dtype == int
    assert result.loc[0, "rank 2 label"] == placements[0].candidates[1].label
    assert list(result["tags"]) == [["a"], []]
    assert list(to_frame([]).columns[:3]) == ["id", "label", "status"]


def test_to_frame_joins_several_inputs(placer):
    first, second = (placer.place(pd.Series(["rum", "gin"], list(keys))) for keys in ("ab", "cd"))
    assert list(to_frame([second[1], *first]).index) == ["d", "a", "b"]
    assert list(to_frame([*first, *placer.place("ale")]).index) == [0, 1, 2]


def test_id_index_is_not_repeated_as_column(placer, drinks_path):
    frame = pd.DataFrame({"label": ["rum"]}, index=pd.Index(["D90"], name="id"))
    result = to_frame(placer.place(frame))
    assert list(result.reset_index()["id"]) == ["D90"]
    assert apply(drinks_path, result.assign(action="add")).ids == ("D90",)


def test_polars_input_gives_polars_frame(placer, drinks_path):
    frame = pl.DataFrame({"label": ["pear juice", None], "price": [2.0, 2.5]})
    result = to_frame(placements := placer.place(frame))
    assert result["price"].to_list() == [2.0, 2.5] and result["confidence"].dtype == pl.Float64
    assert isinstance(to_frame(placements, "pandas"), pd.DataFrame)
    accepted = result.filter(pl.col("status") != "error").with_columns(action=pl.lit("add"))
    revision = apply(drinks_path, accepted)
    assert revision.taxonomy[revision.ids[0]].parents == (placements[0].candidates[0].id,)


def test_frame_of_results_is_read_as_terms_and_decisions(placer, drinks_path):
    placements = placer.place([Term("pear juice", id="D90", extra={"sku": "a"})])
    for frame in to_frame(placements), pd.DataFrame([p.to_dict() for p in placements]):
        assert placer.place(frame)[0].term == placements[0].term
        assert apply(drinks_path, frame).ids == (None,)
        taxonomy = apply(drinks_path, frame.assign(action="add")).taxonomy
        assert taxonomy["D90"].parents == (placements[0].candidates[0].id,)


def test_to_frame_converts_taxonomy_and_findings(placer, drinks_taxonomy):
    for library in ("pandas", "polars"):
        assert dict(load(to_frame(drinks_taxonomy, library))) == dict(drinks_taxonomy)
    findings = placer.adopting(Taxonomy([*drinks_taxonomy.values(), Concept("X", "gin")])).audit()
    assert "X" in list(to_frame(findings)["id"])


def test_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(TaxograftError, match="pip install pandas"):
        to_frame([])


@parametrize_containers
def test_apply_reads_decisions_from_python_data(convert):
    decisions = [
        {"id": 9, "label": "mate", "parents": 1, "synonyms": ["yerba"], "action": "add"},
        {"id": None, "label": "soup", "parents": None, "synonyms": None, "action": "add"},
        {"id": None, "label": "stew", "parents": 1, "synonyms": None, "action": None},
    ]
    revision = apply(ROWS, convert(decisions))
    assert revision.ids == ("9", "4", None)
    assert revision.taxonomy["9"] == Concept("9", "mate", ("1",), ("yerba",))
    assert revision.taxonomy["4"].parents == ()


@parametrize_containers
def test_loaded_data_is_revised_and_returned(convert, tmp_path):
    revision = apply(load(convert(ROWS)), [Decision("-mate", "=tea", synonyms=("yerba", "x"))])
    new_row = {"id": 4, "label": "-mate", "parent": 2, "synonyms": ["yerba", "x"], "price": None}
    assert revision.to_records() == [*ROWS, new_row]
    expected = convert([*ROWS, new_row])
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(revision.to_frame(), expected, check_dtype=False)
    elif isinstance(expected, pl.DataFrame):
        assert revision.to_frame().equals(expected)
    for _ in range(2):
        revision.save(tmp_path / "new.csv")
    assert dict(load(tmp_path / "new.csv")) == dict(revision.taxonomy)
    assert apply(revision.taxonomy, [{"label": "cocido", "parent": "-mate"}]).ids == ("5",)


def test_revised_frame_keeps_column_types():
    frame = pd.DataFrame(ROWS).astype({"parent": "Int64", "label": "category"})
    frame["seen"] = pd.Timestamp("2024-02-29")
    revised = apply(frame, [Decision("mate", "1")]).to_frame()
    assert list(revised["label"]) == [*frame["label"], "mate"]
    assert revised.drop(columns="label").dtypes.equals(frame.drop(columns="label").dtypes)


def test_apply_uses_reading_options_of_load():
    rows = [{"a": "x", "b": None, "c": "y"}, {"a": "p", "b": "x", "c": "q"}]
    taxonomy = load(rows, columns={"label": "a", "parents": "b"})
    assert apply(taxonomy, [Decision("r", "p")]).to_records()[2] == {"a": "r", "b": "p", "c": None}


def test_nested_records_are_revised():
    revision = apply([{"name": "a", "children": [{"name": "b"}]}], [Decision("c", "a")])
    assert revision.to_records() == [{"name": "a", "children": [{"name": "b"}, {"name": "c"}]}]


@given(st.lists(label_texts, min_size=1, max_size=4), st.text(st.characters(codec="utf-8")))
def test_apply_leaves_other_cells_unchanged(labels, remark):
    rows = [{"id": 1, "label": "root", "parent": None, "remark": "x"}]
    rows += [{"id": n, "label": s, "parent": 1, "remark": remark} for n, s in enumerate(labels, 2)]
    assert apply(rows, [Decision("new term", "1")]).to_records()[:-1] == rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda placer: load(None), "expected a path, .* not NoneType"),
        (lambda placer: load({"label": ["a"]}), "not dict"),
        (lambda placer: load(["a"]), "line 1: an item must be a dictionary, not str"),
        (lambda placer: load(pd.DataFrame()), "data frame: it is empty"),
        (lambda placer: load(pd.DataFrame({"label": ["a", "b"]})), "no column 'parents'"),
        (lambda placer: placer.place(7), "terms: expected strings, .* not int"),
        (lambda placer: placer.place([{"word": "a"}]), "no key 'label' among 'word'"),
        (lambda placer: placer.place(pl.DataFrame({"word": ["a"]})), "no column 'label'"),
        (lambda placer: apply(ROWS, ["a"]), "row 1: expected a Decision or a dictionary"),
        (lambda placer: apply(ROWS, [{"label": "a"}]), "no key 'parents' among 'label'"),
        (lambda placer: apply(ROWS, [{"label": "a", "parent": 8}]), "row 1 .*'8' is unknown"),
        (lambda placer: apply(placer.taxonomy, []), "Pass the path of its file"),
        (lambda placer: apply(load(ROWS).without(["3"]), []), "Pass the path of its file"),
        (lambda placer: to_frame(["a"]), "expected placements, .* not str"),
    ],
)
def test_unusable_data_is_rejected(placer, call, message):
    with pytest.raises(InputError, match=message):
        call(placer)
