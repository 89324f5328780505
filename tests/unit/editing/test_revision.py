"""Saving a `Revision`, its diff and warnings, and the `apply` command."""

import difflib
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft import Decision, InputError, apply, read_decisions
from taxograft.editing.diffs import build_unified_diff
from taxograft.formats.text.source import SourceFile
from tests.support.samples import EDITED_OBO, SAMPLES


def test_save_rejects_file_modified_after_apply(obo_path):
    revision = apply(obo_path, [Decision("a", "tea")])
    obo_path.write_text(EDITED_OBO + "! edited\n")
    with pytest.raises(InputError, match="has changed"):
        revision.save(obo_path)


def test_warnings_list_omitted_columns_and_details(write_file, caplog):
    path = write_file("t.txt", SAMPLES["paths.txt"])
    sheet = write_file("d.csv", "label,parents,definition,part_of\nmocha,coffee,Sweet.,menu\n")
    revision = apply(path, read_decisions(sheet))
    assert b"mocha" in revision.content  # Omitted details are detected when the file is built.
    column_warning, detail_warning = revision.warnings
    assert "'part_of'" in column_warning and "definition" in detail_warning
    assert list(revision.warnings) == caplog.messages

    lossless_revision = apply(path, [Decision("mocha", "coffee")])
    assert b"mocha" in lossless_revision.content and lossless_revision.warnings == ()


@given(*[st.lists(st.sampled_from("aabbcdefgh"), min_size=1, max_size=30)] * 2)
def test_diff_patches_old_lines_into_new_lines(old_lines, new_lines):
    sources = (
        SourceFile("t", "".join(f"{x}\n" for x in lines).encode())
        for lines in (old_lines, new_lines)
    )
    patched_lines, old_index = [], 0
    for line in build_unified_diff(*sources).splitlines()[2:]:
        if line.startswith("@@"):
            hunk_start = int(line[4:].partition(",")[0]) - 1
            patched_lines += old_lines[old_index:hunk_start]
            old_index = hunk_start
            continue
        assert line[0] == "+" or old_lines[old_index] == line[1:]
        if line[0] != "-":
            patched_lines.append(line[1:])
        if line[0] != "+":
            old_index += 1
    assert patched_lines + old_lines[old_index:] == new_lines


def test_apply_command_supports_dry_run_output_and_in_place(
    run_command, obo_path, write_file, tmp_path
):
    decisions_path = write_file("new.csv", "label,parents\nmocha,coffee\n")
    diff = run_command("apply", obo_path, decisions_path, "--dry-run").stdout
    assert "+name: mocha" in diff and "\n-" not in diff and obo_path.read_text() == EDITED_OBO
    assert run_command("apply", obo_path, decisions_path, "-o", "out.obo.gz").returncode == 0
    result = run_command("apply", obo_path, decisions_path, "--in-place")
    assert "row 2: mocha is D:0000009" in result.stderr
    assert gzip.decompress((tmp_path / "out.obo.gz").read_bytes()) == obo_path.read_bytes()
    changes = difflib.ndiff(EDITED_OBO.splitlines(), obo_path.read_text().splitlines())
    assert sum(line[0] in "+-" for line in changes) == diff.count("\n+") - 1
    assert "no changes" in run_command("apply", obo_path, decisions_path, "--in-place").stderr


def test_apply_command_writes_nothing_on_error(run_command, obo_path, write_file, tmp_path):
    decisions_path = write_file("new.csv", "label,parents\nmocha,coffee\nale,beer\n")
    for arguments, message in [
        (["-o", "x.obo"], "new.csv, row 3"),
        (["-o", obo_path], "--in-place"),
        ([], "-o"),
    ]:
        result = run_command("apply", obo_path, decisions_path, *arguments)
        assert result.returncode == 1 and message in result.stderr
    assert (
        set(tmp_path.iterdir()) == {obo_path, decisions_path} and obo_path.read_text() == EDITED_OBO
    )
