"""Convert the values of workbooks, records and data frames to cells and to text."""

import json
from collections.abc import Mapping
from typing import Any

MAX_VALUE_DEPTH = 32
DEPTH_MESSAGE = f"a value is nested deeper than the limit of {MAX_VALUE_DEPTH} levels"

_PLAIN_TYPES = frozenset({str, int, bool, type(None)})


def stringify_cell(cell: object) -> str:
    """Return a cell as one line of text. Workbooks store integers, such as ids, as floats."""
    if not isinstance(cell, str):
        is_integer = isinstance(cell, float) and cell.is_integer()
        cell = "" if cell is None else f"{cell:.0f}" if is_integer else str(flatten_value(cell))
    # Most cells are already normalized, and copying each would double the table's memory.
    return cell.strip() if cell.isprintable() and "  " not in cell else " ".join(cell.split())


def normalize_value(value: Any, depth: int = 1) -> object:
    """Return `value` in built-in types, with None for a missing value such as NaN or pandas.NA.

    Raise `ValueError` if it is nested deeper than MAX_VALUE_DEPTH, as a circular value is.
    """
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if depth > MAX_VALUE_DEPTH:
            raise ValueError(DEPTH_MESSAGE)
        if isinstance(value, Mapping):
            return {str(key): normalize_value(item, depth + 1) for key, item in value.items()}
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [normalize_value(item, depth + 1) for item in items]
    if hasattr(value, "dtype") and hasattr(value, "tolist"):  # A NumPy scalar or array.
        is_timestamp = str(value.dtype) == "datetime64[ns]"  # `tolist` would return an integer.
        value = (value.astype("datetime64[us]") if is_timestamp else value).tolist()
        return normalize_value(value, depth) if isinstance(value, list | float) else value
    # NaN and NaT differ from themselves, and a comparison with pandas.NA has no truth value.
    return None if type(value).__name__ == "NAType" or value != value else value


def is_flat_list(value: object) -> bool:
    return isinstance(value, list | tuple) and not any(
        isinstance(item, list | tuple | dict) for item in value
    )


def flatten_value(value: Any) -> object:
    """Return a list as text with "|" between its items, and a more deeply nested value as JSON."""
    if not isinstance(value, list | tuple | dict):
        return value
    if is_flat_list(value):
        return "|".join(filter(None, map(stringify_cell, value)))
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def format_value(value: object) -> str:
    """Return `value` as the text of a cell. Unlike `stringify_cell`, this keeps line breaks."""
    return cell if isinstance(cell := flatten_value(value), str) else stringify_cell(cell)
