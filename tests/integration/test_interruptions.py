"""Concurrent processes, signals and a full disk must not corrupt the cache or the user's files."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from taxograft import Placer, load
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.processes import (
    FAST_MODEL_ARGUMENTS,
    get_file_size,
    limit_file_size,
    start_process,
    wait_until,
)

LABELS = ["trout", "oak", "dog"]
PREVIOUS_OUTPUT = "output of the previous run"
SMALL_TAXONOMY_PATH = FORMAT_1_DIRECTORY / "taxonomy.csv"
VECTORS_PATH = FORMAT_1_DIRECTORY / "vectors.txt"


@pytest.fixture(scope="module")
def large_taxonomy_path(tmp_path_factory):
    """A taxonomy large enough that its vectors are written to the cache in several batches."""
    path = tmp_path_factory.mktemp("taxonomy") / "taxonomy.csv"
    words = [line.split()[0] for line in VECTORS_PATH.read_text().splitlines()[1:]]
    rows = (
        f"{n},{words[n % len(words)]} {n % 97} {n % 101},{n // 9 or ''}\n" for n in range(1, 9000)
    )
    path.write_text("id,label,parent\n" + "".join(rows))
    return path


@pytest.fixture(scope="module")
def assert_cache_valid(large_taxonomy_path, tmp_path_factory):
    """Asserts that a cache passes SQLite's integrity check and does not change the placements."""
    taxonomy = load(large_taxonomy_path)

    def place_labels(cache_directory):
        options = {"encoder": VECTORS_PATH, "method": "nearest-sibling", "cache": cache_directory}
        return Placer(taxonomy, **options).place(LABELS)

    expected_placements = place_labels(tmp_path_factory.mktemp("empty-cache"))

    def assert_cache_valid(cache_directory):
        for path in cache_directory.glob("*.sqlite"):
            with closing(sqlite3.connect(path)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert place_labels(cache_directory) == expected_placements

    return assert_cache_valid


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start_place_command(large_taxonomy_path, cache_directory):
    def start_place_command(*arguments, **options):
        term_arguments = [argument for label in LABELS for argument in ("--term", label)]
        command = "place", large_taxonomy_path, *term_arguments, *FAST_MODEL_ARGUMENTS, *arguments
        env = {"TAXOGRAFT_CACHE": str(cache_directory)}
        return start_process(*command, env=env, stdout=subprocess.PIPE, **options)

    return start_place_command


def test_concurrent_processes_write_valid_cache(
    start_place_command, assert_cache_valid, cache_directory
):
    processes = [start_place_command(), start_place_command()]
    first_output, second_output = (process.communicate() for process in processes)
    assert first_output == second_output and first_output[1] == ""
    assert [process.returncode for process in processes] == [0, 0]
    assert not list(cache_directory.glob(".*"))
    assert_cache_valid(cache_directory)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signal_during_cache_write_preserves_cache_and_output(
    start_place_command, assert_cache_valid, cache_directory, write_file, signal_number
):
    output_path = write_file("out.csv", PREVIOUS_OUTPUT)
    process = start_place_command("-o", output_path)
    wait_until(lambda: any(map(get_file_size, cache_directory.glob("vectors-*"))), process)
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    assert output_path.read_text() == PREVIOUS_OUTPUT
    assert_cache_valid(cache_directory)


@pytest.mark.parametrize("max_bytes", [100_000, 800_000])
def test_failed_cache_write_is_not_fatal(
    start_place_command, assert_cache_valid, cache_directory, tmp_path, max_bytes
):
    process = start_place_command("-o", tmp_path / "out.csv", preexec_fn=limit_file_size(max_bytes))
    assert "Cannot write to the cache" in process.communicate()[1] and process.returncode == 0
    assert not list(cache_directory.glob(".*"))
    assert_cache_valid(cache_directory)


@pytest.mark.parametrize("output_name", ["out.jsonl", "out.xlsx"])
def test_full_disk_preserves_previous_output(run_command, write_file, tmp_path, output_name):
    output_path = write_file(output_name, PREVIOUS_OUTPUT)
    arguments = "place", SMALL_TAXONOMY_PATH, "--term", "trout", "-o", output_name
    result = run_command(*arguments, *FAST_MODEL_ARGUMENTS, preexec_fn=limit_file_size(200))
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"Error: {output_name}: cannot be written" in result.stderr
    assert output_path.read_text() == PREVIOUS_OUTPUT
    assert list(tmp_path.iterdir()) == [output_path]


def test_full_disk_preserves_previous_model(run_command, tmp_path):
    model_directory = tmp_path / "model"
    placer = Placer(load(SMALL_TAXONOMY_PATH), encoder=VECTORS_PATH, method="closest-vector")
    placer.save(model_directory)
    original_contents = {path: path.read_bytes() for path in model_directory.iterdir()}
    arguments = "train", SMALL_TAXONOMY_PATH, "-o", model_directory, *FAST_MODEL_ARGUMENTS
    result = run_command(*arguments, preexec_fn=limit_file_size(100))
    assert result.returncode == 1 and "cannot be written" in result.stderr
    assert {path: path.read_bytes() for path in model_directory.iterdir()} == original_contents
