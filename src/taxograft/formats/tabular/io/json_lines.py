"""Read records from JSON Lines, from the indented objects that jq prints, or from an array."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from taxograft.errors import InputError
from taxograft.formats.tabular.io import workbook
from taxograft.formats.tabular.io.cells import DEPTH_MESSAGE, MAX_VALUE_DEPTH
from taxograft.formats.tabular.io.records import Record
from taxograft.formats.text.source import SourceFile

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_START = re.compile(rf"\s*+(?:\[\s*+)?\{{\s*+{_STRING}\s*+:|\s*+\[\s*+{_STRING}\s*+[,\]]")
_WHITESPACE = re.compile(r"\s*")


class _WrittenFloat(float):
    """A number that prints as it was written, since the ids 4.1 and 4.10 differ."""

    text: str

    def __str__(self) -> str:
        return self.text


def _parse_float(text: str) -> float | str:
    if not math.isfinite(number := float(text)):
        return text
    if number.is_integer() or repr(number) == text:
        return number
    written_number = _WrittenFloat(number)
    written_number.text = text
    return written_number


# Python writes a missing value as NaN, although JSON has no such constant.
_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_constant=lambda _: None, strict=False)


def has_json_records(source: SourceFile) -> bool:
    if workbook.is_workbook(source):
        return False
    return source.suffix in JSON_SUFFIXES or _JSON_START.match(source.text) is not None


def iter_json_records(
    name: str,
    lines: Iterable[str],
    convert_fields: Callable[[Mapping[str, Any]], Mapping[str, Any]],
    string_key: str = "",
) -> Iterator[Record]:
    """Yield the records of the input `name`. A string is a record with the key `string_key`.

    In JSON Lines, an invalid line is a record with an `error`. If records span lines, nothing
    after a syntax error can be read, so `InputError` is raised.
    """
    numbered_lines = enumerate(lines, 1)
    head = list(islice((pair for pair in numbered_lines if pair[1].strip()), 2))
    if _has_one_record_per_line([line.strip() for _, line in head]):
        values = _iter_line_values(chain(head, numbered_lines))
    else:
        line_by_number = dict(head)
        head_lines = (line_by_number.get(number, "") for number in range(1, head[-1][0] + 1))
        text = "\n".join(chain(head_lines, (line for _, line in numbered_lines)))
        values = _iter_document_values(name, text)
    for line, value, error in values:
        if string_key and isinstance(value, str):
            yield Record(line, {string_key: value})
        elif error or not isinstance(value, dict):
            yield Record(line, {}, error or 'a record must be an object, as in {"label": "tea"}')
        else:
            yield Record(line, convert_fields(value))


def _has_one_record_per_line(head: list[str]) -> bool:
    """Decide by the first two lines, either of which may be invalid."""
    first_line, second_line = [*head, "", ""][:2]
    if first_line.startswith("["):
        return False
    is_complete = first_line.startswith(("{", '"')) and first_line.endswith(("}", '"'))
    return is_complete or not second_line or second_line.startswith("{")


def _iter_line_values(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any, str]]:
    for number, line in lines:
        if line and not line.isspace():
            try:
                value = _DECODER.decode(line)
                yield number, value, DEPTH_MESSAGE * _is_too_deep(value, line)
            except (ValueError, RecursionError) as error:
                yield number, None, _describe_error(error)


def _iter_document_values(name: str, text: str) -> Iterator[tuple[int, Any, str]]:
    """Yield each top-level value with its first line. An array yields its items instead."""
    offset, line = 0, 1

    def advance_to(end: int) -> str:
        """Skip the white space at `end`, and return the next character."""
        nonlocal offset, line
        end = match.end() if (match := _WHITESPACE.match(text, end)) else end
        offset, line = end, line + text.count("\n", offset, end)
        return text[offset : offset + 1]

    def read_value() -> tuple[int, Any, str]:
        first_line, start = line, offset
        value, end = _DECODER.raw_decode(text, offset)
        advance_to(end)
        return first_line, value, DEPTH_MESSAGE * _is_too_deep(value, text[start:end])

    try:
        while character := advance_to(offset):
            if character != "[":
                yield read_value()
                continue
            advance_to(offset + 1)
            while not text.startswith("]", offset):
                yield read_value()
                if text.startswith(",", offset):
                    advance_to(offset + 1)
                elif not text.startswith("]", offset):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, offset)
            advance_to(offset + 1)
    except (ValueError, RecursionError) as error:
        error_line = getattr(error, "lineno", line)
        raise InputError(name, f"{_describe_error(error)}.", error_line) from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return DEPTH_MESSAGE if isinstance(error, RecursionError) else "a number has too many digits"


def _is_too_deep(value: Any, text: str) -> bool:
    """Whether the values of the record, which was parsed from `text`, exceed MAX_VALUE_DEPTH."""
    if not isinstance(value, dict) or text.count("[") + text.count("{") <= MAX_VALUE_DEPTH:
        return False
    containers: list[Any] = [value]
    for _ in range(MAX_VALUE_DEPTH + 1):
        containers = [
            item
            for container in containers
            for item in (container.values() if type(container) is dict else container)
            if type(item) is dict or type(item) is list
        ]
        if not containers:
            return False
    return True
