"""Read a file within size limits, decode it, and edit it while preserving all other bytes."""

import codecs
import gzip
import io
import logging
import re
import sys
import zlib
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import chardet

from taxograft.errors import InputError
from taxograft.formats.text.edits import TextEdit, splice_text
from taxograft.taxonomy.graph import READER_VERSION

logger = logging.getLogger(__name__)

GZIP_MAGIC = b"\x1f\x8b"
MAX_INPUT_BYTES = 1 << 30
MAX_NESTING_DEPTH = 1000
MAX_COMPRESSION_RATIO = 200
_MIN_DECOMPRESSION_LIMIT_BYTES = 1 << 26
SIZE_LIMIT_MESSAGE = f"the input is larger than the limit of {MAX_INPUT_BYTES >> 30} GiB."
DEPTH_LIMIT_MESSAGE = (
    f"the content is nested deeper than the limit of {MAX_NESTING_DEPTH:,} levels."
)
DECOMPRESSION_LIMIT_MESSAGE = (
    f"the decompressed data is larger than the limit of {MAX_INPUT_BYTES >> 30} GiB, "
    f"or of {MAX_COMPRESSION_RATIO} times its compressed size."
)

# These codecs neither add nor remove a byte order mark, so the original one can be preserved.
_CODECS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE_END = re.compile(r"\r\n?|\n")


def compute_max_decompressed_size(compressed_size: int) -> int:
    """Return the limit in bytes. Real files compress up to about 50-fold, and small ones more."""
    return min(
        MAX_INPUT_BYTES,
        max(MAX_COMPRESSION_RATIO * compressed_size, _MIN_DECOMPRESSION_LIMIT_BYTES),
    )


@contextmanager
def translate_read_errors(name: str | PathLike[str]) -> Iterator[None]:
    """Convert I/O and gzip errors to an InputError for the file `name`."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            name, f"this gzip file is damaged ({error}). Download it again."
        ) from error
    except OSError as error:
        raise InputError(name, f"cannot be read ({error.strerror}). Check the path.") from error


def get_stdin_buffer() -> BinaryIO:
    if sys.stdin is None:
        raise InputError("standard input", "it is closed. Pipe data to it, or pass a file path.")
    return sys.stdin.buffer


@dataclass(frozen=True)
class SourceFile:
    """The bytes of an input, and their decoded text. `name` identifies it in messages."""

    name: str
    data: bytes
    compressed_data: bytes = b""
    """The original bytes, if `data` was decompressed from them."""
    known_encoding: str = ""
    """The encoding of `data`, or "" to detect it."""
    uses_quoting: bool | None = None
    """Whether the whole TSV file uses quoting, if `data` is only its start, and otherwise None."""
    reader_version: int = READER_VERSION
    """An earlier version reproduces the taxonomy that a saved model was trained on."""
    is_copy: bool = False
    """Whether this derives from another source, whose log messages must not be repeated."""

    def __post_init__(self) -> None:
        if len(self.data) > MAX_INPUT_BYTES:
            raise self.make_error(SIZE_LIMIT_MESSAGE)
        if not self.data or self.data.isspace():
            raise self.make_error("this is empty. Check that it is the right file and was saved.")

    @classmethod
    def from_path(cls, path: str | PathLike[str]) -> "SourceFile":
        with translate_read_errors(path):
            if Path(path).stat().st_size > MAX_INPUT_BYTES:
                raise InputError(path, SIZE_LIMIT_MESSAGE)
            with Path(path).open("rb") as file:
                return cls(str(path), file.read(MAX_INPUT_BYTES + 1))._decompress_gzip()

    @classmethod
    def from_stdin(cls) -> "SourceFile":
        data = get_stdin_buffer().read(MAX_INPUT_BYTES + 1)
        return cls("standard input", data)._decompress_gzip()

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def encoding(self) -> str:
        if self.known_encoding:
            return self.known_encoding
        era = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
        detected = chardet.detect(self.data, encoding_era=era, max_bytes=len(self.data))["encoding"]
        if detected and not detected.lower().startswith(("utf", "ascii")):
            logger.info(
                "%s is read as %s. If accents look wrong, save it as UTF-8.", self.name, detected
            )
        return "utf-8" if detected in (None, "ascii") else str(detected)

    @cached_property
    def text(self) -> str:
        """The decoded content, with every line ending normalized to a line feed."""
        try:
            text = self.data.decode(self.encoding)
        except UnicodeDecodeError as error:
            raise self.make_error(
                "this is not text. Decompress it, or export it as text."
            ) from error
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if text.startswith("```"):  # Blank out Markdown code fences, preserving offsets.
            return re.sub(r"(?m)^```\w*$", lambda fence: " " * len(fence[0]), text)
        return text

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def get_line_number(self, offset: int) -> int:
        return bisect(self.line_starts, offset)

    def get_line_span(self, first_line: int, last_line: int) -> tuple[int, int]:
        """Return the offsets in `text` of an inclusive, 1-based line range, without the newline."""
        starts = self.line_starts
        end = starts[last_line] - 1 if last_line < len(starts) else len(self.text)
        return starts[first_line - 1], end

    def apply_edits(self, edits: Iterable[TextEdit], errors: str = "strict") -> "SourceFile":
        """Return a copy with `edits` applied, in the original encoding and line endings.

        The offsets of `edits` refer to `text`. `errors` is the error handler for encoding.
        """
        bom = next((bom for bom in _CODECS_BY_BOM if self.data.startswith(bom)), b"")
        codec = _CODECS_BY_BOM.get(bom, self.encoding.removesuffix("-sig"))
        raw_text = self.data[len(bom) :].decode(codec)
        if bom + raw_text.encode(codec) != self.data:
            raise self.make_error(
                f"re-encoding it as {codec} would change its bytes. Save it as UTF-8."
            )
        crlf_offsets = [match.start() - i for i, match in enumerate(re.finditer("\r\n", raw_text))]
        first_ending = _LINE_END.search(raw_text)

        def convert_edit(edit: TextEdit) -> TextEdit:
            """Convert the offsets and line endings from those of `text` to those of the file."""
            start, end = (offset + bisect_left(crlf_offsets, offset) for offset in edit[:2])
            # In a file of one line, each search would scan to the end.
            ending = (
                (_LINE_END.search(raw_text, start) or first_ending) if "\n" in edit.text else None
            )
            return TextEdit(start, end, edit.text.replace("\n", ending[0] if ending else "\n"))

        data = bom + splice_text(raw_text, map(convert_edit, edits)).encode(codec, errors)
        return SourceFile(self.name, data, known_encoding=self.encoding, is_copy=True)

    def make_error(self, message: str, line: int | None = None) -> InputError:
        return InputError(self.name, message, line)

    def _decompress_gzip(self) -> "SourceFile":
        if not self.data.startswith(GZIP_MAGIC):
            return self
        max_size = compute_max_decompressed_size(len(self.data))
        with translate_read_errors(self.name):
            data = gzip.GzipFile(fileobj=io.BytesIO(self.data)).read(max_size + 1)
        if len(data) > max_size:
            raise self.make_error(DECOMPRESSION_LIMIT_MESSAGE)
        return SourceFile(self.name, data, self.data)
