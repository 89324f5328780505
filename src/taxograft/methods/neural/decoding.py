"""Greedy, beam and taxonomy-constrained decoding, for the models that generate paths."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor

from taxograft.methods.arrays import (
    IntArray,
    compute_group_positions,
    expand_ranges,
    find_sorted_indices,
)
from taxograft.methods.base import Suggestion
from taxograft.methods.neural.method import NeuralMethod
from taxograft.methods.neural.model import NeuralModel, TrainingOptions
from taxograft.taxonomy import Term

END_TOKEN = 0
"""The token that ends a sequence. It is also the decoder's first input."""

TokenSequence: TypeAlias = tuple[int, ...]
DecoderState: TypeAlias = tuple[Tensor, ...]
"""Tensors whose first dimension has one row per hypothesis."""
StepFunction: TypeAlias = Callable[[Tensor, DecoderState], tuple[Tensor, DecoderState]]


@dataclass(frozen=True)
class DecodingOptions(TrainingOptions):
    decoding: Literal["constrained", "beam", "greedy"] = "constrained"
    beam: int = 10

    INFERENCE_OPTIONS: ClassVar[tuple[str, ...]] = ("decoding", "beam")


class TokenTrie:
    """A prefix tree of the valid token sequences. Node 0 is the root."""

    def __init__(self, sequences: Iterable[TokenSequence], vocabulary_size: int) -> None:
        transitions: dict[int, int] = {}
        for sequence in sequences:
            node = 0
            for token in (*sequence, END_TOKEN):
                node = transitions.setdefault(node * vocabulary_size + token, len(transitions) + 1)
        self._vocabulary_size = vocabulary_size
        self._transition_keys, self._next_nodes = np.array(sorted(transitions.items())).T

    def get_allowed_mask(self, nodes: IntArray) -> Tensor:
        """Return a (nodes, vocabulary) mask of the tokens that may follow each node."""
        bounds = (
            np.searchsorted(self._transition_keys, (nodes + offset) * self._vocabulary_size)
            for offset in (0, 1)
        )
        rows, transition_indices = expand_ranges(*bounds)
        mask = np.zeros((len(nodes), self._vocabulary_size), dtype=bool)
        mask[rows, self._transition_keys[transition_indices] % self._vocabulary_size] = True
        return torch.from_numpy(mask)

    def advance_nodes(self, nodes: IntArray, tokens: IntArray) -> IntArray:
        next_nodes: IntArray = self._next_nodes[
            find_sorted_indices(self._transition_keys, nodes * self._vocabulary_size + tokens)
        ]
        return next_nodes


def run_beam_search(
    decode_step: StepFunction,
    decoder_state: DecoderState,
    beam_width: int,
    max_length: int,
    trie: TokenTrie | None = None,
) -> list[dict[TokenSequence, float]]:
    """Return the finished sequences and their probabilities, for each row of `decoder_state`.

    `decode_step` returns the next token's log-probabilities, of shape (hypotheses, vocabulary).
    A `beam_width` of 1 is greedy decoding. With `trie`, only its sequences are generated.
    """
    batch_size, device = len(decoder_state[0]), decoder_state[0].device
    finished: list[dict[TokenSequence, float]] = [{} for _ in range(batch_size)]
    term_indices = np.arange(batch_size)
    trie_nodes: IntArray = np.zeros(batch_size, dtype=np.int64)
    beam_scores, prefixes = np.zeros(batch_size), np.full((batch_size, 1), END_TOKEN)
    for _ in range(max_length + 1):
        log_probabilities, decoder_state = decode_step(
            torch.tensor(prefixes[:, -1], device=device), decoder_state
        )
        if trie:
            log_probabilities = log_probabilities.masked_fill(
                ~trie.get_allowed_mask(trie_nodes).to(device), -torch.inf
            )
        top_scores, top_tokens = (
            t.cpu().numpy()
            for t in log_probabilities.topk(min(beam_width, log_probabilities.shape[1]))
        )
        rows, ranks = np.nonzero(top_scores > -np.inf)
        tokens, beam_scores = top_tokens[rows, ranks], beam_scores[rows] + top_scores[rows, ranks]
        order = np.lexsort((-beam_scores, term_indices[rows]))
        order = order[compute_group_positions(term_indices[rows][order]) < beam_width]
        rows, tokens, beam_scores = rows[order], tokens[order], beam_scores[order]
        has_ended = tokens == END_TOKEN
        for row, score in zip(rows[has_ended], beam_scores[has_ended], strict=True):
            finished[term_indices[row]][tuple(prefixes[row, 1:].tolist())] = float(np.exp(score))
        rows, tokens, beam_scores = rows[~has_ended], tokens[~has_ended], beam_scores[~has_ended]
        if not len(rows):
            break
        term_indices, prefixes = term_indices[rows], np.column_stack([prefixes[rows], tokens])
        trie_nodes = trie.advance_nodes(trie_nodes[rows], tokens) if trie else trie_nodes[rows]
        decoder_state = tuple(tensor[torch.tensor(rows, device=device)] for tensor in decoder_state)
    else:
        # A term with no finished sequence falls back to its best unfinished one.
        for row, score in enumerate(beam_scores):
            if not finished[term_indices[row]]:
                sequence = tuple(prefixes[row, 1:].tolist())
                finished[term_indices[row]][sequence] = float(np.exp(score))
    return finished


