"""Copy input that may not fit in memory to a temporary file, and read it in chunks."""

import gzip
import hashlib
import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO

from taxograft.errors import InputError
from taxograft.formats.tabular.io import delimited, workbook
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.table import Table, stringify_cell
from taxograft.formats.text.source import (
    DECOMPRESSION_LIMIT_MESSAGE,
    GZIP_MAGIC,
    MAX_INPUT_BYTES,
    SIZE_LIMIT_MESSAGE,
    SourceFile,
    compute_max_decompressed_size,
    get_stdin_buffer,
    translate_read_errors,
)

# This is several times the field size limit of `csv`, so one further chunk is enough to distinguish
# a quoted cell that continues from one that is never closed.
CHUNK_SIZE_BYTES = 1 << 19


class InputSpool:
    """An input that `head` holds in memory. In `_FileSpool`, `head` is only the first chunk."""

    def __init__(self, head: SourceFile) -> None:
        self.head = head

    def compute_digest(self) -> str:
        return hashlib.sha256(self.head.data).hexdigest()

    def read_source(self) -> SourceFile:
        """Return the whole input, in memory."""
        return self.head

    def iter_lines(self) -> Iterable[str]:
        return self.head.text.split("\n")

    def iter_rows(self, table: Table) -> Iterable[TableRow]:
        """Return the data rows of the whole input, for a `table` that was detected in `head`."""
        return table.rows


class _FileSpool(InputSpool):
    """An input in a temporary file. Iterators use one file position, so only one may be active."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file = name, file
        self._text_stream = io.TextIOWrapper(
            file, SourceFile(name, _read_encoding_sample(file)).encoding
        )
        first_chunk = "".join(next(self._iter_chunks()))
        # Each sample includes the first chunk, which shows whether every cell is quoted.
        samples = (first_chunk + "".join(chunk) for chunk in self._iter_chunks())
        is_quoted = all(delimited.uses_quoting(sample) for sample in samples if '"' in sample)
        super().__init__(SourceFile(name, first_chunk.encode("utf-8-sig"), uses_quoting=is_quoted))

    def compute_digest(self) -> str:
        self._file.seek(0)
        digest = hashlib.sha256()
        while block := self._file.read(CHUNK_SIZE_BYTES):
            digest.update(block)
        return digest.hexdigest()

    def read_source(self) -> SourceFile:
        self._file.seek(0)
        return SourceFile(self._name, self._file.read())

    def iter_lines(self) -> Iterable[str]:
        return (line[:-1] for chunk in self._iter_chunks() for line in chunk)

    def iter_rows(self, table: Table) -> Iterator[TableRow]:
        header_cells = None
        for row in self._parse_rows(table.delimiter):
            if row.line == table.header_line and len(table.headings) > 1:
                header_cells = row.cells
            elif (
                row.line > table.header_line
                and row.cells != header_cells
                and any(map(stringify_cell, row.cells))
            ):
                yield row

    def _parse_rows(self, delimiter: str) -> Iterator[TableRow]:
        pending_lines: list[str] = []
        line_offset = 0
        for chunk in chain(self._iter_chunks(), [[]]):
            lines = pending_lines + chunk
            consumed_count = len(lines)
            for row in delimited.read_rows("".join(lines), delimiter, self.head.uses_quoting):
                # A quote may close in the next chunk, so report an error only on the second try.
                if row.error and row.line > len(pending_lines):
                    consumed_count = row.line - 1
                    break
                yield TableRow(line_offset + row.line, *row[1:])
            pending_lines, line_offset = lines[consumed_count:], line_offset + consumed_count

    def _iter_chunks(self) -> Iterator[list[str]]:
        """Yield lists of complete lines, extended if possible to end outside a quoted cell."""
        self._text_stream.seek(0)
        try:
            while lines := self._text_stream.readlines(CHUNK_SIZE_BYTES):
                quote_count, remaining_size = "".join(lines).count('"'), CHUNK_SIZE_BYTES
                while (
                    quote_count % 2
                    and remaining_size > 0
                    and (line := self._text_stream.readline())
                ):
                    lines.append(line)
                    quote_count += line.count('"')
                    remaining_size -= len(line)
                lines[-1] = lines[-1].removesuffix("\n") + "\n"
                yield lines
        except UnicodeError as error:
            message = "this is not text in a single encoding. Decompress it, or save it as UTF-8."
            raise InputError(self._name, message) from error


@contextmanager
def open_spool(path: str | PathLike[str]) -> Iterator[InputSpool]:
    """Yield a decompressed snapshot of a file, or of standard input if `path` is "-"."""
    name = "standard input" if path == "-" else str(path)
    with ExitStack() as stack:
        with translate_read_errors(name):
            stream = (
                get_stdin_buffer() if path == "-" else stack.enter_context(Path(path).open("rb"))
            )
            file, size = stack.enter_context(
                _copy_to_temporary_file(name, stream, MAX_INPUT_BYTES, SIZE_LIMIT_MESSAGE)
            )
            if _read_head(file).startswith(GZIP_MAGIC):
                gzip_file = gzip.GzipFile(fileobj=file, mode="rb")
                file, size = stack.enter_context(
                    _copy_to_temporary_file(
                        name,
                        gzip_file,
                        compute_max_decompressed_size(size),
                        DECOMPRESSION_LIMIT_MESSAGE,
                    )
                )
        head = SourceFile(name, _read_head(file))
        # Opening a workbook and removing Markdown fences both require the whole input.
        if size <= CHUNK_SIZE_BYTES or workbook.is_workbook(head) or b"```" in head.data[:6]:
            yield InputSpool(SourceFile(name, file.read()))
        else:
            yield _FileSpool(name, file)


@contextmanager
def _copy_to_temporary_file(
    name: str, stream: IO[bytes] | gzip.GzipFile, max_size: int, limit_message: str
) -> Iterator[tuple[IO[bytes], int]]:
    """Yield the copy and its size in bytes. `limit_message` is the error above `max_size`."""
    file, size = tempfile.SpooledTemporaryFile(CHUNK_SIZE_BYTES), 0  # noqa: SIM115
    try:
        while block := stream.read(CHUNK_SIZE_BYTES):
            if (size := size + len(block)) > max_size:
                raise InputError(name, limit_message)
            try:
                file.write(block)
                file.flush()
            except OSError as error:
                error_message = f"cannot be copied to a temporary file ({error.strerror})"
                raise InputError(
                    name, f"{error_message}. Free disk space, or set TMPDIR."
                ) from error
        yield file, size
    finally:
        with suppress(OSError):  # On a full disk, closing retries the failed write.
            file.close()


def _read_head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(CHUNK_SIZE_BYTES)
    file.seek(0)
    return head


def _read_encoding_sample(file: IO[bytes]) -> bytes:
    """Return the first chunk and the later lines that are not valid UTF-8."""
    head = _read_head(file)
    if b"\0" in head:  # UTF-16 and UTF-32 cannot be split at a line feed byte.
        return head
    sample = bytearray(b"".join(file.readlines(CHUNK_SIZE_BYTES)))
    while len(sample) < 2 * CHUNK_SIZE_BYTES and (lines := file.readlines(CHUNK_SIZE_BYTES)):
        if not _is_utf8(b"".join(lines)):
            sample += b"".join(line for line in lines if not _is_utf8(line))
    return bytes(sample)


def _is_utf8(data: bytes) -> bool:
    return len(data.decode(errors="ignore").encode()) == len(data)
