"""What the corpus teaches about the default encoder's vectors, in place of a taxonomy's edges."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from taxograft.encoders import FULL_SPAN, NAME_SPAN, Vectors
from taxograft.encoders.device import CPU
from taxograft.encoders.hub import DEFAULT_ENCODER, resolve_model_files
from taxograft.methods.arrays import FloatArray
from taxograft.methods.ranker.columns import Column

_MAX_LABEL_CHARACTERS = 200


class HierarchyPrior(NamedTuple):
    projection: FloatArray
    """Shape (dimensions, dimensions): maps a full vector to that of its parent."""
    generality: FloatArray
    """Shape (2, dimensions): maps a full and a name vector to how broad the concept is."""

    def extract_generality(self, labels: Sequence[str], vectors: Vectors) -> Iterator[Column]:
        """Yield evidence that each term is broad, of shape (terms,)."""
        yield "prior/text", vectors[FULL_SPAN] @ self.generality[0]
        yield "prior/name", vectors[NAME_SPAN] @ self.generality[1]
        # Broad terms are common words. The vocabulary splits rare ones, and is in frequency order.
        tokenizer = load_tokenizer()
        token_ids = [
            tokenizer.encode(label[:_MAX_LABEL_CHARACTERS], add_special_tokens=False).ids or [0]
            for label in labels
        ]
        yield "prior/token_count", np.log([len(ids) for ids in token_ids])
        yield "prior/rarest_token", np.log([max(*ids, 2000) / 2000 for ids in token_ids])


@cache
def load_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(resolve_model_files(DEFAULT_ENCODER, False, CPU)[1]))
    tokenizer.no_padding()
    return tokenizer
