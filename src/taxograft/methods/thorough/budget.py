"""Select the language model, and the concepts that it encodes, within a token budget."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from taxograft.encoders import EncoderInput
from taxograft.methods.arrays import IntArray
from taxograft.methods.ranker.training import shuffle_by_hash
from taxograft.methods.thorough import prompts
from taxograft.methods.thorough.language_model import LARGE_MODEL, SMALL_MODEL, get_token_ids
from taxograft.taxonomy import Taxonomy

# Each model's token budget, which takes about ten minutes on two cores without VNNI.
MAX_TOKENS_BY_MODEL = {LARGE_MODEL: 60_000, SMALL_MODEL: 250_000}
# The large model on about this fraction of the tokens is more accurate than the small one on all.
_MIN_LARGE_MODEL_COVERAGE = 0.5
# Every concept costs time and memory in each language model ranker, even if it is not encoded.
MAX_CONCEPTS = 100_000


class InferencePlan(NamedTuple):
    model_indices: dict[str, int]
    """The prompt formats to use, each with its index into `hub.LANGUAGE_MODELS`."""
    concept_indices: IntArray
    """The sorted indices of the concepts that the language model encodes."""


EMPTY_PLAN = InferencePlan({}, np.empty(0, np.int64))


def plan_inference(taxonomy: Taxonomy) -> InferencePlan:
    """Return the plan that makes the best use of the token budget.

    If the taxonomy exceeds the budget, its concepts are sampled by hash, so that an edit barely
    changes the sample.
    """
    if len(taxonomy) > MAX_CONCEPTS:
        return EMPTY_PLAN
    lines = _format_concepts(taxonomy, "text")
    # Sorting first breaks ties by content instead of by id.
    order = shuffle_by_hash(taxonomy, np.array(sorted(range(len(lines)), key=lines.__getitem__)), 0)
    unique_lines = list(dict.fromkeys(lines[i] for i in order))
    cumulative_tokens = np.cumsum([len(get_token_ids(line)) for line in unique_lines])
    total_tokens = cumulative_tokens[-1]
    model_index = (
        LARGE_MODEL
        if _MIN_LARGE_MODEL_COVERAGE * total_tokens <= MAX_TOKENS_BY_MODEL[LARGE_MODEL]
        else SMALL_MODEL
    )
    model_indices = {"text": model_index}
    if (remaining_tokens := MAX_TOKENS_BY_MODEL[LARGE_MODEL] - total_tokens) > 0:
        label_tokens = sum(
            len(get_token_ids(line)) for line in {*_format_concepts(taxonomy, "label")}
        )
        # Unless the labels are shorter, the "text" lines already consist of labels alone.
        if label_tokens <= remaining_tokens and label_tokens < total_tokens:
            model_indices["label"] = LARGE_MODEL
    sampled_lines = {*compress(unique_lines, cumulative_tokens <= MAX_TOKENS_BY_MODEL[model_index])}
    return InferencePlan(model_indices, np.flatnonzero([line in sampled_lines for line in lines]))


def _format_concepts(taxonomy: Taxonomy, prompt_format: str) -> list[str]:
    texts = (
        prompts.select_fields(EncoderInput.from_item(c), prompt_format)
        for c in taxonomy.sorted_concepts
    )
    return [prompts.format_query(text) for text in texts]
