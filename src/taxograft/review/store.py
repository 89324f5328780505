"""The SQLite file that holds a review's entries, its undo steps and the record of its saves.

The SQL avoids recent syntax such as upserts, since Python uses the system's SQLite.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from pydantic import ValidationError

from taxograft.errors import InputError
from taxograft.review import records
from taxograft.review.entries import ReviewEntry
from taxograft.review.saves import ReviewSave, SavedChanges
from taxograft.utils.cache import compute_content_key

STORE_FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"TxGr")
_SCHEMA_V1 = (
    "CREATE TABLE entry (id TEXT PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE step (number INTEGER PRIMARY KEY AUTOINCREMENT, before TEXT NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_UPGRADE_TO_V2 = (
    "CREATE TABLE save (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL)",
    "CREATE TABLE change_count (save INTEGER NOT NULL, kind TEXT NOT NULL, count INTEGER NOT NULL)",
    # `content` is a BLOB, or TEXT for an error message.
    "CREATE TABLE download (save INTEGER NOT NULL, kind TEXT NOT NULL, content NOT NULL)",
)
# Format 3 adds a type of entry record, and changes no table.
_UPGRADE_TO_V3 = ("PRAGMA user_version = 3",)
_CHANGE_TABLES = ("change_count", "download")


def get_default_store_path(taxonomy_path: str, terms_path: str | None) -> Path:
    """Return a path in the user data directory, not the cache: decisions cannot be recomputed.

    `terms_path` is None for an audit.
    """
    paths = filter(None, (taxonomy_path, terms_path))
    key = compute_content_key(*(str(Path(path).resolve()) for path in paths))
    name = "input" if terms_path == "-" else Path(terms_path or "audit").stem[:40]
    return platformdirs.user_data_path("taxograft") / "reviews" / f"{name}-{key[:12]}.sqlite"


class ReviewStore:
    """A review's database. Each write is one durable transaction. The class is not thread-safe.

    If `format_version` is outdated, call `migrate_schema` before any write or access to saves.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.format_version = path, STORE_FORMAT_VERSION
        with self._translate_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A second process would overwrite entries from its own in-memory copy.
            self._lock = FileLock(f"{path.resolve()}.lock", timeout=0, thread_local=False)
            self._lock.acquire()
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = EXTRA")
            self._check_format()

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def load_entries(self) -> list[ReviewEntry]:
        with self._translate_errors():
            rows = self._database.execute("SELECT record FROM entry ORDER BY rowid")
            return [records.decode_entry(record) for (record,) in rows]

    def load_step_numbers(self, max_count: int) -> list[int]:
        """Return the numbers of the last `max_count` undo steps, in ascending order."""
        query = "SELECT number FROM step ORDER BY number DESC LIMIT ?"
        with self._translate_errors():
            return sorted(number for (number,) in self._database.execute(query, [max_count]))

    def load_step(self, step: int) -> dict[str, ReviewEntry | None]:
        """Return the entries as they were before `step`, with None for those that it created."""
        with self._translate_errors():
            rows = self._database.execute("SELECT before FROM step WHERE number = ?", [step])
            return next((records.decode_step(record) for (record,) in rows), {})

    def record_step(
        self, previous_entries: dict[str, ReviewEntry | None], new_entries: Iterable[ReviewEntry]
    ) -> list[ReviewEntry]:
        """Store an undo step, and return `new_entries` with its number as their version."""
        with self._translate_errors(), self._database as database:
            row = [records.encode_step(previous_entries)]
            step = database.execute("INSERT INTO step (before) VALUES (?)", row).lastrowid
            entries = [replace(entry, version=step or 0) for entry in new_entries]
            self._upsert_entries(entries)
        return entries

    def update_entries(
        self, entries: Iterable[ReviewEntry], deleted_ids: Sequence[str], undone_step: int = 0
    ) -> None:
        """Write and delete entries without adding an undo step, and delete `undone_step`."""
        with self._translate_errors(), self._database as database:
            self._upsert_entries(entries)
            database.executemany("DELETE FROM entry WHERE id = ?", zip(deleted_ids))
            database.execute("DELETE FROM step WHERE number = ?", [undone_step])

    def migrate_schema(self, saves: Iterable[ReviewSave]) -> None:
        """Upgrade in one transaction. `saves` are those that format 1 made without a record."""
        with self._translate_errors(), self._database:
            self._begin_schema_change(_UPGRADE_TO_V2 * (self.format_version < 2) + _UPGRADE_TO_V3)
            for save in saves:
                self._insert_save_row(save)
        self.format_version = STORE_FORMAT_VERSION

    def load_saves(self) -> list[ReviewSave]:
        with self._translate_errors():
            rows = self._database.execute("SELECT number, record FROM save ORDER BY number")
            return [records.decode_save(number, record) for number, record in rows]

    def insert_save(self, save: ReviewSave, changes: SavedChanges | None) -> ReviewSave:
        """Return `save` with its number."""
        with self._translate_errors(), self._database as database:
            number = self._insert_save_row(save)
            if changes:
                # The previous changes stay, in case this save fails and is deleted.
                table_values = (changes.counts, changes.downloads)
                for table, values in zip(_CHANGE_TABLES, table_values, strict=True):
                    database.execute(
                        f"DELETE FROM {table} WHERE save < (SELECT max(save) FROM {table})"
                    )
                    rows = ((number, kind, value) for kind, value in values.items())
                    database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        return replace(save, number=number)

    def update_saves(self, saves: Iterable[ReviewSave]) -> None:
        with self._translate_errors(), self._database as database:
            rows = ((records.encode_save(save), save.number) for save in saves)
            database.executemany("UPDATE save SET record = ? WHERE number = ?", rows)

    def delete_save(self, save: ReviewSave) -> None:
        with self._translate_errors(), self._database as database:
            database.execute("DELETE FROM save WHERE number = ?", [save.number])
            for table in _CHANGE_TABLES:
                database.execute(f"DELETE FROM {table} WHERE save = ?", [save.number])

    def load_last_changes(self) -> SavedChanges | None:
        """Return the changes of the latest save that had any."""
        clause = "WHERE save = (SELECT max(save) FROM download) ORDER BY rowid"
        with self._translate_errors():
            counts = dict(self._database.execute(f"SELECT kind, count FROM change_count {clause}"))
            downloads = dict(self._database.execute(f"SELECT kind, content FROM download {clause}"))
        return SavedChanges(counts, downloads) if downloads else None

    def _insert_save_row(self, save: ReviewSave) -> int | None:
        row = [records.encode_save(save)]
        return self._database.execute("INSERT INTO save (record) VALUES (?)", row).lastrowid

    def _upsert_entries(self, entries: Iterable[ReviewEntry]) -> None:
        # INSERT OR REPLACE would change the rowid, which keeps the entries in order.
        rows = [(records.encode_entry(entry), entry.id) for entry in entries]
        self._database.executemany("UPDATE entry SET record = ? WHERE id = ?", rows)
        self._database.executemany("INSERT OR IGNORE INTO entry (record, id) VALUES (?, ?)", rows)

    def _begin_schema_change(self, statements: Iterable[str]) -> None:
        """Run `statements` in an explicit transaction, since sqlite3 opens none for DDL."""
        for statement in ("BEGIN", *statements):
            self._database.execute(statement)

    def _check_format(self) -> None:
        application_id, version, schema_version = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        self.format_version = version or STORE_FORMAT_VERSION
        if not (application_id or version or schema_version):
            with self._database:
                self._begin_schema_change((*_SCHEMA_V1, *_UPGRADE_TO_V2, *_UPGRADE_TO_V3))
        elif application_id != _APPLICATION_ID:
            message = "this file is not a review store. Pass a different --store."
            raise InputError(self.path, message)
        elif version > STORE_FORMAT_VERSION:
            cause = f"this review has format {version}, from a newer Taxograft"
            raise InputError(self.path, f"{cause}. Upgrade to open it.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout as error:
            message = "this review is running already. Use its page, or stop it first."
            raise InputError(self.path, message) from error
        except (OSError, sqlite3.Error, ValidationError) as error:
            reason = "it is damaged" if isinstance(error, ValidationError) else error
            raise InputError(self.path, f"the review's store cannot be used ({reason}).") from error
