"""Array type aliases, and vectorized helpers for ragged data."""

import json
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""For code that works on any dtype. Elsewhere, use one of the aliases below."""
FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
HashArray: TypeAlias = NDArray[np.uint64]


def compute_offsets(counts: IntArray | BoolArray) -> IntArray:
    """Return the start offset of each run with these lengths, followed by the total length."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def expand_ranges(starts: IntArray, stops: IntArray) -> tuple[IntArray, IntArray]:
    """Concatenate the ranges `[start, stop)`. Return each element's range index and its value."""
    counts = stops - starts
    range_indices = np.repeat(np.arange(len(counts)), counts)
    shifts = starts - compute_offsets(counts)[:-1]
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


def compute_group_positions(groups: IntArray) -> IntArray:
    """Return each element's position within its run of equal values. `groups` must be sorted."""
    group_positions: IntArray = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return group_positions


def find_sorted_indices(sorted_keys: IntArray, values: IntArray) -> IntArray:
    """Return the index of each value in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(values), -1)
    indices = np.minimum(np.searchsorted(sorted_keys, values), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == values, indices, -1)


def select_top_k(values: Array, top_k: int) -> IntArray:
    """Return the column indices of the `top_k` largest values in each row, unsorted."""
    row_count, column_count = values.shape
    top_k = min(top_k, column_count)
    if (group_size := min(column_count // (4 * top_k), 8)) < 2:
        return np.argpartition(values, -top_k)[:, -top_k:]
    # Partitioning is much slower than taking maxima, so the columns are grouped, and only the
    # `top_k` groups with the largest maxima and the ungrouped remainder are partitioned.
    group_count = column_count // group_size
    grouped_count = group_size * group_count
    maxima = values[:, :grouped_count].reshape(row_count, group_size, group_count).max(axis=1)
    members = select_top_k(maxima, top_k)[:, :, None] + group_count * np.arange(group_size)
    remainder = np.tile(np.arange(grouped_count, column_count), (row_count, 1))
    columns = np.hstack([members.reshape(row_count, -1), remainder])
    rows = np.arange(row_count)[:, None]
    selection = np.argpartition(values.take(rows * column_count + columns), -top_k)[:, -top_k:]
    top_columns: IntArray = columns[rows, selection]
    return top_columns


def compute_leads(values: FloatArray) -> FloatArray:
    """Return each value minus the maximum of the other values in its row."""
    second, first = np.sort(values, axis=1)[:, -2:].T[..., None]
    leads: FloatArray = values - np.where(values == first, second, first)
    return leads


def encode_json(value: object) -> NDArray[np.uint8]:
    """Return `value` as a uint8 tensor, since a method's state holds only arrays."""
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def decode_json(tensor: NDArray[np.uint8]) -> Any:
    return json.loads(tensor.tobytes())


def combine_hashes(first: HashArray, second: Array | int) -> HashArray:
    """Hash the ordered pairs `(first, second)`. The formula is part of the model format."""
    combined: HashArray = first * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    combined ^= combined >> np.uint64(29)
    return combined
