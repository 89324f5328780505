"""What the audit's HTML page says."""

import shlex
from dataclasses import replace

import openpyxl
import pytest

from taxograft import Candidate, Finding, load
from taxograft.placement.audit_report import render_audit_report
from tests.support.reports import read_report_text

FINDING = Finding(
    "T4",
    "fretsaw",
    "misplaced",
    0.8123,
    parents=(Candidate("T3", "hammer", ("tool", "hammer"), 0.0),),
    candidates=(
        Candidate("T2", "saw", ("tool", "saw"), 0.8999, 'shares "saw"'),
        Candidate(None, "(top level)", (), 0.05),
        Candidate("T1", "tool", ("tool",), 0.001),
    ),
)


@pytest.fixture
def render_text(write_file):
    def render_text(*arguments):
        return read_report_text(write_file("audit.html", render_audit_report(*arguments)))

    return render_text


def test_finding_shows_ids_paths_and_reasons(render_text):
    assert render_text([FINDING]).partition("Findings\n")[2].strip().splitlines() == [
        "fretsaw T4",
        "Misplaced, score 0.81",
        "Now under",
        "<1% hammer T3 tool › hammer",
        "Suggested",
        '89% saw T2 tool › saw Reason: shares "saw"',
        "5% (top level)",
    ]


def test_page_explains_only_kinds_that_occur(render_text):
    text = render_text([FINDING], "/home/a/my tools.csv")
    assert text.startswith("Audit of my tools.csv\n1 concept deserves") and "/home" not in text
    assert "taxograft review 'my tools.csv' --audit" in text and "not the probability" in text
    assert "merge" not in text

    text = render_text([replace(FINDING, kind="duplicate", matches=FINDING.candidates[:1])])
    assert "Same as\n89% saw T2" in text and "merge duplicates" in text
    assert "Suggested" not in text and "taxograft apply" not in text

    assert render_text([]).strip().splitlines()[1:] == [
        "No concept seems misplaced, duplicated or in need of a parent."
    ]


def test_page_states_inputs(render_text, placer, build_llm_placer, llm_server):
    assert "with definitions and without an LLM." in render_text([FINDING], None, placer)
    text = render_text([FINDING], None, build_llm_placer(names_only=True))
    assert f"from names alone and with the LLM {llm_server.model}." in text
    assert "0.54" not in text


def test_commands_on_page_move_concept(run_command, drinks_path, write_file, tmp_path):
    content = drinks_path.read_text("utf-8") + "X1,oolong tea,D33,,A partly oxidised tea.\n"
    taxonomy_path = write_file("-my drinks.csv", content)
    run_command("audit", taxonomy_path, "-o", "audit.html", check=True)
    text = read_report_text(tmp_path / "audit.html")
    assert "with definitions and without an LLM" in text
    _, audit, apply = (shlex.split(c)[1:] for c in text.splitlines() if c.startswith("taxograft "))

    run_command(*audit, check=True)
    workbook = openpyxl.load_workbook(tmp_path / "findings.xlsx")
    header, *rows = workbook.active.rows
    action_index = [cell.value for cell in header].index("action")
    next(row for row in rows if row[0].value == "X1")[action_index].value = "move"
    workbook.save(tmp_path / "findings.xlsx")
    run_command(*apply, check=True)
    assert load(taxonomy_path)["X1"].parents == ("D13",)
