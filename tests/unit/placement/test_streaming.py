"""Streaming placement: equivalence with batch placement, resuming, and memory use."""

import datetime
import signal
import tracemalloc
from functools import partial
from itertools import count, islice

import openpyxl
import pytest

from taxograft import Classifier, InputError, Placer, Term, load, read_terms, save
from taxograft.formats.tabular.io import spool
from taxograft.formats.terms import open_terms
from taxograft.placement import streaming
from taxograft.placement.output import MAX_WORKBOOK_ROWS
from taxograft.placement.placer import CHUNK_SIZE
from taxograft.placement.streaming import compute_source_digest
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.processes import (
    FAST_MODEL_ARGUMENTS,
    get_file_size,
    limit_file_size,
    start_process,
    wait_until,
)

TAXONOMY_PATH = FORMAT_1_DIRECTORY / "taxonomy.csv"
STREAMED_TERM_COUNT = streaming.MAX_IN_MEMORY_TERMS + 1
EDGE_CASE_TERMS = """id,label,definition,status,
,,no label,,
,,none here either,,
,oak,"A tree,\r\nwith ""acorns"".",new,
new:2,=trout,,,x
,dog,,,
,too,many,cells,in,this,row
new:5,rosé,,,
"""


def build_fast_placer(taxonomy=None, **overrides):
    settings = {"encoder": FORMAT_1_DIRECTORY / "vectors.txt", "method": "nearest-sibling"}
    return Placer(taxonomy or load(TAXONOMY_PATH), **(settings | overrides))


def stream_file(placer, terms_path, output_path, top=5, **options):
    with open_terms(terms_path) as terms:
        return streaming.place_file(placer, terms, output_path, top, **options)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_SIZE", 2)


@pytest.fixture(scope="module")
def large_input(tmp_path_factory):
    """The path of a term file above the streaming threshold, and the expected output bytes."""
    directory = tmp_path_factory.mktemp("large")
    terms_path = directory / "terms.txt"
    terms_path.write_text("".join(f"trout {n % 1000}\n" for n in range(STREAMED_TERM_COUNT)))
    save(build_fast_placer().place(read_terms(terms_path), nest=False), directory / "out.jsonl")
    return terms_path, (directory / "out.jsonl").read_bytes()


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".tsv", ".md"])
def test_streamed_output_equals_batch_output(placer, write_file, tmp_path, small_chunks, suffix):
    terms_path = write_file("t.csv", EDGE_CASE_TERMS)
    batch_path, streamed_path = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    save(placements := placer.place(read_terms(terms_path), nest=False), batch_path)
    counts = stream_file(placer, terms_path, streamed_path)
    assert streamed_path.read_bytes() == batch_path.read_bytes()
    assert [p.id[4:] for p in placements] == list("1342675")
    assert counts.term_count == 7 and counts.statuses["error"] == len(counts.errors) == 3
    assert sorted(tmp_path.iterdir()) == [batch_path, streamed_path, terms_path]


def test_streamed_workbook_preserves_cell_types(placer, tmp_path, small_chunks):
    timestamp, workbook = datetime.datetime(2024, 2, 29, 8, 30), openpyxl.Workbook()
    cell_values = [
        1,
        2.5,
        True,
        "=1",
        timestamp,
        timestamp.date(),
        timestamp.time(),
        datetime.timedelta(hours=30),
    ]
    for row in [("label", "seen"), ("", 0), ("", 0), *(("mocha", cell) for cell in cell_values)]:
        workbook.active.append(row)
    workbook.save(terms_path := tmp_path / "t.xlsx")
    save(placer.place(read_terms(terms_path), nest=False), tmp_path / "a.xlsx")
    stream_file(placer, terms_path, tmp_path / "b.xlsx")
    batch_rows, streamed_rows = (
        openpyxl.load_workbook(tmp_path / f"{n}.xlsx").active.values for n in "ab"
    )
    assert list(streamed_rows) == list(batch_rows)


def test_workbook_limits_are_checked_before_loading_taxonomy(run_command, write_file):
    write_file("many.txt", "a\n" * (MAX_WORKBOOK_ROWS + 1))
    write_file("wide.csv", f"label,notes\noak,{'x' * 40_000}\n")
    for terms_name, message in [
        ("many.txt", "holds 1,048,575 rows"),
        ("wide.csv", "term 1 has a cell"),
    ]:
        result = run_command("place", "no-taxonomy-yet.csv", terms_name, "-o", "out.xlsx")
        assert result.returncode == 1 and message in result.stderr


def test_stream_equals_place_without_nesting(placer):
    terms = ["mocha", None, Term("cava", id="new:1"), "rum"]
    assert list(placer.stream(terms, 3)) == placer.place(terms, 3, nest=False)
    assert [p.id for p in placer.stream(iter(terms[2:]))] == ["new:1", "new:2"]


def test_stream_accepts_infinite_iterator():
    placements = build_fast_placer().stream("trout" for _ in count())
    assert next(islice(placements, CHUNK_SIZE, None)).id == f"new:{CHUNK_SIZE + 1}"


