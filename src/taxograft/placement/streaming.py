"""Place a file of terms in constant memory, and resume an interrupted run.

A `PlacementJob` turns each chunk of terms into a part of the output, locally or on a worker. The
`OutputJournal` beside the output stores the finished parts.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

import taxograft
from taxograft.errors import InputError
from taxograft.formats.tabular.io.workbook import MAX_CELL_CHARACTERS
from taxograft.formats.terms import TermFile
from taxograft.methods.metadata import serialize_metadata
from taxograft.placement.ids import SOURCE_ID_COLUMN, assign_ids, release_conflicting_id
from taxograft.placement.output import (
    OUTPUT_SUFFIXES,
    OutputPart,
    StatusCounts,
    check_row_count,
    join_parts,
    validate_suffix,
)
from taxograft.placement.placer import CHUNK_SIZE, Placer
from taxograft.taxonomy import Term
from taxograft.utils.cache import compute_content_key
from taxograft.utils.progress import ProgressCallback, ignore_progress

logger = logging.getLogger(__name__)

# A longer input is streamed, and so is not placed jointly.
MAX_IN_MEMORY_TERMS = 10_000

_JOURNAL_SCHEMA = """
PRAGMA page_size = 65536;
PRAGMA secure_delete = OFF;
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS part (job TEXT, headings TEXT, tally TEXT, data BLOB);
COMMIT;
"""

Chunk: TypeAlias = Sequence[Term]
"""Terms that all have ids, since provisional ids must be unique across chunks."""


@dataclass(frozen=True)
class PlacementJob:
    placer: Placer
    top: int
    suffix: str

    def __call__(self, chunk: Chunk) -> OutputPart:
        placements = self.placer.place(chunk, self.top, nest=False)
        return OutputPart.from_placements(placements, self.suffix)

    def compute_key(self) -> str:
        """Return a hash of everything but the terms that the output depends on."""
        taxonomy, model = self.placer.taxonomy, self.placer.fitted_model
        weights_hash = hashlib.sha256()
        for _, array in sorted(model.method.get_state().items()):
            weights_hash.update(np.ascontiguousarray(array).data)
        # The metadata may name the same encoder by another path.
        metadata = serialize_metadata(replace(model.metadata, encoders=[]))
        device, source_digest = model.resources.device, compute_source_digest()
        model_key = metadata, weights_hash.hexdigest(), device, source_digest
        # File order breaks ties among namesakes, and retired ids are not assigned to new terms.
        taxonomy_key = taxonomy.fingerprint, list(taxonomy), list(taxonomy.retired)
        return compute_content_key(model_key, taxonomy_key, self.top, self.suffix)


@cache
def compute_source_digest() -> str:
    """Hash the source code, since the version number is the same between releases."""
    files = Path(taxograft.__file__).parent.rglob("*.py")
    return compute_content_key(sorted(path.read_text("utf-8") for path in files))


class OutputJournal:
    """A SQLite table of the finished output parts, in order. Each insert is atomic."""

    def __init__(self, database: sqlite3.Connection, job_key: str) -> None:
        self._database, self._job_key = database, job_key
        self.counts = StatusCounts({}, [])
        self.headings: list[object] = []
        """The headings of the part with the most columns."""
        if database.execute("DELETE FROM part WHERE job != ?", [job_key]).rowcount:
            logger.info("Starting again: the unfinished run had other terms, options or models.")
        for headings, counts in database.execute("SELECT headings, tally FROM part ORDER BY rowid"):
            self._update_totals(json.loads(headings), StatusCounts(*json.loads(counts)))

    def append_part(self, part: OutputPart) -> None:
        row = self._job_key, json.dumps(part.headings), json.dumps(part.counts), part.data
        self._database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", row)
        self._update_totals(part.headings, part.counts)

    def iter_parts(self) -> Iterator[OutputPart]:
        query = "SELECT data, headings, tally FROM part ORDER BY rowid"
        for data, headings, counts in self._database.execute(query):
            yield OutputPart(data, json.loads(headings), StatusCounts(*json.loads(counts)))

    def _update_totals(self, headings: list[object], counts: StatusCounts) -> None:
        self.headings = max(self.headings, headings, key=len)
        self.counts = self.counts.merge_with(counts)


@contextmanager
def open_journal(output: Path, job_key: str) -> Iterator[OutputJournal]:
    """Lock the journal, and keep it only if it has work to resume. `job_key` hashes the inputs."""
    path = output.with_name(f"{output.name}.partial")
    try:
        path.touch(0o600)  # The output that it will replace may be private.
    except OSError as error:
        raise InputError(path, f"cannot be written ({error.strerror}).") from error
    journal = None
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            database.executescript(_JOURNAL_SCHEMA)
            yield (journal := OutputJournal(database, job_key))
        path.unlink(missing_ok=True)
    except sqlite3.Error as error:
        raise InputError(path, _describe_journal_error(error)) from error
    finally:
        if journal and not journal.counts.term_count:
            path.unlink(missing_ok=True)


def _describe_journal_error(error: sqlite3.Error) -> str:
    code = error.sqlite_errorcode & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return "another run is writing this output. Wait for it, or give the output another name."
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"cannot be written ({error}). Make room on the disk, and run the command again."
    return f"this is not a valid journal of an unfinished run ({error}). Move it or delete it."


JobRunner: TypeAlias = Callable[[PlacementJob, Iterable[Chunk]], Iterable[OutputPart]]
"""Applies a job to each chunk, and returns the parts in order."""


def place_file(
    placer: Placer,
    terms: TermFile,
    output: Path,
    top: int,
    run_job: JobRunner = map,
    progress: ProgressCallback = ignore_progress,
    suffix: str = "",
) -> StatusCounts:
    """Stream the same output as `save(placer.place(terms, top, nest=False), output)`.

    `suffix` selects the format, in place of the suffix of `output`.
    """
    job = PlacementJob(placer, top, suffix or validate_suffix(output, OUTPUT_SUFFIXES))
    job_key = compute_content_key(job.compute_key(), terms.compute_fingerprint())
    with open_journal(output, job_key) as journal:
        if done_count := journal.counts.term_count:
            logger.info("Resuming after %s of %s terms.", f"{done_count:,}", f"{len(terms):,}")
        try:
            if done_count < len(terms):
                progress("Placing", done_count, len(terms))
                for part in run_job(job, iter_chunks(placer, terms, done_count)):
                    journal.append_part(part)
                    progress("Placing", journal.counts.term_count, len(terms))
            join_parts(journal.iter_parts(), journal.headings, output, job.suffix)
        except BaseException:
            if done_count := journal.counts.term_count:
                message = "Stopped after %s terms. The same command goes on from there."
                logger.info(message, f"{done_count:,}")
            raise
        return journal.counts


def check_workbook_limits(terms: TermFile, output: Path) -> None:
    """Check a workbook's limits before placing, rather than after."""
    check_row_count(output, len(terms))
    for number, term in enumerate(terms, 1) if output.suffix.lower() == ".xlsx" else ():
        cells = term.id, term.label, term.definition, "|".join(term.synonyms), *term.extra.values()
        if max(len(str(cell)) for cell in cells) > MAX_CELL_CHARACTERS:
            cause = f"term {number:,} has a cell of more than {MAX_CELL_CHARACTERS:,} characters"
            raise InputError(output, f"{cause}, which a workbook cannot hold. Write CSV instead.")


def iter_chunks(placer: Placer, terms: TermFile, done_count: int) -> Iterator[Chunk]:
    terms_with_ids: Iterable[Term] = terms
    taxonomy = placer.taxonomy
    needs_release = (
        placer.fitted_model.method.ranks_jointly
        and any(id in taxonomy or id in taxonomy.retired for id in terms.iter_ids())
        and any(release_conflicting_id(term, taxonomy) is not term for term in terms)
    )
    if needs_release:
        # Every chunk needs the same columns.
        released = (release_conflicting_id(term, taxonomy) for term in terms)
        terms_with_ids = (
            replace(t, extra={**t.extra, SOURCE_ID_COLUMN: t.extra.get(SOURCE_ID_COLUMN)})
            for t in released
        )
    if needs_release or not all(terms.iter_ids()):  # Tracking the used ids costs memory.
        pairs = assign_ids(terms_with_ids, taxonomy, terms.iter_ids())
        terms_with_ids = (replace(term, id=id) for id, term in pairs)
    remaining = islice(terms_with_ids, done_count, None)
    while chunk := list(islice(remaining, CHUNK_SIZE)):
        yield chunk
