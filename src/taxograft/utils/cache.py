"""The disk cache: arrays in ZIP files written by `np.savez`, and small values in SQLite."""

import hashlib
import json
import logging
import os
import sqlite3
import time
import zipfile
import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from taxograft.utils.files import write_atomically

logger = logging.getLogger(__name__)

# Above MAX_CACHE_BYTES, the least recently used array files are evicted, down to MIN_ENTRY_COUNT.
MAX_CACHE_BYTES = 2 << 30
MIN_ENTRY_COUNT = 3
_STALE_TEMPORARY_SECONDS = 24 * 3600


def compute_content_key(*parts: object) -> str:
    """Return a hash of the JSON-serializable `parts`."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Cache:
    """Results that can be computed again, keyed by content.

    Each entry has a checksum, and a corrupt entry is a cache miss. A failed write logs a warning
    and raises no error.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None:
        directory = directory or os.environ.get("TAXOGRAFT_CACHE")
        self.directory = Path(directory or platformdirs.user_cache_dir("taxograft")).expanduser()
        self._has_warned = False

    def load_arrays(self, key: str) -> dict[str, NDArray[Any]] | None:
        path = self.directory / f"{key}.arrays"
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
                arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
        except Exception:  # A corrupt file can raise many exception types.
            return None
        with suppress(OSError):
            path.touch()  # Eviction is by modification time.
        return arrays

    def store_arrays(self, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store `arrays` as a ZIP file, which has checksums and needs no second copy in memory."""
        with self._suppress_write_errors():
            self._create_directory()
            with write_atomically(self.directory / f"{key}.arrays") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
            # Another process may be evicting the same files.
            with suppress(FileNotFoundError):
                self._evict_entries()

    def delete_arrays(self, key: str) -> None:
        with suppress(OSError):
            (self.directory / f"{key}.arrays").unlink()

    def load_values(self, table: str, keys: Sequence[str]) -> dict[int, bytes]:
        """Return the cached values, by the index of their key in `keys`."""
        query = "SELECT j.key, value.data FROM json_each(?) j JOIN value ON value.id = j.value"
        values = {}
        try:
            with self._open_database(table) as database:
                for index, stored in database.execute(query, [json.dumps(keys)]):
                    is_blob = isinstance(stored, bytes)
                    data = _verify_checksum(keys[index], stored) if is_blob else None
                    if data is None:
                        raise _CorruptValueError
                    values[index] = data
        except (sqlite3.Error, OSError):
            return {}
        return values

    def store_values(self, table: str, values: Iterable[tuple[str, bytes]]) -> None:
        with self._suppress_write_errors():
            self._create_directory()
            with self._open_database(table) as database:
                rows = ((key, _append_checksum(key, data)) for key, data in values)
                database.executemany("INSERT OR REPLACE INTO value VALUES (?, ?)", rows)

    def _evict_entries(self) -> None:
        paths = sorted(self.directory.glob("*.arrays"), key=lambda path: -path.stat().st_mtime)
        cumulative_sizes = list(accumulate(path.stat().st_size for path in paths))
        retained_count = max(bisect(cumulative_sizes, MAX_CACHE_BYTES), MIN_ENTRY_COUNT)
        for path in paths[retained_count:]:
            path.unlink()
        for path in self.directory.glob(".*.tmp"):  # A killed process leaves these.
            if time.time() - path.stat().st_mtime > _STALE_TEMPORARY_SECONDS:
                path.unlink()

    def _create_directory(self) -> None:
        # Private, because vectors reveal much of the text that they were made from.
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def _open_database(self, table: str) -> Iterator[sqlite3.Connection]:
        path = self.directory / f"{table}.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute("PRAGMA page_size = 32768")
                database.execute("PRAGMA cell_size_check = ON")
                database.execute("CREATE TABLE IF NOT EXISTS value (id TEXT PRIMARY KEY, data)")
                yield database
        except sqlite3.DatabaseError as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                path.unlink(missing_ok=True)
            raise

    @contextmanager
    def _suppress_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self._has_warned:
                logger.warning("Cannot write to the cache in %s: %s", self.directory, error)
            self._has_warned = True


class _CorruptValueError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as file:
        array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        file.read()  # zipfile verifies the checksum only at the end of the member.
    return array


def _append_checksum(key: str, data: bytes) -> bytes:
    return data + _compute_checksum(key, data)


def _verify_checksum(key: str, stored: bytes) -> bytes | None:
    """Return `stored` without its 4-byte checksum, or None if the checksum does not match."""
    data = stored[:-4]
    return data if _compute_checksum(key, data) == stored[-4:] else None


def _compute_checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4)