@pytest.mark.parametrize(
    "changed_input", ["nothing", "terms", "top", "method", "encoder", "names_only", "taxonomy"]
)
def test_run_resumes_only_if_inputs_are_unchanged(
    write_file, tmp_path, small_chunks, changed_input
):
    terms_path, output_path = write_file("t.csv", EDGE_CASE_TERMS), tmp_path / "out.csv"
    done_counts = []

    def interrupt_after_first_chunk(step, done_count, total_count):
        if done_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stream_file(
            build_fast_placer(), terms_path, output_path, progress=interrupt_after_first_chunk
        )
    assert not output_path.exists()
    if changed_input == "terms":
        write_file("t.csv", EDGE_CASE_TERMS.replace("dog", "cat"))
    overrides = {
        "method": "nearest-concept",
        "encoder": [FORMAT_1_DIRECTORY / "vectors.txt"] * 2,
        "names_only": True,
        "taxonomy": (taxonomy := load(TAXONOMY_PATH)).without(list(taxonomy)[-1:]),
    }
    placer = build_fast_placer(
        **{name: value for name, value in overrides.items() if name == changed_input}
    )
    top = 2 if changed_input == "top" else 5
    stream_file(
        placer,
        terms_path,
        output_path,
        top,
        progress=lambda _, done_count, __: done_counts.append(done_count),
    )
    assert done_counts[0] == (2 if changed_input == "nothing" else 0)
    save(placer.place(read_terms(terms_path), top, nest=False), tmp_path / "batch.csv")
    assert output_path.read_bytes() == (tmp_path / "batch.csv").read_bytes()


@pytest.mark.parametrize(
    "create_placer",
    [Placer, Classifier, partial(Classifier, examples=[{"title": "Brut", "category": "wine"}])],
)
def test_run_resumes_with_cached_model(
    drinks_taxonomy, encoder, write_file, tmp_path, small_chunks, create_placer
):
    terms_path, output_path = write_file("t.csv", EDGE_CASE_TERMS), tmp_path / "out.csv"
    done_counts = []
    trained_placer, cached_placer = (
        create_placer(drinks_taxonomy, encoder=encoder, cache=tmp_path / "c") for _ in range(2)
    )

    def fail_after_second_chunk(step, done_count, total_count):
        if done_count == 4:
            raise RuntimeError("simulated failure")

    with pytest.raises(RuntimeError, match="simulated failure"):
        stream_file(trained_placer, terms_path, output_path, progress=fail_after_second_chunk)
    stream_file(
        cached_placer,
        terms_path,
        output_path,
        progress=lambda _, done_count, __: done_counts.append(done_count),
    )
    assert done_counts[0] == 4
    save(trained_placer.place(read_terms(terms_path), nest=False), tmp_path / "batch.csv")
    assert output_path.read_bytes() == (tmp_path / "batch.csv").read_bytes()


def test_concurrent_run_with_same_output_is_rejected(write_file, tmp_path):
    terms_path, output_path = write_file("t.csv", EDGE_CASE_TERMS), tmp_path / "out.csv"

    def assert_second_run_fails(step, done_count, total_count):
        with pytest.raises(InputError, match="another run is writing"):
            stream_file(build_fast_placer(), terms_path, output_path)

    placer = build_fast_placer()
    counts = stream_file(placer, terms_path, output_path, progress=assert_second_run_fails)
    assert counts.term_count == 7


def test_unrelated_file_at_journal_path_is_preserved(write_file, tmp_path):
    unrelated_path = write_file("out.csv.partial", "unrelated notes\n")
    with pytest.raises(InputError, match="Move it or delete it"):
        stream_file(build_fast_placer(), write_file("t.csv", EDGE_CASE_TERMS), tmp_path / "out.csv")
    assert unrelated_path.read_text() == "unrelated notes\n"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL, "full disk"])
def test_command_resumes_after_interruption(
    run_command, write_file, tmp_path, large_input, interruption
):
    terms_path, expected_content = large_input
    output_path = write_file("out.jsonl", "previous output\n")
    arguments = "place", TAXONOMY_PATH, "-", "-o", output_path, *FAST_MODEL_ARGUMENTS
    max_bytes = len(expected_content) // 2
    with terms_path.open() as stdin:
        process_options = (
            {"preexec_fn": limit_file_size(max_bytes)} if interruption == "full disk" else {}
        )
        process = start_process(*arguments, stdin=stdin, **process_options)
    if interruption != "full disk":
        wait_until(lambda: get_file_size(tmp_path / "out.jsonl.partial") > max_bytes * 0.6, process)
        process.send_signal(interruption)
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode != 0 and "Traceback" not in stderr
    assert ("The same command goes on" in stderr) == (interruption != signal.SIGKILL)
    assert ("Make room" in stderr) == (interruption == "full disk")
    assert output_path.read_text() == "previous output\n"

    result = run_command(*arguments, input=terms_path.read_text())
    assert "Resuming after" in result.stderr and "none is put under another" in result.stderr
    assert output_path.read_bytes() == expected_content
    assert list(tmp_path.iterdir()) == [output_path]


def test_full_disk_during_input_copy_reports_error(run_command, write_file):
    terms_path = write_file("t.txt", "trout\n" * 200_000)
    result = run_command(
        "place", TAXONOMY_PATH, terms_path, "-o", "out.csv", preexec_fn=limit_file_size(600_000)
    )
    assert result.returncode == 1 and result.stderr.endswith("Free disk space, or set TMPDIR.\n")


def test_peak_memory_is_independent_of_term_count(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_SIZE", 50)
    monkeypatch.setattr(spool, "CHUNK_SIZE_BYTES", 1 << 14)
    placer = build_fast_placer()

    def measure_peak_memory(term_count):
        terms_path = write_file("t.csv", "label,notes\n" + f"trout,{'x' * 2000}\n" * term_count)
        tracemalloc.start()
        try:
            stream_file(placer, terms_path, tmp_path / "out.jsonl", top=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    compute_source_digest()  # Fill its cache, so that the first run's peak excludes it.
    assert measure_peak_memory(3000) < 1.2 * measure_peak_memory(300)
