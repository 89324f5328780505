"""Sample training batches, in which related concepts are each other's hard negatives."""

from typing import NamedTuple

import numpy as np

from training.encoder.data import FULL_TEXT, LABEL_TEXT, SYNONYM_TEXT

# A group's anchors come from one window of a taxonomy's depth-first order.
GROUP_SIZE, WINDOW_SIZES = 32, (64, 256, 2048)
LABEL_ONLY_GROUP_PROBABILITY, LABEL_ONLY_ANCHOR_PROBABILITY = 0.3, 0.1
# Per group, this many anchors are repeated as a synonym, and this many with random tokens.
SYNONYM_COUNT, CORRUPTED_COUNT = 8, 24
# The lower ids are special tokens, unused tokens and single characters.
FIRST_WORD_TOKEN_ID = 1996


class Batch(NamedTuple):
    """The texts start with the candidates, followed by the synonyms and the corrupted texts."""

    token_ids: np.ndarray
    span_masks: np.ndarray
    concepts: np.ndarray
    """The concept index of each candidate."""
    parents: np.ndarray
    """The concept indices of each candidate's parents, padded with -1."""
    taxonomies: np.ndarray
    """The taxonomy index of each candidate."""
    anchors: np.ndarray
    """The indices of the candidates whose parents are predicted."""
    synonym_targets: np.ndarray
    """For each synonym, the index of the candidate that it names."""


class BatchSampler:
    def __init__(self, taxonomies, vocabulary_size, rng):
        self._vocabulary_size, self._rng = vocabulary_size, rng
        self._sizes = np.array([len(taxonomy.parents) for taxonomy in taxonomies])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._token_ids, self._span_masks, parents = map(
            np.concatenate, zip(*taxonomies, strict=True)
        )
        offsets = np.repeat(self._starts, self._sizes)[:, None]
        self._parents = np.where(parents < 0, -1, parents + offsets)
        # Sampling in proportion to size would make half of the data biomedical.
        self._probabilities = self._sizes**0.6 / np.sum(self._sizes**0.6)

    def sample_batch(self, group_count):
        rng = self._rng
        taxonomies = rng.choice(len(self._sizes), group_count, p=self._probabilities)
        groups = [self._sample_group(taxonomy) for taxonomy in taxonomies]
        concepts, texts, is_anchor = map(np.concatenate, zip(*groups, strict=True))
        anchors = np.flatnonzero(is_anchor)
        names = self._token_ids[concepts[anchors]]
        has_synonym = (names[:, SYNONYM_TEXT] != names[:, LABEL_TEXT]).any(axis=1)
        synonym_targets = rng.permutation(anchors[has_synonym])[: SYNONYM_COUNT * group_count]
        corrupted = rng.choice(len(concepts), CORRUPTED_COUNT * group_count)
        rows = (
            np.concatenate([concepts, concepts[synonym_targets], concepts[corrupted]]),
            np.concatenate([texts, np.full(len(synonym_targets), SYNONYM_TEXT), texts[corrupted]]),
        )
        token_ids = self._token_ids[rows].astype(np.int64)
        self._corrupt_tokens(token_ids[-len(corrupted) :])
        return Batch(
            token_ids,
            self._span_masks[rows],
            concepts,
            self._parents[concepts],
            np.repeat(taxonomies, [len(group[0]) for group in groups]),
            anchors,
            synonym_targets,
        )

    def _sample_group(self, taxonomy):
        """Return anchors with their parents and grandparents, their texts, and an anchor mask."""
        rng, size = self._rng, self._sizes[taxonomy]
        offsets = rng.choice(rng.choice(WINDOW_SIZES), GROUP_SIZE, replace=False)
        anchors = self._starts[taxonomy] + (rng.integers(size) + offsets) % size
        parents = np.setdiff1d(self._parents[anchors], -1)
        concepts = np.setdiff1d(np.concatenate([anchors, parents, self._parents[parents, 0]]), -1)
        is_anchor = np.isin(concepts, anchors)
        is_label_only = (rng.random() < LABEL_ONLY_GROUP_PROBABILITY) | (
            is_anchor & (rng.random(len(concepts)) < LABEL_ONLY_ANCHOR_PROBABILITY)
        )
        return concepts, np.where(is_label_only, LABEL_TEXT, FULL_TEXT), is_anchor

    def _corrupt_tokens(self, token_ids):
        """Replace words in place, so that distillation covers tokens that the corpus lacks."""
        rng, shape = self._rng, token_ids.shape
        probabilities = rng.uniform(0.1, 0.8, (len(token_ids), 1))
        mask = (token_ids >= FIRST_WORD_TOKEN_ID) & (rng.random(shape) < probabilities)
        token_ids[mask] = rng.integers(FIRST_WORD_TOKEN_ID, self._vocabulary_size, mask.sum())
