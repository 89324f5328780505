"""Results on standard output, and commands that are joined by pipes."""

import io
import json
import subprocess

import pytest

from taxograft import load, read_terms, save
from taxograft.formats.terms import open_terms
from taxograft.placement import streaming
from taxograft.placement.piping import pipe_placements
from taxograft.utils.progress import ignore_progress
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.processes import FAST_MODEL_ARGUMENTS, start_process

TAXONOMY_PATH = FORMAT_1_DIRECTORY / "taxonomy.csv"
PLACE_ARGUMENTS = "place", TAXONOMY_PATH, *FAST_MODEL_ARGUMENTS


def test_placements_are_piped_into_apply(run_command):
    env = {"PYTHONIOENCODING": "ascii"}
    placed = run_command(*PLACE_ARGUMENTS, "-", "-o", "-", input='{"label": "鱒 trout"}', env=env)
    assert placed.stderr.startswith("Wrote 1 term to standard output")
    record = json.loads(placed.stdout)
    arguments = "apply", TAXONOMY_PATH, "-", "-o", "-"
    assert run_command(*arguments, input=placed.stdout).stdout == TAXONOMY_PATH.read_text("utf-8")
    applied = run_command(*arguments, input=json.dumps(record | {"action": "add"}, indent=2))
    assert f",鱒 trout,{record['candidates'][0]['id']}\n" in applied.stdout


def test_output_format_overrides_extension_and_implies_standard_output(run_command, tmp_path):
    arguments = *PLACE_ARGUMENTS, "--term", "trout", "--output-format", "TSV"
    assert run_command(*arguments, "-o", "out.txt").stdout == ""
    text = (tmp_path / "out.txt").read_text("utf-8")
    assert run_command(*arguments).stdout == text and text.startswith("id\tlabel\tstatus\t")
    assert "Omit --output-format" in run_command(*arguments, "-o", "out.xlsx").stderr


def test_audit_writes_markdown_to_standard_output(run_command, drinks_path, write_file):
    path = write_file("t.csv", drinks_path.read_text("utf-8") + "X1,<b>gin|,,,\n")
    result = run_command("audit", path, "-o", "-", "--output-format", "markdown")
    assert result.stdout.startswith("| Score | Concept |") and "Checked" in result.stderr
    assert "&lt;b&gt;gin\\|" in result.stdout


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".tsv", ".md"])
def test_piped_output_equals_file(placer, write_file, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(streaming, "CHUNK_SIZE", 2)
    # The first chunk has no candidates, and so would have fewer columns.
    path = write_file("t.csv", 'label,note\n,a\n,b\nrum,"c\nd"\nLattes,=e\ngin,\n')
    save(placer.place(read_terms(path), nest=False), expected_path := tmp_path / f"out{suffix}")
    job, output = streaming.PlacementJob(placer, 5, suffix), io.BytesIO()
    with open_terms(path) as terms:
        counts = pipe_placements(job, terms, output.write, map, ignore_progress)
    assert (output.getvalue(), counts.term_count) == (expected_path.read_bytes(), 5)


def test_closed_pipe_ends_stream_quietly(write_file, tmp_path):
    path = write_file("t.txt", "trout\n" * 10 * streaming.MAX_IN_MEMORY_TERMS)
    arguments = *PLACE_ARGUMENTS, path, "-o", "-", "--no-nest"
    process = start_process(*arguments, stdout=subprocess.PIPE, cwd=tmp_path)
    record = json.loads(process.stdout.readline())
    process.stdout.close()
    assert process.stderr.read() == "" and process.wait(60) == 1
    assert record["candidates"][0]["id"] in load(TAXONOMY_PATH)
    assert list(tmp_path.iterdir()) == [path]
