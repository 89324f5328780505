"""Exports of a revision's changes as a table, a ROBOT template or KGCL."""

import pytest

from taxograft import Decision, InputError, apply, read_decisions
from tests.support.samples import SAMPLES


def test_table_export_round_trips_as_decisions(obo_path, write_file):
    decisions = [
        Decision("a", "tea", synonyms="b", definition="C.", references="X:1", contributor="D"),
        Decision("cha", "tea", "synonym"),
        Decision("latte", "a", "move"),
        Decision("dirty chai", "latte", id="D:0000006"),
    ]
    revision = apply(obo_path, decisions)
    exported_decisions = read_decisions(write_file("e.xlsx", revision.export("table", ".xlsx")))
    assert apply(obo_path, exported_decisions).content == revision.content


def test_table_export_allows_separator_in_synonym_but_not_reference(obo_path, write_file):
    revision = apply(obo_path, [Decision("a", "tea", synonyms=("b|c", "d"))])
    exported_decisions = read_decisions(write_file("e.csv", revision.export("table", ".csv")))
    assert set(apply(obo_path, exported_decisions).taxonomy[revision.ids[0]].synonyms) == {
        "b|c",
        "d",
    }
    with pytest.raises(InputError, match=r"row 1.*would split 'X:1\|2'"):
        apply(obo_path, [Decision("a", "tea", references="X:1|2")]).export("table")


@pytest.mark.parametrize("kind", ["robot", "kgcl"])
def test_export_rejects_edge_between_related_concepts(write_file, kind):
    path = write_file("t.ttl", SAMPLES["skos.ttl"] + "d:3 skos:related d:4 .")
    with pytest.raises(InputError, match=r"row 1.*'latte'.*'tea'.*skos:related"):
        apply(path, [Decision("coffee", "tea", id="d:2")]).export(kind)


def test_output_name_selects_export_and_never_converts_format(obo_path, write_file, tmp_path):
    revision = apply(obo_path, [Decision("a", "tea")])
    for name, kind in [("a.kgcl", "kgcl"), ("template.tsv", "robot"), ("a.tsv", "table")]:
        revision.save(tmp_path / name)
        assert (tmp_path / name).read_bytes() == revision.export(kind)
    for source_revision, name in [
        (revision, "a.ttl"),
        (apply(write_file("t.tsv", SAMPLES["bare.tsv"]), []), "a.csv"),
    ]:
        with pytest.raises(InputError, match="keeps its format"):
            source_revision.save(tmp_path / name)


def test_robot_export_warns_about_formula_cells(obo_path, caplog):
    decisions = [Decision("a", "tea"), Decision("-10 signal", "tea")]
    template = apply(obo_path, decisions).export("robot")
    assert b"\t-10 signal\t" in template and "from row 2 for a formula" in caplog.text
