"""text2edges (Prokhorov et al. 2019): translates a definition to a path of edge labels.

Each concept numbers its children from 1, so few labels cover the whole taxonomy. A virtual
root supports taxonomies with several roots.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.encoders import EncoderInput
from taxograft.methods.neural.decoding import (
    END_TOKEN,
    DecoderState,
    DecodingOptions,
    PathDecoder,
    PathDecodingMethod,
    StepFunction,
    TokenSequence,
)
from taxograft.methods.neural.model import (
    VECTOR_NORM,
    StoredComponents,
    TrainingGraph,
    pack_sequences,
    pad_sequences,
    unpack_sequences,
)
from taxograft.taxonomy import Concept, Term

EMBEDDING_SIZE = 64
MAX_DEFINITION_WORDS = 64
LEAF_PATH_WEIGHT = 0.25
_VIRTUAL_ROOT = -2
_UNKNOWN_WORD_ID = 0


@dataclass(frozen=True)
class Text2EdgesOptions(DecodingOptions):
    patience: int = 5
    batch: int = 128
    rate: float = 0.003
    width: int = 128
    dropout: float = 0.5


class Text2EdgesModel(PathDecoder):
    options: Text2EdgesOptions
    definition_word_ids: Tensor
    targets: Tensor
    leaf_targets: Tensor
    mean_vector: Tensor
    principal_axes: Tensor

    def __init__(self, graph: TrainingGraph, options: Text2EdgesOptions) -> None:
        super().__init__(graph, options)
        self._paths, examples = graph.build_path_examples()
        leaf_paths = [(*self._paths[path_index], child) for child, path_index in examples.tolist()]
        edges = {
            edge for path in leaf_paths for edge in zip((_VIRTUAL_ROOT, *path), path, strict=False)
        }
        internal_nodes = {node for path in self._paths for node in path}
        self._children: dict[int, list[int]] = {}
        self._label_by_edge = {}
        for parent, child in sorted(edges, key=lambda edge: (edge[1] not in internal_nodes, edge)):
            self._children.setdefault(parent, []).append(child)
            self._label_by_edge[parent, child] = len(self._children[parent])
        self.vocabulary_size = 1 + max(self._label_by_edge.values())
        self.max_sequence_length = max(map(len, leaf_paths))

        texts = [_tokenize_definition(concept) for concept in graph.taxonomy.sorted_concepts]
        training_texts = [texts[child] for child in graph.edges[:, 0]]
        self._max_word_count = max(1, round(sum(map(len, training_texts)) / len(training_texts)))
        words = sorted({word for text in training_texts for word in text[: self._max_word_count]})
        self._id_by_word = {word: i for i, word in enumerate(words, 1)}
        self.register_transient_buffers(
            examples=examples,
            definition_word_ids=self._convert_to_word_ids(texts),
            targets=pad_sequences([(*self._tokenize_path(p), END_TOKEN) for p in self._paths]),
            leaf_targets=pad_sequences([(*self._tokenize_path(p), END_TOKEN) for p in leaf_paths]),
        )

        hidden_size = options.width
        vectors = graph.encode_texts(
            [EncoderInput((word,)) for word in ["?", *words]], use_cache=True
        )
        self.register_buffer("mean_vector", vectors.mean(dim=0))
        self.register_buffer("principal_axes", _compute_principal_axes(vectors - self.mean_vector))
        self.word_embeddings = nn.Parameter((vectors - self.mean_vector) @ self.principal_axes)
        self.label_embeddings = nn.Embedding(self.vocabulary_size, EMBEDDING_SIZE)
        self.dropout = nn.Dropout(options.dropout)
        self.encoder = nn.LSTM(EMBEDDING_SIZE, hidden_size, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(2 * hidden_size, hidden_size)
        self.decoder = nn.LSTM(EMBEDDING_SIZE, hidden_size, batch_first=True)
        self.key_projection = nn.Linear(2 * hidden_size, hidden_size // 2)
        self.query_projection = nn.Linear(hidden_size, hidden_size // 2)
        self.energy_projection = nn.Linear(hidden_size // 2, 1)
        self.attention_output = nn.Linear(3 * hidden_size, 2 * hidden_size)
        self.output = nn.Linear(2 * hidden_size, self.vocabulary_size)

    def get_stored_components(self) -> StoredComponents:
        return {
            "centre": self.mean_vector,
            "axes": self.principal_axes,
            "words": self.word_embeddings,
            "labels": self.label_embeddings,
            "encoder": self.encoder,
            "bridge": self.bridge,
            "decoder": self.decoder,
            "keys": self.key_projection,
            "query": self.query_projection,
            "energy": self.energy_projection,
            "blend": self.attention_output,
            "output": self.output,
        }

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.RMSprop(self.parameters(), self.options.rate, alpha=0.9, eps=1e-7)]

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        """Return shape (terms, words, 1 + dimensions): a word's id and, if unknown, its vector."""
        texts = [_tokenize_definition(term)[: self._max_word_count] or ["?"] for term in terms]
        word_ids = self._convert_to_word_ids(texts)
        vectors = torch.zeros(*word_ids.shape, len(self.mean_vector))
        if unknown_words := [
            EncoderInput((word,)) for text in texts for word in text if word not in self._id_by_word
        ]:
            vectors[word_ids == _UNKNOWN_WORD_ID] = self.graph.encode_texts(unknown_words)
        return torch.cat([word_ids[..., None], vectors], dim=2)

    def compute_loss(self, batch: Tensor) -> Tensor:
        word_ids = self.definition_word_ids[batch[:, 0]]
        decoder_state = self._encode_words(
            functional.embedding(word_ids.clamp(min=0), self.word_embeddings), word_ids >= 0
        )
        loss = self._compute_path_loss(self.targets[batch[:, 1]], decoder_state)
        # From an empty input, the decoder also learns the taxonomy's paths down to the leaves.
        leaf_indices = torch.randint(len(self.leaf_targets), (-(-len(batch) // 4),))
        empty_state = [torch.zeros_like(tensor[: len(leaf_indices)]) for tensor in decoder_state]
        empty_state[2][:, 0] = True
        return loss + LEAF_PATH_WEIGHT * self._compute_path_loss(
            self.leaf_targets[leaf_indices], tuple(empty_state)
        )

    def create_decoder(self, inputs: Tensor) -> tuple[StepFunction, DecoderState]:
        word_ids = inputs[..., 0].long()
        projected = (inputs[..., 1:] - self.mean_vector) @ self.principal_axes
        is_unknown = word_ids[..., None] == _UNKNOWN_WORD_ID
        words = torch.where(is_unknown, projected, self.word_embeddings[word_ids])
        return self._decode_step, self._encode_words(words, word_ids >= 0)

    def _encode_words(self, words: Tensor, source_mask: Tensor) -> DecoderState:
        packed_states, (final_states, _) = self.encoder(
            pack_sequences(self.dropout(words), source_mask)
        )
        encoder_states = unpack_sequences(packed_states, words.shape[1])
        cell = self.bridge(torch.cat([final_states[0], final_states[1]], dim=1))
        return encoder_states, self.key_projection(encoder_states), source_mask, cell.tanh(), cell

    def _decode_step(
        self, previous_tokens: Tensor, decoder_state: DecoderState
    ) -> tuple[Tensor, DecoderState]:
        logits, decoder_state = self._decode_tokens(
            previous_tokens[:, None], previous_tokens[:, None] >= 0, decoder_state
        )
        return logits.log_softmax(dim=1), decoder_state

    def list_valid_sequences(self) -> Iterable[TokenSequence]:
        return {
            self._tokenize_path(path[:end])
            for path in self._paths
            for end in range(1, len(path) + 1)
        }

    def detokenize_path(self, sequence: TokenSequence) -> tuple[int, ...]:
        path = [_VIRTUAL_ROOT]
        for label in sequence:
            children = self._children.get(path[-1], [])
            path.append(children[label - 1] if label <= len(children) else -1)
        return tuple(path[1:])

    def _tokenize_path(self, path: tuple[int, ...]) -> TokenSequence:
        return tuple(
            self._label_by_edge[edge] for edge in zip((_VIRTUAL_ROOT, *path), path, strict=False)
        )

    def _compute_path_loss(self, targets: Tensor, decoder_state: DecoderState) -> Tensor:
        targets = targets[:, : int((targets >= 0).sum(dim=1).max())]
        previous_tokens = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=END_TOKEN)
        logits, _ = self._decode_tokens(previous_tokens, targets >= 0, decoder_state)
        total_loss = functional.cross_entropy(logits, targets[targets >= 0], reduction="sum")
        return total_loss / len(targets)

    def _decode_tokens(
        self, previous_tokens: Tensor, step_mask: Tensor, decoder_state: DecoderState
    ) -> tuple[Tensor, DecoderState]:
        """Return (unmasked steps, vocabulary) logits by additive attention, and the next state."""
        encoder_states, keys, source_mask, hidden, cell = decoder_state
        decoder_outputs, (hidden, cell) = self.decoder(
            self.label_embeddings(previous_tokens), (hidden[None], cell[None])
        )
        energy = self.energy_projection(
            torch.tanh(self.query_projection(decoder_outputs)[:, :, None] + keys[:, None])
        )[..., 0]
        context = (
            energy.masked_fill(~source_mask[:, None], -torch.inf).softmax(dim=2) @ encoder_states
        )
        attended = torch.tanh(
            self.attention_output(torch.cat([context, decoder_outputs], dim=2)[step_mask])
        )
        return self.output(attended), (encoder_states, keys, source_mask, hidden[0], cell[0])

    def _convert_to_word_ids(self, texts: list[list[str]]) -> Tensor:
        """Return padded word ids, truncated to the mean length of the training definitions."""
        rows = [
            [self._id_by_word.get(w, _UNKNOWN_WORD_ID) for w in text[: self._max_word_count]]
            for text in texts
        ]
        return pad_sequences([row or [_UNKNOWN_WORD_ID] for row in rows])


def _tokenize_definition(item: Concept | Term) -> list[str]:
    """Return the words of the definition, or of the names if there is no definition."""
    text = item.definition or " ".join(EncoderInput.from_item(item).names)
    return re.findall(r"\w+", text[: 20 * MAX_DEFINITION_WORDS].lower())[:MAX_DEFINITION_WORDS]


def _compute_principal_axes(centred_vectors: Tensor) -> Tensor:
    """Return a scaled (dimensions, `EMBEDDING_SIZE`) PCA projection, zero-padded if necessary."""
    _, eigenvectors = torch.linalg.eigh(centred_vectors.T.double() @ centred_vectors.double())
    axes = eigenvectors[:, -EMBEDDING_SIZE:].float()
    return functional.pad(2 * VECTOR_NORM * axes, (0, EMBEDDING_SIZE - axes.shape[1]))


class Text2Edges(PathDecodingMethod):
    options_class, model_class = Text2EdgesOptions, Text2EdgesModel

    @classmethod
    def uses_definitions(cls, options: Text2EdgesOptions) -> bool:
        return True
