"""Build the language model's prompts, whose lines have the form "term (definition) -> parent"."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from taxograft.encoders import EncoderInput
from taxograft.methods.ranker.training import shuffle_by_hash
from taxograft.methods.thorough.language_model import truncate_to_tokens
from taxograft.taxonomy import Concept, Taxonomy

# The maximum number of few-shot examples in each prompt format. "text" shows the names and the
# definition. "label" shows only the label, which helps where a definition is of the wrong sense.
# Saved models use these names as tensor key prefixes.
PROMPT_FORMATS = {"text": 6, "label": 12}
# The prompt leaks an example's parent into its vector, so a small taxonomy gets few examples.
_CONCEPTS_PER_EXAMPLE, _MIN_EXAMPLES = 15, 3
# These limit a line's names and its definition separately.
_MAX_FIELD_CHARACTERS, _MAX_FIELD_TOKENS = 80, 24


def build_prefix(taxonomy: Taxonomy, prompt_format: str) -> str:
    """Return the few-shot prefix, whose examples show the domain and the style of its labels."""
    prefix = "Terms and their hypernyms (parent categories):\n"
    for concept in select_examples(taxonomy, prompt_format):
        query = format_query(select_fields(EncoderInput.from_item(concept), prompt_format))
        prefix += f"{query} {_format_parent(taxonomy, concept)}\n"
    return prefix


def select_examples(taxonomy: Taxonomy, prompt_format: str) -> list[Concept]:
    """Return concepts with distinct labels and parents. An edit seldom changes the selection."""
    example_count = min(
        max(len(taxonomy) // _CONCEPTS_PER_EXAMPLE, _MIN_EXAMPLES), PROMPT_FORMATS[prompt_format]
    )
    concept_by_parent: dict[str, Concept] = {}
    for concept in _iter_example_candidates(taxonomy):
        concept_by_parent.setdefault(_format_parent(taxonomy, concept), concept)
        if len(concept_by_parent) == example_count:
            break
    return list(concept_by_parent.values())


def get_example_ids(taxonomy: Taxonomy, prompt_formats: Iterable[str]) -> set[str]:
    """Return the examples' ids. The prompts leak their parents, so training must exclude them."""
    return {concept.id for name in prompt_formats for concept in select_examples(taxonomy, name)}


def select_fields(text: EncoderInput, prompt_format: str) -> EncoderInput:
    """Return `text` with only the fields that `prompt_format` shows."""
    return EncoderInput(text.names[:1]) if prompt_format == "label" else text


def format_query(text: EncoderInput) -> str:
    """Return "names (definition) ->", for the language model to complete with a parent."""
    definition = " ".join(text.definition[: 2 * _MAX_FIELD_CHARACTERS].split())
    if len(definition) > _MAX_FIELD_CHARACTERS:
        definition = definition[:_MAX_FIELD_CHARACTERS].rsplit(" ", 1)[0]
    if not definition:
        return f"{format_names(text)} ->"
    return f"{format_names(text)} ({truncate_to_tokens(definition, _MAX_FIELD_TOKENS)}) ->"


def format_names(text: EncoderInput) -> str:
    return format_name(text.joined_names)


def format_name(name: str) -> str:
    """Truncate `name`, and replace its underscores and runs of whitespace with single spaces."""
    words = split_name(name[:_MAX_FIELD_CHARACTERS])
    return truncate_to_tokens(" ".join(words), _MAX_FIELD_TOKENS)


def split_name(name: str) -> list[str]:
    """Return the words of `name`, or [""] if it has none."""
    return name.replace("_", " ").split() or [""]


def _iter_example_candidates(taxonomy: Taxonomy) -> Iterator[Concept]:
    """Yield one non-root concept per label, in a pseudo-random order.

    Among concepts with equal labels, the parent's label decides, so that ids have no effect.
    """
    child_indices = np.flatnonzero([bool(concept.parents) for concept in taxonomy.sorted_concepts])
    shuffled_concepts = (
        taxonomy.sorted_concepts[i] for i in shuffle_by_hash(taxonomy, child_indices, 0)
    )
    seen_labels = set()
    for label, concepts in groupby(shuffled_concepts, lambda concept: concept.label):
        if label not in seen_labels:
            seen_labels.add(label)
            yield min(concepts, key=lambda concept: _format_parent(taxonomy, concept))


def _format_parent(taxonomy: Taxonomy, concept: Concept) -> str:
    return min((format_name(taxonomy[id].label) for id in concept.parents), default="")
