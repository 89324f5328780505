"""A real Dask scheduler and workers on 127.0.0.1, with empty caches and the hub offline."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import pytest
from distributed import Client

from taxograft import Placer, TaxograftError, Term, load, read_terms, save
from taxograft.formats.terms import open_terms
from taxograft.placement import dask_backend, streaming
from taxograft.placement.dask_backend import DaskCluster, load_job_bundle, write_job_bundle
from taxograft.placement.streaming import PlacementJob
from tests.support.paths import FORMAT_1_DIRECTORY, REPOSITORY_ROOT
from tests.support.processes import FAST_MODEL_ARGUMENTS, get_file_size, start_process, wait_until

LOOPBACK_ARGUMENTS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Scheduler(NamedTuple):
    process: subprocess.Popen
    address: str


@contextmanager
def run_dask(directory, *arguments):
    """Run the `dask` command with its caches and temporary files in `directory`."""
    directory.mkdir()
    env = dict.fromkeys(["HF_HOME", "TAXOGRAFT_CACHE", "TMPDIR"], str(directory))
    env["HF_HUB_OFFLINE"] = "1"
    options = {"module": "dask", "env": env, "cwd": directory, "stderr": subprocess.DEVNULL}
    with start_process(*arguments, *LOOPBACK_ARGUMENTS, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run_worker(scheduler, directory):
    return run_dask(directory, "worker", scheduler.address, "--no-nanny", "--nthreads", 1)


@pytest.fixture
def scheduler(tmp_path):
    info_path = tmp_path / "scheduler.json"
    arguments = "scheduler", "--port", 0, "--scheduler-file", info_path
    with run_dask(tmp_path / "scheduler", *arguments) as process:
        wait_until(lambda: get_file_size(info_path), process)
        yield Scheduler(process, json.loads(info_path.read_text())["address"])


def test_cluster_output_matches_local_output_when_workers_exit_and_join(
    placer, scheduler, write_file, tmp_path, monkeypatch, run_command
):
    monkeypatch.setattr(streaming, "CHUNK_SIZE", 20)
    labels = ["mocha", "pear juice", "cava", "", "oolong"]
    rows = "".join(f"{labels[n % 5]} {n},{n}\n" for n in range(600))
    terms_path = write_file("terms.csv", f"label,n\n{rows}")
    expected_path, output_path = tmp_path / "local.jsonl", tmp_path / "cluster.jsonl"
    save(placer.place(read_terms(terms_path), nest=False), expected_path)
    late_directory = tmp_path / "late-worker"
    with (
        run_worker(scheduler, tmp_path / "first-worker") as first_worker,
        run_worker(scheduler, tmp_path / "second-worker") as second_worker,
        Client(scheduler.address, set_as_default=False) as client,
        ExitStack() as stack,
    ):
        client.wait_for_workers(2, timeout=120)

        def replace_workers(step, done_count, total_count):
            if done_count == 100:
                first_worker.kill()
                stack.enter_context(run_worker(scheduler, late_directory))
            elif done_count == 300:
                second_worker.kill()  # Leaves only the worker that joined after the bundle upload.

        with open_terms(terms_path) as terms, closing(DaskCluster(scheduler.address)) as cluster:
            streaming.place_file(placer, terms, output_path, 5, cluster.map_chunks, replace_workers)
        assert output_path.read_bytes() == expected_path.read_bytes()
        # Unlike rglob, os.walk skips a directory that is deleted while it runs.
        wait_until(
            lambda: not any("/taxograft-" in path for path, *_ in os.walk(late_directory)),
            scheduler.process,
        )

        # The same comparison through the command line, with word vectors as the encoder.
        arguments = "place", FORMAT_1_DIRECTORY / "taxonomy.csv", terms_path, *FAST_MODEL_ARGUMENTS
        arguments += "--top", 3
        result = run_command(*arguments, "--output-format", "csv", "--scheduler", scheduler.address)
        assert "On a cluster, each term is placed on its own" in result.stderr
        run_command(*arguments, "-o", "local.csv", "--no-nest")
        assert result.stdout == (tmp_path / "local.csv").read_text("utf-8")

        examples = REPOSITORY_ROOT / "examples"
        arguments = "classify", examples / "shop.txt", examples / "products.csv"
        arguments += "--examples", examples / "filed-products.csv", "--output-format", "csv"
        result = run_command(*arguments, "--scheduler", scheduler.address)
        assert "item:" in result.stdout and result.stdout == run_command(*arguments).stdout


def test_cluster_without_workers_or_scheduler_times_out(scheduler, monkeypatch):
    monkeypatch.setattr(dask_backend, "WORKER_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(dask_backend, "SCHEDULER_TIMEOUT_SECONDS", 2)
    with closing(DaskCluster(scheduler.address)) as cluster:
        with pytest.raises(TaxograftError, match=f"no workers.*dask worker {scheduler.address}"):
            cluster.count_threads()
        scheduler.process.kill()
        scheduler.process.wait()
        with pytest.raises(TaxograftError, match=f"The run on {scheduler.address} failed"):
            cluster.count_threads()


@pytest.mark.parametrize("template", ["tcp://127.0.0.1:{}", "smoke://127.0.0.1:{}", "127.0.0.1:x"])
def test_invalid_scheduler_address_is_reported(monkeypatch, template):
    monkeypatch.setattr(dask_backend, "SCHEDULER_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # It does not listen, so connections are refused.
        with pytest.raises(TaxograftError, match="Cannot reach a Dask"):
            DaskCluster(template.format(bound_socket.getsockname()[1]))


def copy_job_bundle(placer, directory):
    """Write a job bundle, copy its files as an upload does, and return the copy's directory."""
    paths = write_job_bundle(PlacementJob(placer, 3, ".jsonl"), directory / "client")
    for name, source_path in paths.items():
        target_path = directory / "worker" / name
        target_path.parent.mkdir(parents=True, exist_ok=True)
        target_path.write_bytes(source_path.read_bytes())
    return directory / "worker"


@pytest.mark.parametrize("method", ["ranker", "nearest-sibling"])
def test_worker_does_not_reencode_taxonomy(drinks_taxonomy, encoder, tmp_path, method):
    placer = Placer(drinks_taxonomy, encoder=encoder, method=method)
    bundle_directory, steps = copy_job_bundle(placer, tmp_path), []
    Placer(
        drinks_taxonomy,
        model=bundle_directory / "model",
        encoder=encoder,
        cache=bundle_directory / "cache",
        progress=lambda step, *_: steps.append(step),
    )
    assert steps == []


def test_worker_rejects_bundle_if_results_or_source_differ(tmp_path, monkeypatch):
    taxonomy = load(FORMAT_1_DIRECTORY / "taxonomy.csv")
    placer = Placer(taxonomy, encoder=[FORMAT_1_DIRECTORY / "vectors.txt"] * 2)
    bundle_directory, chunk = copy_job_bundle(placer, tmp_path), [Term("trout", id="1")]
    assert load_job_bundle(bundle_directory)(chunk) == PlacementJob(placer, 3, ".jsonl")(chunk)
    # Simulate a processor that rounds differently.
    monkeypatch.setattr("taxograft.placement.results.round", lambda n, _: n + 1e-6, raising=False)
    with pytest.raises(TaxograftError, match="gives other results"):
        load_job_bundle(bundle_directory)
    (bundle_directory / "source.txt").write_text("different digest")
    with pytest.raises(TaxograftError, match="another version"):
        load_job_bundle(bundle_directory)
