"""`Placer.audit` and the `audit` command."""

import csv
import json
from dataclasses import replace

import pytest

from benchmarks.audit import count_detected_moves
from taxograft import Concept, Placer, TaxograftError, Taxonomy, apply, load, read_decisions

DEFECTIVE_ROWS = """\
X1,<b>oolong</b> tea,D33,,A tea made from partly oxidised leaves.
X2,Earl Grey tea,D17,,A black tea scented with bergamot.
X3,grape juice,,,A fruit juice pressed from grapes.
"""


@pytest.fixture
def defective_taxonomy_path(drinks_path, write_file):
    return write_file("defective.csv", drinks_path.read_text("utf-8") + DEFECTIVE_ROWS)


def test_audit_reports_each_finding_kind(defective_taxonomy_path, encoder):
    findings = Placer(load(defective_taxonomy_path), encoder=encoder).audit()
    misplaced, duplicate, orphan = (
        next(f for f in findings if f.kind == kind)
        for kind in ("misplaced", "duplicate", "no_parent")
    )
    assert (misplaced.id, misplaced.candidates[0].id) == ("X1", "D13")
    assert {duplicate.id, duplicate.matches[0].id} == {"X2", "D19"}
    assert (orphan.id, orphan.candidates[0].label) == ("X3", "fruit juice")


def test_valid_taxonomy_has_no_findings(placer):
    assert placer.audit() == []
    assert Placer(Taxonomy([Concept("a", "tea")]), encoder=placer.encoder).audit() == []


def test_copy_under_original_is_reported_as_duplicate(drinks_taxonomy, encoder):
    copy = replace(drinks_taxonomy["D08"], id="X", parents=("D08",))
    findings = Placer(Taxonomy([*drinks_taxonomy.values(), copy]), encoder=encoder).audit()
    assert [{f.id, f.matches[0].id} for f in findings if f.matches] == [{"D08", "X"}]


def test_audit_skips_concepts_outside_training_edges(drinks_taxonomy, encoder):
    edges = [edge for edge in drinks_taxonomy.list_edges() if edge.child != "D19"]
    findings = Placer(drinks_taxonomy, encoder=encoder, edges=edges).audit()
    assert "D19" not in [f.id for f in findings]


def test_baseline_method_cannot_audit(drinks_taxonomy, encoder):
    with pytest.raises(TaxograftError, match="cannot audit"):
        Placer(drinks_taxonomy, method="nearest-concept", encoder=encoder).audit()


def test_audit_command_writes_each_output_format(defective_taxonomy_path, run_command, tmp_path):
    assert "grape juice" in run_command("audit", defective_taxonomy_path).stdout
    for name in ("a.jsonl", "a.html", "a.csv"):
        assert run_command("audit", defective_taxonomy_path, "-o", name).returncode == 0
    records = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text("utf-8").splitlines()]
    scores = [record["score"] for record in records]
    assert scores == sorted(scores, reverse=True)
    assert {record["id"]: record["parents"] for record in records}["X1"] == ["D33"]
    assert "&lt;b&gt;oolong" in (page := (tmp_path / "a.html").read_text("utf-8"))
    assert "<b>" not in page

    rows = list(csv.reader((sheet := tmp_path / "a.csv").read_text("utf-8").splitlines()))
    next(row for row in rows if row[0] == "X1")[rows[0].index("action")] = "move"
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    assert apply(defective_taxonomy_path, read_decisions(sheet)).taxonomy["X1"].parents == ("D13",)


def test_randomly_moved_leaves_rank_first(shared_directory):
    taxonomy = load(shared_directory / "benchmarks/dev-trait/taxonomy.tsv")
    assert count_detected_moves(taxonomy, 0) >= 24
