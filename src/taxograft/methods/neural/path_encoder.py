"""Path Encoder (Cho et al. 2020): a BiLSTM maps each root path near its children's vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.methods.neural.method import NeuralMethod
from taxograft.methods.neural.model import (
    VECTOR_NORM,
    NeuralModel,
    StoredComponents,
    TrainingGraph,
    TrainingOptions,
    pack_sequences,
    pad_sequences,
)
from taxograft.taxonomy import Term

# Up to this many examples of a path are in one batch, and share one encoding of the path.
_GROUP_SIZE = 8


@dataclass(frozen=True)
class PathEncoderOptions(TrainingOptions):
    width: int = 512
    dropout: float = 0.3
    length: int = 2
    margin: float = 3.0
    negatives: bool = True
    loss: Literal["softmax", "hinge"] = "softmax"
    tied: bool = True
    temperature: float = 2.0

    IMPLIED_VALUES: ClassVar[dict[str, object]] = {"loss": "hinge", "tied": False}


class PathEncoderModel(NeuralModel):
    options: PathEncoderOptions
    vectors: Tensor
    paths: Tensor
    path_end_indices: Tensor
    group_counts: Tensor

    def __init__(self, graph: TrainingGraph, options: PathEncoderOptions) -> None:
        super().__init__(graph, options)
        paths, examples = graph.build_path_examples(options.length)
        self.register_transient_buffers(
            vectors=graph.standardize_vectors(graph.encode_names()),
            examples=examples,
            paths=pad_sequences(paths),
            path_end_indices=torch.tensor([path[-1] for path in paths]),
            group_counts=(examples[:, 1].bincount() / _GROUP_SIZE).ceil(),
        )
        dimensions, hidden_size = self.vectors.shape[1], options.width // 2
        self.dropout = nn.Dropout(options.dropout)
        self.encoder = nn.LSTM(dimensions, hidden_size, batch_first=True, bidirectional=True)
        self.output = nn.Linear(2 * hidden_size, dimensions)
        if options.tied:
            self.parent_gate = nn.Linear(2 * hidden_size, 1)
            nn.init.constant_(self.parent_gate.bias, 0.3)
        self._cached_path_vectors: Tensor | None = None

    def get_stored_components(self) -> StoredComponents:
        components: StoredComponents = {"reader": self.encoder, "output": self.output}
        if self.options.tied:
            components["copy"] = self.parent_gate
        return components

    def sample_batches(self) -> Iterable[Tensor]:
        """Shuffle groups of up to `_GROUP_SIZE` examples of one path."""
        rows = self.examples[torch.randperm(len(self.examples))]
        rows = rows[rows[:, 1].argsort(stable=True)]
        path_indices = rows[:, 1].contiguous()
        group_ids = torch.searchsorted(path_indices, path_indices)
        group_ids += (self.move_to_model(torch.arange(len(rows))) - group_ids) // _GROUP_SIZE
        return self.split_batches(
            rows[self.move_to_model(torch.randperm(len(rows)))[group_ids].argsort(stable=True)]
        )

    def compute_loss(self, batch: Tensor) -> Tensor:
        self._cached_path_vectors = None
        unique_paths, inverse_indices = torch.unique(batch[:, 1], return_inverse=True)
        path_vectors = self._encode_paths(self.paths[unique_paths])
        positive_vectors = _project_to_sphere(self.vectors[batch[:, 0]])
        if self.options.negatives and self.options.loss == "softmax":
            logits = (
                -torch.cdist(positive_vectors, path_vectors).square() / self.options.temperature
            )
            # A frequent path is a negative in more batches, which would cancel its higher prior.
            expected_groups = self.group_counts[unique_paths] * len(batch) / len(self.examples)
            logits = logits - torch.log(-torch.expm1(-expected_groups))
            is_own_path = batch[:, :1] == self.path_end_indices[unique_paths]
            return functional.cross_entropy(
                logits.masked_fill(is_own_path, -torch.inf), inverse_indices
            )
        path_vectors = path_vectors[inverse_indices]
        positive_distances: Tensor = (path_vectors - positive_vectors).norm(dim=1)
        if not self.options.negatives:
            return positive_distances.mean()
        negatives = self.examples[torch.randint(len(self.examples), (len(batch),)), 0]
        negative_vectors = _project_to_sphere(self.vectors[negatives])
        negative_distances = (path_vectors - negative_vectors).norm(dim=1)
        return torch.relu(positive_distances - negative_distances + self.options.margin).mean()

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        return self.graph.standardize_vectors(super().encode_inputs(terms))

    def compute_scores(self, inputs: Tensor) -> Tensor:
        if self._cached_path_vectors is None or self._cached_path_vectors.dtype != inputs.dtype:
            self._cached_path_vectors = torch.cat(
                [self._encode_paths(paths) for paths in self.split_batches(self.paths)]
            )
        return self.scatter_scores(
            1 / (1 + torch.cdist(_project_to_sphere(inputs), self._cached_path_vectors)),
            self.path_end_indices,
        )

    def finalize_training(self) -> None:
        self._cached_path_vectors = None

    def _encode_paths(self, paths: Tensor) -> Tensor:
        """Encode (paths, steps) concept indices, padded with -1, as (paths, dimensions)."""
        packed_steps = pack_sequences(paths, paths >= 0)
        _, (final_states, _) = self.encoder(
            packed_steps._replace(data=self.dropout(self.vectors[packed_steps.data]))
        )
        states = torch.cat([final_states[0], final_states[1]], dim=1)
        path_vectors: Tensor = self.output(states)
        if self.options.tied:
            parents = paths.gather(1, (paths >= 0).sum(dim=1, keepdim=True) - 1)[:, 0]
            parent_vectors = _project_to_sphere(self.vectors[parents])
            path_vectors = path_vectors + self.parent_gate(states) * parent_vectors
        # Unnormalized paths satisfy the margin by moving far away from every term.
        uses_margin = self.options.negatives and self.options.loss == "hinge"
        return _project_to_sphere(path_vectors) if uses_margin else path_vectors


def _project_to_sphere(vectors: Tensor) -> Tensor:
    return VECTOR_NORM * functional.normalize(vectors)


class PathEncoder(NeuralMethod):
    options_class, model_class = PathEncoderOptions, PathEncoderModel
    version = "2"
    reason = "its path is encoded near the term"
