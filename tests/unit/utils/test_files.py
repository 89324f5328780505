"""Output files keep their owner, permissions and type, and failed writes leave no files."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import taxograft
from taxograft import Decision, InputError, apply
from taxograft.formats.tabular.io import workbook
from taxograft.utils.files import open_output
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.processes import FAST_MODEL_ARGUMENTS

DECISIONS = [Decision("mocha", "coffee")]
SHEET_HEADER = "id,label,status,action,parents,parent label\n"

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change an owner")


@pytest.fixture(autouse=True)
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture(params=["unnamed", "named"])
def temporary_file_kind(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_read_only_file_is_not_replaced(obo_path):
    content = obo_path.read_bytes()
    obo_path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        apply(obo_path, DECISIONS).save(obo_path)
    assert obo_path.read_bytes() == content


@requires_root
def test_replaced_file_keeps_owner_group_and_mode(obo_path, temporary_file_kind):
    os.chown(obo_path, 1234, 5678)
    obo_path.chmod(0o640)
    os.utime(obo_path, (1, 1))
    apply(obo_path, DECISIONS).save(obo_path)
    status = obo_path.stat()
    assert (status.st_uid, status.st_gid, get_mode(obo_path)) == (1234, 5678, 0o640)
    assert status.st_mtime > 1 and b"mocha" in obo_path.read_bytes()


@requires_root
def test_write_is_rejected_if_owner_cannot_be_kept(write_file, tmp_path, monkeypatch):
    (path := write_file("shared.txt", "old")).chmod(0o666)
    tmp_path.chmod(0o777)
    monkeypatch.chdir(tmp_path)
    # The parents of tmp_path are inaccessible to other users, so the path must stay relative.
    monkeypatch.setattr(os.path, "realpath", os.fspath)
    os.seteuid(1234)
    try:
        with pytest.raises(InputError, match="change its owner"), open_output(path.name) as file:
            file.write(b"new")
    finally:
        os.seteuid(0)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("source_mode", "expected_mode"),
    [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o444, 0o644)],
)
@pytest.mark.parametrize("name", ["copy.obo", "changes.kgcl"])
def test_copy_is_no_more_readable_than_source(
    obo_path, tmp_path, source_mode, expected_mode, name, temporary_file_kind
):
    obo_path.chmod(source_mode)
    apply(obo_path, DECISIONS).save(tmp_path / name)
    assert get_mode(tmp_path / name) == expected_mode


def test_placements_of_private_terms_are_private(run_command, write_file, tmp_path):
    write_file("terms.txt", "trout\n").chmod(0o600)
    result = run_command(
        "place",
        FORMAT_1_DIRECTORY / "taxonomy.csv",
        "terms.txt",
        "-o",
        "out.csv",
        *FAST_MODEL_ARGUMENTS,
    )
    assert result.returncode == 0 and get_mode(tmp_path / "out.csv") == 0o600


def test_fifo_is_written_and_not_replaced(obo_path, tmp_path):
    os.mkfifo(fifo := tmp_path / "out.obo")
    revision = apply(obo_path, DECISIONS)
    with pytest.raises(InputError, match="no process is reading"):
        revision.save(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        revision.save(fifo)
        assert reader.read() == revision.content
    assert fifo.is_fifo()


def test_dev_stdout_appends_to_redirected_file(obo_path, write_file):
    decisions_path = write_file("d.csv", "label,parents\nmocha,coffee\n")
    log_path = write_file("log", "earlier\n")
    with log_path.open("ab") as stdout:
        arguments = ["-m", "taxograft", "apply", obo_path, decisions_path, "-o", "/dev/stdout"]
        subprocess.run([sys.executable, *arguments], stdout=stdout, check=True)
    assert log_path.read_bytes() == b"earlier\n" + apply(obo_path, DECISIONS).content


def test_symlink_loop_raises_input_error(run_command, obo_path, write_file, tmp_path):
    (tmp_path / "loop.obo").symlink_to("loop.obo")
    decisions_path = write_file("d.csv", "label,parents\nmocha,coffee\n")
    for arguments in (
        [obo_path, decisions_path, "-o", "loop.obo"],
        ["loop.obo", decisions_path, "--in-place"],
    ):
        result = run_command("apply", *arguments)
        assert result.returncode == 1 and result.stderr.startswith("Error: loop.obo: cannot be")
    with pytest.raises(InputError, match="symbolic links"):
        apply(obo_path, DECISIONS).save(tmp_path / "loop.obo")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments", [["apply", "d.csv", "--dry-run"], ["info"], ["info", "--json"]]
)
def test_full_standard_output_prints_single_error_line(obo_path, write_file, tmp_path, arguments):
    write_file("d.csv", "label,parents\nmocha,coffee\n")
    with Path("/dev/full").open("wb") as stdout:
        result = subprocess.run(
            [sys.executable, "-m", "taxograft", arguments[0], obo_path, *arguments[1:]],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
        )
    assert result.returncode == 1
    assert result.stderr == "Error: input or output failed: No space left on device.\n"


@pytest.mark.parametrize(
    ("stop_signal", "setup_code"), [(signal.SIGKILL, "pass"), (signal.SIGTERM, "del os.O_TMPFILE")]
)
def test_signal_during_write_leaves_no_temporary_file(
    obo_path, write_file, tmp_path, stop_signal, setup_code
):
    if not hasattr(os, "O_TMPFILE"):
        pytest.skip("needs Linux")
    decisions_path = write_file("d.csv", "label,parents\nmocha,coffee\n")
    content = obo_path.read_bytes()
    script = (
        f"import os; {setup_code}; os.fsync = lambda _: os.kill(os.getpid(), {int(stop_signal)});"
        "from taxograft.cli import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "apply", obo_path, decisions_path, "--in-place"]
    )
    assert result.returncode in (-stop_signal, 128 + stop_signal)
    assert (
        set(tmp_path.iterdir()) == {obo_path, decisions_path} and obo_path.read_bytes() == content
    )


@pytest.mark.parametrize(
    "content",
    [
        f"{SHEET_HEADER}new:1,ale,review,add,1,drink\n",
        "Review of March\n\nlabel;parents;keep\nale;drink;no\n",
        "label,name,label,parents,action\nale,,,drink,add\n",
    ],
)
def test_apply_does_not_overwrite_marked_sheet(obo_path, write_file, content):
    sheet = write_file("marked.csv", content)
    with pytest.raises(InputError, match="has decisions"):
        apply(obo_path, DECISIONS).save(sheet)
    assert sheet.read_text() == content


def test_table_export_replaces_earlier_export(obo_path, tmp_path):
    apply(obo_path, [Decision("ale", "drink")]).save(path := tmp_path / "changes.csv")
    apply(obo_path, DECISIONS).save(path)
    assert [decision.label for decision in taxograft.read_decisions(path)] == ["mocha"]


def test_decision_in_last_row_of_large_sheet_prevents_overwrite(write_file):
    unmarked = SHEET_HEADER + f"new:1,{'ale ' * 500},review,,1,drink\n" * 11_000
    sheet = write_file("long.csv", f"{unmarked}new:2,gin,review,add,1,drink\n")
    assert sheet.stat().st_size > 20 << 20
    with pytest.raises(InputError, match="has decisions"):
        taxograft.save([], sheet)
    taxograft.save([], write_file("long.csv", unmarked))
    assert sheet.stat().st_size < 1000


def test_marked_workbook_is_not_overwritten(tmp_path):
    with (path := tmp_path / "marked.xlsx").open("wb") as file:
        workbook.write_sheet([["label", "action", "parents"], ["ale", "add", "1"]], file)
    with pytest.raises(InputError, match="has decisions"):
        taxograft.save([], path)


@pytest.mark.parametrize("name", ["marked.txt", "marked.csv.bak"])
def test_marked_sheet_is_protected_under_any_name(obo_path, write_file, name):
    with pytest.raises(InputError, match="has decisions"):
        apply(obo_path, DECISIONS).save(
            write_file(name, "label\taction\tparents\nale\tadd\tdrink\n")
        )


def test_copy_of_taxonomy_with_approved_column_is_replaced(write_file):
    content = "id,label,parent,approved\n1,drink,,yes\n2,tea,1,no\n"
    copy_path = write_file("copy.csv", content)
    apply(write_file("drinks.csv", content), [Decision("ale", "drink")]).save(copy_path)
    assert taxograft.load(copy_path)["3"].label == "ale"


def test_closed_standard_output_prints_no_traceback(obo_path, write_file):
    decisions_path = write_file("d.csv", "label,parents\nale,drink\n")
    command = [sys.executable, "-m", "taxograft", "apply", obo_path, decisions_path, "--dry-run"]
    result = subprocess.run(command, stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1))
    assert result.returncode == 0 and b"1 new concept" in result.stderr


def test_next_write_removes_temporary_file_of_killed_process(tmp_path):
    script = (
        "import os, pathlib, sys; from taxograft import save;"
        "pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9); save([], sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, output_path := tmp_path / "out.jsonl"])
    assert [path.suffix for path in tmp_path.iterdir()] == [".tmp"]
    taxograft.save([], output_path)
    assert list(tmp_path.iterdir()) == [output_path]
