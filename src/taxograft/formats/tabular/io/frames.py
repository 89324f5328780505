"""Convert between rows and pandas or Polars data frames. Neither library is imported to read."""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from taxograft.errors import InputError, TaxograftError
from taxograft.formats.tabular.io.cells import normalize_value
from taxograft.formats.tabular.io.delimited import TableRow
from taxograft.formats.tabular.io.records import Record, collect_keys, iter_record_rows

Library: TypeAlias = Literal["pandas", "polars"]

FRAME_NAME = "data frame"
LIST_NAME = "list of dictionaries"
LIBRARIES: tuple[Library, ...] = ("pandas", "polars")


class MemoryTable(NamedTuple):
    """The content of a data frame or a list of dictionaries. Its rows are numbered from 1."""

    name: str
    headings: list[str]
    rows: list[TableRow]


def detect_library(data: object) -> Library | None:
    """Return the library of which `data` is a frame or a series, or None if there is none."""
    for library in LIBRARIES:
        names = "DataFrame", "LazyFrame", "Series"
        module_types = (
            vars(sys.modules[library]).get(n) for n in names if sys.modules.get(library)
        )
        if isinstance(data, tuple(filter(None, module_types))):
            return library
    return None


def is_series(data: object) -> bool:
    return detect_library(data) is not None and not hasattr(type(data), "columns")


def is_frame(data: object) -> bool:
    return detect_library(data) is not None and not is_series(data)


def read_frame(frame: Any, includes_level: Callable[[str], bool] = bool) -> MemoryTable:
    """Return the frame's cells, after those of the named index levels that `includes_level`."""
    if detect_library(frame) == "polars":
        frame = frame.lazy().collect()
        headings, columns = frame.columns, [column.to_list() for column in frame.get_columns()]
    else:
        headings = list(map(str, frame.columns))
        levels = [level for level in list_named_levels(frame) if includes_level(level)]
        columns = [frame.index.get_level_values(level).tolist() for level in levels]
        columns += [column.tolist() for _, column in frame.items()]
        headings = [*levels, *headings]
    rows = []
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        try:
            rows.append(TableRow(number, list(map(normalize_value, cells))))
        except ValueError as error:
            rows.append(TableRow(number, [None] * len(headings), str(error)))
    return MemoryTable(FRAME_NAME, headings, rows)


def list_named_levels(frame: Any) -> list[str]:
    """Return the levels of a pandas index that can be read as columns, as after `set_index`."""
    names = list(frame.index.names) if detect_library(frame) == "pandas" else []
    return [n for n in names if isinstance(n, str) and names.count(n) == 1 and n not in frame]


def build_list_table(records: Sequence[Record], name: str = LIST_NAME) -> MemoryTable:
    keys = collect_keys(name, records)
    return MemoryTable(name, keys, list(iter_record_rows(keys, records)))


def convert_mapping(number: int, item: object) -> Record:
    if not isinstance(item, Mapping):
        return Record(number, {}, f"an item must be a dictionary, not {type(item).__name__}")
    try:
        return Record(number, {str(key): normalize_value(value) for key, value in item.items()})
    except ValueError as error:
        return Record(number, {}, str(error))


def check_iterable(data: object, argument: str, expected: str) -> None:
    """Raise `InputError` unless `data` has items. Keys, bytes and columns are not items."""
    is_table = hasattr(type(data), "columns")  # Another library's frame iterates over columns.
    if is_table or not isinstance(data, Iterable) or isinstance(data, bytes | bytearray | Mapping):
        raise InputError(argument, f"expected {expected}, not {type(data).__name__}.")


def build_frame(
    library: str, headings: Sequence[str], rows: Sequence[Sequence[object]], index: Any = None
) -> Any:
    """Return a frame of `library`. Only a pandas frame gets `index`."""
    if library not in LIBRARIES:
        raise TaxograftError(f"library must be 'pandas' or 'polars', not {library!r}.")
    try:
        module = importlib.import_module(library)
    except ImportError as error:
        raise TaxograftError(
            f"This data frame needs {library}. Run pip install {library}, or pass another "
            "library, as in library='polars'."
        ) from error
    if library == "pandas":
        return module.DataFrame(rows, columns=headings, index=index)
    columns = zip(*rows, strict=True) if rows else [()] * len(headings)
    return module.DataFrame(
        [
            module.Series(heading, list(cells), strict=False)
            for heading, cells in zip(headings, columns, strict=True)
        ]
    )
