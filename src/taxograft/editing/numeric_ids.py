"""Ids that a spreadsheet has rewritten as numbers: 011 as 11, or 04.10 as 4.1."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import cached_property

from taxograft.formats.document import group_by_key

_NUMBER = re.compile(r"\+?\d{1,40}(?:[.,]\d{0,40})?(?:[eE][+-]?\d{1,3})?", re.ASCII)


def _parse_number(text: str) -> Decimal | None:
    """Return the number that a spreadsheet would take `text` for, with either decimal separator."""
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def is_preserved_text(cell: str) -> bool:
    """Whether `cell` has a leading zero, which shows that it was not converted to a number."""
    return re.match(r"0\d", cell) is not None and _parse_number(cell) is not None


def restore_id(cell: str, expected_ids: Collection[str]) -> str:
    """Return the expected id that a spreadsheet has rewritten as `cell`, or else `cell`."""
    matches = [] if cell in expected_ids else NumericIdIndex(expected_ids).find_equal_ids(cell)
    return matches[0] if len(matches) == 1 else cell


class NumericIdIndex:
    """Ids by their numeric value. It is built on the first numeric lookup."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = ids

    def find_equal_ids(self, cell: str) -> list[str]:
        """Return the ids that a spreadsheet could have rewritten as `cell`, itself included."""
        number = None if is_preserved_text(cell) else _parse_number(cell)
        return [] if number is None else self._ids_by_number.get(number, [])

    @cached_property
    def _ids_by_number(self) -> dict[Decimal, list[str]]:
        return group_by_key((n, id) for id in self._ids if (n := _parse_number(id)) is not None)
