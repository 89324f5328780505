"""The encoder's training taxonomies, without any query, as arrays of token ids."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from taxograft import Taxonomy, load, read_terms
from taxograft.encoders import EncoderInput
from taxograft.encoders.settings import EncoderSettings
from taxograft.encoders.tokenization import SpanTokenizer
from training.datasets.corpus import _normalize_to_alphanumeric, remove_concepts

# The releases and the dev-* sets are absent, so that they measure accuracy on unseen taxonomies.
TAXONOMY_PATTERNS = [
    "corpus/*.tsv.gz",
    "benchmarks/wn18rr-*/taxonomy.tsv",
    "benchmarks/completion-mesh/taxonomy.tsv",
    "files/shopify-categories.txt",
]
QUERY_PATTERNS = ["*/*/valid.tsv", "*/*/test.tsv"]

MAX_TOKENS, MAX_PARENTS = EncoderSettings().max_tokens, 4
# Each concept has three texts: all of its fields, its label, and its last name.
FULL_TEXT, LABEL_TEXT, SYNONYM_TEXT = range(3)


class TokenizedTaxonomy(NamedTuple):
    """The first axis of each array is the concepts, in depth-first order."""

    token_ids: np.ndarray
    """Shape (concepts, texts, MAX_TOKENS), padded with 0."""
    span_masks: np.ndarray
    """Shape (concepts, texts, spans, MAX_TOKENS)."""
    parents: np.ndarray
    """Concept indices of shape (concepts, MAX_PARENTS), padded with -1."""


def load_training_data(data_directory, tokenizer_path):
    """Return a `TokenizedTaxonomy` for each training taxonomy in `data_directory`."""
    prepare = partial(_prepare_taxonomy, read_query_keys(data_directory), tokenizer_path)
    with ProcessPoolExecutor(mp_context=get_context("fork")) as executor:
        return list(executor.map(prepare, find_paths(data_directory, TAXONOMY_PATTERNS)))


def _prepare_taxonomy(query_keys, tokenizer_path, path):
    tokenizer = SpanTokenizer(tokenizer_path, EncoderSettings())
    return tokenize_taxonomy(remove_queries(load(path), *query_keys), tokenizer)


def find_paths(data_directory, patterns):
    paths = [sorted(data_directory.glob(pattern)) for pattern in patterns]
    if [] in paths:
        raise FileNotFoundError(f"{data_directory} has no {patterns[paths.index([])]}.")
    return [path for matches in paths for path in matches]


def read_query_keys(data_directory):
    """Return the ids and the normalized labels of every validation and test query."""
    terms = [t for path in find_paths(data_directory, QUERY_PATTERNS) for t in read_terms(path)]
    return {t.id for t in terms}, {_normalize_to_alphanumeric(t.label) for t in terms}


def remove_queries(taxonomy, query_ids, query_labels):
    """Remove the concepts that have a query's id or label, and the synonyms that have its label."""

    def is_query_label(name):
        return _normalize_to_alphanumeric(name) in query_labels

    removed_ids = {c.id for c in taxonomy.values() if c.id in query_ids or is_query_label(c.label)}
    return Taxonomy(
        replace(c, synonyms=tuple(name for name in c.synonyms if not is_query_label(name)))
        for c in remove_concepts(taxonomy, removed_ids)[0].values()
    )


def tokenize_taxonomy(taxonomy, tokenizer):
    index_by_id, stack = {}, list(taxonomy.roots)
    while stack:
        if (id := stack.pop()) not in index_by_id:
            index_by_id[id] = len(index_by_id)
            stack += taxonomy.children(id)
    token_ids = np.zeros((len(index_by_id), 3, MAX_TOKENS), np.int16)
    name_bounds = np.zeros((len(index_by_id), 3, 2), np.int64)
    parents = np.full((len(index_by_id), MAX_PARENTS), -1)
    for id, index in index_by_id.items():
        text = EncoderInput.from_item(taxonomy[id])
        texts = text, EncoderInput(text.names[:1]), EncoderInput(text.names[-1:])
        for text_index, (ids, bounds) in enumerate(map(tokenizer.tokenize_text, texts)):
            token_ids[index, text_index, : len(ids)], name_bounds[index, text_index] = ids, bounds
        parent_indices = [index_by_id[p] for p in taxonomy[id].parents[:MAX_PARENTS]]
        parents[index, : len(parent_indices)] = parent_indices
    lengths = np.count_nonzero(token_ids, axis=2)
    span_masks = np.zeros((*lengths.shape, 3, MAX_TOKENS), bool)
    for length in np.unique(lengths):
        rows = lengths == length
        span_masks[rows, :, :length] = tokenizer.build_span_masks(length, name_bounds[rows])
    return TokenizedTaxonomy(token_ids, span_masks, parents)
