"""Describe how a file was read, so that a misreading is visible."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Layout(NamedTuple):
    name: str
    """How the file encodes its hierarchy, such as "parents" or "tiers"."""
    columns: Sequence[tuple[str, str]] = ()
    """The name of each column or key with its role, which is "" if it is not read."""
    format: str = ""
    """The name of the format, if the reader rather than the detection selects it."""


@runtime_checkable
class HasLayout(Protocol):
    """A document whose format allows several layouts."""

    def describe_layout(self) -> Layout: ...
