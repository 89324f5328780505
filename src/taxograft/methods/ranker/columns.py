"""Feature columns, identified by name so that a saved network does not depend on their order.

Feature names are part of the model format. Never rename one or change its formula: add a feature
with a new name, and keep computing the old one for the models that use it.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from taxograft.methods.arrays import Array, FloatArray

Column: TypeAlias = tuple[str, Array]
"""A feature's name, and its value for each (term, candidate) pair."""


class Features(NamedTuple):
    names: tuple[str, ...]
    values: FloatArray
    """The last axis corresponds to `names`."""

    def select_columns(self, names: tuple[str, ...]) -> FloatArray:
        if names == self.names:
            return self.values
        indices = {name: index for index, name in enumerate(self.names)}
        selected: FloatArray = self.values.take([indices[name] for name in names], axis=-1)
        return selected

    def prefix_names(self, prefix: str) -> "Features":
        return Features(tuple(f"{prefix}/{name}" for name in self.names), self.values)


def concatenate_features(*groups: Features) -> Features:
    names = tuple(name for group in groups for name in group.names)
    return Features(names, np.concatenate([group.values for group in groups], axis=-1))


def prefix_columns(prefix: str, columns: Iterable[Column]) -> list[Column]:
    return [(f"{prefix}/{name}", values) for name, values in columns]