class PathDecoder(NeuralModel):
    """A model that predicts a parent by generating its path as a token sequence."""

    vocabulary_size: int
    max_sequence_length: int

    def create_decoder(self, inputs: Tensor) -> tuple[StepFunction, DecoderState]:
        """Encode `inputs`, and return the arguments that `run_beam_search` decodes them with."""
        raise NotImplementedError

    def list_valid_sequences(self) -> Iterable[TokenSequence]:
        raise NotImplementedError

    def detokenize_path(self, sequence: TokenSequence) -> tuple[int, ...]:
        """Return the path's concept indices, root first. An invalid token yields -1."""
        raise NotImplementedError

    @cached_property
    def trie(self) -> TokenTrie:
        return TokenTrie(self.list_valid_sequences(), self.vocabulary_size)

    def generate_paths(self, inputs: Tensor, decoding: str) -> list[dict[tuple[int, ...], float]]:
        """Return, for each term, the generated paths and their probabilities."""
        beam_width = 1 if decoding == "greedy" else self.options.beam
        trie = self.trie if decoding == "constrained" else None
        sequences = run_beam_search(
            *self.create_decoder(inputs), beam_width, self.max_sequence_length, trie
        )
        return [{self.detokenize_path(tokens): p for tokens, p in row.items()} for row in sequences]

    def compute_scores(self, inputs: Tensor) -> Tensor:
        return self.sum_path_probabilities(self.generate_paths(inputs, self.options.decoding))

    def compute_validation_scores(self, inputs: Tensor) -> Tensor:
        return self.sum_path_probabilities(self.generate_paths(inputs, "greedy"))

    def sum_path_probabilities(self, generated_paths: list[dict[tuple[int, ...], float]]) -> Tensor:
        """Return (terms, concepts) scores: the total probability of the paths to each concept."""
        scores = np.full((len(generated_paths), self.graph.concept_count), -np.inf)
        for row, paths in zip(scores, generated_paths, strict=True):
            for path, probability in paths.items():
                if path and path[-1] >= 0:
                    row[path[-1]] = max(row[path[-1]], 0) + probability
        return torch.from_numpy(scores)


class PathDecodingMethod(NeuralMethod):
    """A method that attaches the generated path to its top suggestion."""

    reason = "the end of a generated path"
    _model: PathDecoder

    def _rank_batch(self, terms: Sequence[Term], top: int, reason: str) -> list[list[Suggestion]]:
        model = self._model
        if model.options.decoding == "constrained":  # Every path is valid.
            return super()._rank_batch(terms, top, reason)
        generated_paths = model.generate_paths(
            model.move_to_model(model.encode_inputs(terms)), model.options.decoding
        )
        rankings = self._build_rankings(
            model.sum_path_probabilities(generated_paths).float().numpy(), top, reason
        )
        for ranking, paths in zip(rankings, generated_paths, strict=True):
            if ranking:
                paths_to_parent = [
                    p for p in paths if p[-1:] == (self._index_by_id[str(ranking[0].id)],)
                ]
                path = tuple(self._ids[i] for i in max(paths_to_parent, key=paths.__getitem__))
                ranking[0] = ranking[0]._replace(path=path)
        return rankings
