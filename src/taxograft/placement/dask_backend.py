"""Run a placement job on a Dask cluster.

The client packs the job as a bundle of files. Each worker receives the bundle through a plugin,
checks that it reproduces the client's results, and deletes it when the client disconnects.
"""

import logging
import pickle
import secrets
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from taxograft.encoders import Encoder, EncoderInput, Vectors, list_encoder_files
from taxograft.errors import MissingExtraError, TaxograftError
from taxograft.methods import CLASSIFIER_METHOD, MethodResources
from taxograft.placement.output import OutputPart
from taxograft.placement.placer import Placer
from taxograft.placement.streaming import Chunk, PlacementJob, compute_source_digest
from taxograft.taxonomy import Concept, Taxonomy, Term
from taxograft.utils.progress import ProgressCallback, ignore_progress

try:
    from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker
except ImportError as error:
    raise MissingExtraError("--scheduler", "dask") from error

logger = logging.getLogger(__name__)

PROBE_TERM_COUNT = 32
# Seconds to wait for the scheduler to respond, and for a worker to join it.
SCHEDULER_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 30
# One message cannot hold gigabytes of vectors.
_MAX_BLOCK_BYTES = 1 << 26

# Only Dask carries this pickle, and all of its messages are pickles already.
_MANIFEST_FILE = "manifest.pickle"
_SOURCE_DIGEST_FILE = "source.txt"
_MODEL_DIRECTORY = "model"
_CACHE_DIRECTORY = "cache"


class _JobManifest(NamedTuple):
    placer_class: type[Placer]
    concepts: list[Concept]
    encoders: list[str]
    device: str
    top: int
    suffix: str
    probe_terms: Chunk
    expected: OutputPart


