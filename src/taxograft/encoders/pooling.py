"""The pooling modes of sentence-transformers, for batches without padding."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each takes hidden states of shape (texts, tokens, dimensions) and the tokens' 1-based positions.
POOLING_FUNCTIONS: dict[str, Callable[[NDArray[Any], NDArray[Any]], Any]] = {
    "cls": lambda states, positions: states[:, 0],
    "max": lambda states, positions: states.max(axis=1),
    "mean": lambda states, positions: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, positions: states.sum(axis=1) / len(positions) ** 0.5,
    "weightedmean": lambda states, positions: np.average(states, axis=1, weights=positions),
    "lasttoken": lambda states, positions: states[:, -1],
}


def pool_states(states: NDArray[Any], modes: Sequence[str], first_token: int) -> NDArray[Any]:
    """Return the concatenated results of `modes`, over the tokens from index `first_token`."""
    first_token = min(first_token, states.shape[1] - 1)
    positions = np.arange(first_token, states.shape[1], dtype=np.float32) + 1
    pooled = [POOLING_FUNCTIONS[mode](states[:, first_token:], positions) for mode in modes]
    return np.concatenate(pooled, axis=1)
