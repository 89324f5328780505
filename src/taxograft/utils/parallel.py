"""Run NumPy and ONNX work, which releases the GIL, on every core."""

import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

MAX_THREAD_COUNT = 8
_WORKER_NAME_PREFIX = "taxograft-block"
_THREAD_STATE = threading.local()


class _BlasThreadLimit:
    """A reentrant, process-wide limit of one BLAS thread, which ends when the last holder exits."""

    def __init__(self) -> None:
        self._lock, self._holder_count = threading.Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()  # Scanning the libraries is slower than placing a term.

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._holder_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._limits.restore_original_limits()


ONE_BLAS_THREAD = _BlasThreadLimit()


def map_batches(
    function: Callable[[slice], T],
    item_count: int,
    batch_size: int,
    min_batch_size: int | None = None,
) -> Generator[tuple[slice, T], None, None]:
    """Apply `function` to consecutive slices of `range(item_count)`, in parallel.

    Yield each slice with its result, in order. If `min_batch_size` is set, `batch_size` is reduced,
    to no less than that value, to balance the load across the threads.
    """
    thread_count = _get_thread_count()
    if min_batch_size and item_count:
        round_count = math.ceil(item_count / (thread_count * batch_size))
        batch_size = max(math.ceil(item_count / (thread_count * round_count)), min_batch_size)
    slices = [
        slice(start, min(start + batch_size, item_count))
        for start in range(0, item_count, batch_size)
    ]
    if len(slices) <= 1 or thread_count == 1:
        for batch_slice in slices:
            with ONE_BLAS_THREAD:  # More threads would round differently from parallel batches.
                result = function(batch_slice)
            yield batch_slice, result
        return
    # A bounded queue limits the memory for results, and lets Ctrl-C take effect soon.
    pending: deque[tuple[slice, Future[T]]] = deque()
    with ONE_BLAS_THREAD, ThreadPoolExecutor(thread_count, _WORKER_NAME_PREFIX) as pool:
        try:
            for batch_slice in slices:
                pending.append((batch_slice, pool.submit(function, batch_slice)))
                is_last = batch_slice.stop == item_count
                while pending and (len(pending) > 2 * thread_count or is_last):
                    done_slice, future = pending.popleft()
                    yield done_slice, future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def run_concurrently(*tasks: Callable[[], Any]) -> list[Any]:
    """Run the tasks in parallel, and return their results in order."""
    batches = map_batches(lambda batch_slice: tasks[batch_slice.start](), len(tasks), 1)
    return [result for _, result in batches]


def allocate_workspace(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Like `np.empty`, but a worker thread reuses its previous buffer once that is unreferenced.

    The kernel zeroes each page of a new large array, which costs as much as filling it.
    """
    if not _is_worker_thread():  # A long-lived thread would never release the buffer.
        return np.empty(shape, dtype=np.float32)
    size = math.prod(shape)
    if (
        not hasattr(_THREAD_STATE, "array_reference")
        or _THREAD_STATE.array_reference() is not None
        or _THREAD_STATE.buffer.size < size
    ):
        _THREAD_STATE.buffer = np.empty(size, dtype=np.float32)
    # Made from a buffer, this array is the base of all its views, and lives as long as they do.
    array = np.frombuffer(_THREAD_STATE.buffer.data, np.float32, size)
    _THREAD_STATE.array_reference = weakref.ref(array)
    return array.reshape(shape)


def _is_worker_thread() -> bool:
    return threading.current_thread().name.startswith(_WORKER_NAME_PREFIX)


def _get_thread_count() -> int:
    if _is_worker_thread():
        return 1  # The other cores are busy with the sibling batches.
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), MAX_THREAD_COUNT)
    return min(os.cpu_count() or 1, MAX_THREAD_COUNT)