def write_job_bundle(job: PlacementJob, directory: Path) -> dict[str, Path]:
    """Return the bundle's files by relative name. Generated ones are written to `directory`."""
    taxonomy, model = job.placer.taxonomy, job.placer.fitted_model
    resources, metadata = model.resources, model.metadata
    job.placer.save(directory / _MODEL_DIRECTORY)
    # The saved states of these two methods already hold the concept vectors.
    if metadata.method not in ("ranker", CLASSIFIER_METHOD):
        # Loading the model fills this cache with the vectors that each worker would compute.
        Placer(
            taxonomy,
            model=directory / _MODEL_DIRECTORY,
            encoder=_CacheBackedEncoder(resources),
            cache=directory / _CACHE_DIRECTORY,
        )
    files: dict[str, Path] = {}
    encoders = []
    for index, source in enumerate(resources.encoder.sources):
        entry, paths = list_encoder_files(source, metadata.device)
        files |= {f"encoder-{index}/{name}": path for name, path in paths.items()}
        encoders.append(f"encoder-{index}/{entry}")
    probe_concepts = taxonomy.sorted_concepts[:: 1 + len(taxonomy) // PROBE_TERM_COUNT]
    probe_terms = [Term.from_concept(concept) for concept in probe_concepts]
    manifest = _JobManifest(
        placer_class=type(job.placer),
        concepts=list(taxonomy.values()),
        encoders=encoders,
        device=resources.device,
        top=job.top,
        suffix=job.suffix,
        probe_terms=probe_terms,
        expected=job(probe_terms),
    )
    (directory / _MANIFEST_FILE).write_bytes(pickle.dumps(manifest))
    (directory / _SOURCE_DIGEST_FILE).write_text(compute_source_digest())
    generated_paths = filter(Path.is_file, directory.rglob("*"))
    return files | {path.relative_to(directory).as_posix(): path for path in generated_paths}


def load_job_bundle(directory: Path) -> PlacementJob:
    """Load the job, and check that it reproduces the client's results on the probe terms."""
    if (directory / _SOURCE_DIGEST_FILE).read_text() != compute_source_digest():
        raise TaxograftError("It has another version of Taxograft. Install the same everywhere.")
    manifest: _JobManifest = pickle.loads((directory / _MANIFEST_FILE).read_bytes())
    placer = manifest.placer_class(
        Taxonomy(manifest.concepts),
        model=directory / _MODEL_DIRECTORY,
        encoder=[directory / name for name in manifest.encoders],
        cache=directory / _CACHE_DIRECTORY,
        device=manifest.device,
    )
    job = PlacementJob(placer, manifest.top, manifest.suffix)
    if job(manifest.probe_terms) != manifest.expected:
        raise TaxograftError(
            "It gives other results than this machine. Use the same kind of processor, and the "
            "same versions of NumPy, ONNX Runtime and PyTorch."
        )
    return job


class _CacheBackedEncoder(Encoder):
    """An encoder that reads vectors through the client's disk cache."""

    def __init__(self, resources: MethodResources) -> None:
        self._resources, self.key = resources, resources.encoder.key

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        return self._resources.encode_texts(texts)

    def get_encoded_fields(self, text: EncoderInput) -> tuple[str, str]:
        return self._resources.encoder.get_encoded_fields(text)

    def get_vocabulary(self) -> Sequence[str]:
        return self._resources.encoder.get_vocabulary()


_jobs_by_bundle: dict[str, PlacementJob] = {}
_unpack_lock = threading.Lock()


@dataclass
class BundleBlockPlugin(WorkerPlugin):
    """A block of one file in a bundle. As a plugin it also reaches workers that join later."""

    bundle_name: str
    file: str
    offset: int
    data: bytes = field(repr=False)

    def setup(self, worker: Any) -> None:
        path = Path(worker.local_directory, self.bundle_name, self.file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(self.offset)
            file.write(self.data)
        self.data = b""

    def teardown(self, worker: Any) -> None:
        _jobs_by_bundle.pop(self.bundle_name, None)
        shutil.rmtree(Path(worker.local_directory, self.bundle_name), ignore_errors=True)


@dataclass
class BundleCleanupPlugin(SchedulerPlugin):
    """Deletes a bundle when its client disconnects, which a killed client cannot do itself."""

    name: str
    client: str

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            for block in [name for name in scheduler.worker_plugins if name.startswith(self.name)]:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, block)
            scheduler.remove_plugin(self.name)


def place_chunk(bundle_name: str, chunk: Chunk) -> OutputPart:
    worker = get_worker()
    with _unpack_lock:
        if bundle_name not in _jobs_by_bundle:
            bundle_directory = Path(worker.local_directory, bundle_name)
            try:
                _jobs_by_bundle[bundle_name] = load_job_bundle(bundle_directory)
            except (TaxograftError, OSError) as error:
                message = f"The worker {worker.address} cannot run the job. {error}"
                raise TaxograftError(message) from error
        job = _jobs_by_bundle[bundle_name]
    return job(chunk)


class DaskCluster:
    def __init__(self, address: str) -> None:
        try:
            self._client = Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise TaxograftError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that "
                "dask scheduler printed, such as tcp://127.0.0.1:8786."
            ) from error
        self._address = address

    def close(self) -> None:
        self._client.close()

    def count_threads(self) -> int:
        """Return the cluster's thread count, waiting for a worker if it has none."""
        start_time = None
        with self._translate_errors():
            while not (thread_count := sum(self._client.nthreads().values())):
                if start_time is None:
                    message = "Waiting up to %d seconds for a worker to join."
                    logger.info(message, WORKER_TIMEOUT_SECONDS)
                    start_time = time.monotonic()
                elif time.monotonic() - start_time > WORKER_TIMEOUT_SECONDS:
                    raise TaxograftError(
                        f"The scheduler has no workers. Start some: dask worker {self._address}"
                    )
                time.sleep(0.2)
        return int(thread_count)

    def map_chunks(self, job: PlacementJob, chunks: Iterable[Chunk]) -> Iterator[OutputPart]:
        """Yield the parts in order. Dask runs a lost worker's chunks again elsewhere."""
        with self._translate_errors():
            bundle_name = self._upload_bundle(job)
            executor: Executor = self._client.get_executor(pure=False)
            # Enough chunks are in flight to keep the workers busy, and no more.
            pending: deque[Future[OutputPart]] = deque()
            for chunk in chunks:
                pending.append(executor.submit(place_chunk, bundle_name, chunk))
                while len(pending) > 2 * self.count_threads():
                    yield self._wait_for_result(pending.popleft())
            while pending:
                yield self._wait_for_result(pending.popleft())

    def _upload_bundle(self, job: PlacementJob) -> str:
        bundle_name = f"taxograft-{secrets.token_hex(8)}"
        self._client.register_plugin(BundleCleanupPlugin(bundle_name, self._client.id))
        with tempfile.TemporaryDirectory() as directory:
            for name, path in write_job_bundle(job, Path(directory)).items():
                with path.open("rb") as file:
                    for offset in range(0, path.stat().st_size or 1, _MAX_BLOCK_BYTES):
                        data = file.read(_MAX_BLOCK_BYTES)
                        block = BundleBlockPlugin(bundle_name, name, offset, data)
                        self._client.register_plugin(block, f"{bundle_name}/{name}@{offset}")
        return bundle_name

    def _wait_for_result(self, future: Future[OutputPart]) -> OutputPart:
        while not wait([future], timeout=1).done:
            self.count_threads()  # Raises if no worker is left, instead of waiting forever.
        return future.result()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TaxograftError:
            raise
        except ImportError as error:
            raise TaxograftError(
                f"The cluster lacks a package ({error}). Install the same Taxograft for the "
                "scheduler and for every worker."
            ) from error
        except KilledWorker as error:
            raise TaxograftError(
                "Several workers died on the same terms. Look at their logs, and give them more "
                "memory with --memory-limit."
            ) from error
        except Exception as error:
            # A client that has lost its scheduler raises errors of many kinds.
            if not isinstance(error, OSError | CancelledError) and self._client.status == "running":
                raise
            reason = str(error).strip().partition("\n")[0] or "the connection was lost"
            raise TaxograftError(f"The run on {self._address} failed ({reason}).") from error
