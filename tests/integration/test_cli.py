"""The command line, run in subprocesses."""

import json
import os
import re
import subprocess
import sys
from typing import get_args

import pytest

from taxograft.editing.decisions import _WORDS_BY_ACTION
from taxograft.placement.results import Status
from tests.support.processes import start_process


def test_place_output_is_identical_with_cold_and_warm_cache(run_command, drinks_path, tmp_path):
    env, outputs = {"TAXOGRAFT_CACHE": str(tmp_path / "cache")}, []
    for _ in range(2):
        result = run_command(
            "place", drinks_path, "-", "-o", "out.jsonl", input="rum\ncafé\n", env=env
        )
        assert (result.returncode, result.stdout) == (0, "")
        outputs.append((tmp_path / "out.jsonl").read_text("utf-8"))
    assert outputs[0] == outputs[1]
    assert [json.loads(line)["label"] for line in outputs[0].splitlines()] == ["rum", "café"]


@pytest.mark.parametrize("arguments", [["place"], ["apply", "--dry-run"]])
def test_closed_stdin_is_reported(drinks_path, arguments):
    process = start_process(*arguments, drinks_path, "-", preexec_fn=lambda: os.close(0))
    _, stderr = process.communicate()
    assert "it is closed" in stderr and "Traceback" not in stderr


def test_place_does_not_interpret_markup_or_escape_sequences(run_command, drinks_path):
    result = run_command("place", drinks_path, "--term", "[bold]tea[/x] :smile: \x1b[2J")
    assert "[bold]tea[/x] :smile:" in result.stdout and "\x1b" not in result.stdout


def test_info_shows_reading_and_top_of_tree(run_command, write_file):
    path = write_file("t.csv", "Nr,Wort,Oben,Preis\n7,drink,,\n8,tea,7,2.50\n9,chai,8,3.10\n")
    info = json.loads(run_command("info", path, "--json").stdout)
    assert (info["format"], info["layout"]) == ("table", "parents")
    assert [column["role"] for column in info["columns"]] == ["id", "label", "parents", None]
    assert info["top"][0]["children"][0]["label"] == "tea"
    output = run_command("info", path).stdout
    assert re.search(r"Oben +parents", output) and "drink  [7]\n  tea  [8]  (+1)" in output


def test_info_reports_counts_and_problems(run_command, write_file):
    path = write_file("t.csv", "id,label,parents\n1,a,\n2,b,1\n3,c,9\n")
    info = json.loads(run_command("info", path, "--json").stdout)
    assert (info["concepts"], info["edges"], info["roots"], info["depth"]) == (3, 1, 2, 1)
    assert [(p["kind"], p["line"]) for p in info["problems"]] == [("outside_parent", 4)]
    assert "line 4: 3 has the parent 9" in run_command("info", path).stdout


def test_evaluate_reports_metrics(run_command, drinks_path, write_file):
    test_path = write_file("test.csv", "label,parents\npear juice,fruit juice\n")
    result = run_command("evaluate", drinks_path, "--test", test_path, "--json")
    metrics = json.loads(result.stdout)
    assert (metrics["n"], metrics["h5"]) == (1, 100) and {"h1", "h10", "mrr", "wup"} < set(metrics)
    assert "5 terms held out" in run_command("evaluate", drinks_path).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("place absent.obo --term tea", "absent.obo: cannot be read"),
        ("place t.csv empty.txt", "empty.txt: this is empty"),
        ("place terms.csv --term tea", "there is no column 'parents'"),
        ("info notes.md", "the format is unknown"),
        ("place t.csv", "Give the terms one way"),
        ("place t.csv --term a --term b --definition c", "one --definition for each"),
        ("place t.csv terms.csv -o ./t.csv", "one of the inputs"),
        ("place t.csv terms.csv -o link.csv", "one of the inputs"),
        ("place t.csv terms.csv -o out.pdf", "must end in one of"),
        ("place t.csv terms.csv -o absent/out.csv", "a directory that exists"),
        ("place t.csv terms.csv --method guess", "Choose from: ranker"),
        ("place t.csv terms.csv --option epochs=3", "no option 'epochs'"),
        ("place t.csv terms.csv --model .", "no readable model.json"),
        ("place t.csv terms.csv --encoder notes.md", "Cannot read word vectors"),
        ("evaluate t.csv --report t.csv", "one of the inputs"),
        ("train t.csv -o .", "is not a model"),
        ("place t.csv terms.csv --encoder .", "needs tokenizer.json"),
        ("place t.csv terms.csv --encoder some/model", "Cannot download the encoder"),
    ],
)
def test_invalid_input_prints_single_error_line(
    run_command, write_file, tmp_path, arguments, message
):
    contents = {"t.csv": "id,label,parents\n1,tea,\n", "terms.csv": "label\nchai\n"}
    contents |= {"empty.txt": "", "notes.md": "# Notes\n"}
    paths = [write_file(name, content) for name, content in contents.items()]
    (tmp_path / "link.csv").symlink_to("terms.csv")
    result = run_command(*arguments.split(), env={"HF_HUB_OFFLINE": "1"})
    errors = [line for line in result.stderr.splitlines() if not line.startswith("Downloading")]
    assert result.returncode == 1 and len(errors) == 1 and message in errors[0]
    assert [path.read_text() for path in paths] == list(contents.values())


def test_help_and_info_do_not_import_numpy(drinks_path):
    for arguments in (["--help"], ["info", drinks_path]):
        command = [sys.executable, "-X", "importtime", "-m", "taxograft", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "typer" in imports and "numpy" not in imports


def parse_help_terms(help_text):
    """Return the first word of each help line of the form "word  Explanation"."""
    return set(re.findall(r"(?m)^ +(\w+) {2,}\S", help_text))


def test_place_help_explains_every_status(run_command):
    assert parse_help_terms(run_command("place", "--help").stdout) >= set(get_args(Status))


def test_apply_help_explains_every_action(run_command):
    actions = set(_WORDS_BY_ACTION) - {""}
    assert parse_help_terms(run_command("apply", "--help").stdout) >= actions


def test_evaluate_loads_trained_model(run_command, drinks_path, write_file, tmp_path):
    method_flags = ["--method", "hypo2path", "--option", "epochs=5"]
    assert run_command("train", drinks_path, *method_flags, "-o", "model").returncode == 0
    test_path = write_file("test.csv", "label,parents\npear juice,fruit juice\n")
    flags = ["--model", "model", "--option", "decoding=greedy", "--report", "report.html"]
    result = run_command("evaluate", drinks_path, "--test", test_path, "--json", *flags)
    metrics = json.loads(result.stdout)
    assert (metrics["method"], metrics["names_only"]) == ("hypo2path", True)
    assert "have a valid generated path" in (tmp_path / "report.html").read_text("utf-8")


def test_missing_extra_is_named_in_error(drinks_path):
    code = "import sys; sys.modules['torch'] = None; from taxograft.cli import main; main()"
    command = [sys.executable, "-c", code, "place", drinks_path, "--term", "x", "--method", "crim"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: The method crim needs the extra [torch]")


def test_place_does_not_overwrite_sheet_with_decisions(run_command, drinks_path, tmp_path):
    arguments = "place", drinks_path, "--term", "rum", "-o", "out.csv"
    sheet_path = tmp_path / "out.csv"
    assert run_command(*arguments).returncode == run_command(*arguments).returncode == 0
    marked_content = sheet_path.read_bytes().replace(b",review,,", b",review,add,")
    sheet_path.write_bytes(marked_content)
    assert "has decisions in its action column" in run_command(*arguments).stderr
    assert sheet_path.read_bytes() == marked_content
