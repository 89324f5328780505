"""Turn records, which map keys to values, into the headings and rows of a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from taxograft.errors import InputError
from taxograft.formats.tabular.io.delimited import TableRow

# Each row has a cell for every key, so records with keys of their own would take quadratic time.
MAX_KEY_COUNT = 1000
_MAX_LISTED_KEYS = 12


class Record(NamedTuple):
    line: int
    """The 1-based number of the record's first line, or its position in a list."""
    fields: Mapping[str, Any]
    error: str = ""


def collect_keys(name: str, records: Iterable[Record]) -> list[str]:
    """Return the keys of all `records`, in order of appearance. `name` identifies the input."""
    keys: dict[str, Any] = {}
    for record in records:
        keys.update(record.fields)
        if len(keys) > MAX_KEY_COUNT:
            message = f"the records have more than the limit of {MAX_KEY_COUNT:,} different keys."
            raise InputError(name, message, record.line)
    return list(keys)


def iter_record_rows(keys: Sequence[str], records: Iterable[Record]) -> Iterator[TableRow]:
    for line, fields, error in records:
        yield TableRow(line, list(map(fields.get, keys)), error)


def describe_missing_key(expected: str, keys: Sequence[str], noun: str = "key") -> str:
    listed_keys = ", ".join(repr(key[:30]) for key in keys[:_MAX_LISTED_KEYS])
    return f"there is no {noun} {expected}{f' among {listed_keys}' * bool(keys)}."
