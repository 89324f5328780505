"""The progress callback. The library itself prints nothing."""

from collections.abc import Callable
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a step, the completed units and the total units."""


def ignore_progress(step: str, done: int, total: int) -> None:
    """Report nothing."""
