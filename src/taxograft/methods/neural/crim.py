"""CRIM's supervised model (Bernier-Colborne and Barrière 2018): many learned projections."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.methods.neural.method import NeuralMethod
from taxograft.methods.neural.model import (
    NeuralModel,
    StoredComponents,
    TrainingGraph,
    TrainingOptions,
)

PROJECTION_COUNT = 24
NEGATIVE_SAMPLE_COUNT = 10
MAX_GRADIENT_NORM = 1e-4


@dataclass(frozen=True)
class CrimOptions(TrainingOptions):
    epochs: int = 100
    patience: int = 10
    averaging: bool = False
    dropout: float = 0.5


class CrimModel(NeuralModel):
    """P(parent | term) = sigmoid(b + sum over k of w_k (Phi_k x) . e_parent)."""

    options: CrimOptions
    keep_probabilities: Tensor
    edge_keys: Tensor
    """`child * concept_count + parent` for each training edge, sorted."""

    def __init__(self, graph: TrainingGraph, options: CrimOptions) -> None:
        super().__init__(graph, options)
        vectors, examples = graph.encode_names(), torch.tensor(graph.edges[:, :2])
        dimensions, parent_frequencies = vectors.shape[1], examples[:, 1].bincount()[examples[:, 1]]
        self.register_transient_buffers(
            examples=examples,
            keep_probabilities=(parent_frequencies.min() / parent_frequencies).sqrt(),
            edge_keys=examples[:, 0] * graph.concept_count + examples[:, 1],
        )
        self.query_embeddings = nn.Parameter(vectors.clone())
        self.candidate_embeddings = nn.Parameter(vectors)
        noise = torch.randn(PROJECTION_COUNT, dimensions, dimensions) / dimensions
        self.projection_matrices = nn.Parameter(
            (torch.eye(dimensions) + noise).reshape(-1, dimensions)
        )
        self.output = nn.Linear(PROJECTION_COUNT, 1)
        # Positive weights initialize the model as a similarity function, which saves many epochs.
        nn.init.uniform_(self.output.weight, 0, 0.5)
        nn.init.constant_(self.output.bias, -4)

    def get_stored_components(self) -> StoredComponents:
        return {
            "queries": self.query_embeddings,
            "candidates": self.candidate_embeddings,
            "matrices": self.projection_matrices,
            "output": self.output,
        }

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        dense_parameters = [self.projection_matrices, *self.output.parameters()]
        learning_rate = self.options.rate
        return [
            torch.optim.Adam(dense_parameters, learning_rate, (0.9, 0.9), fused=True),
            torch.optim.SparseAdam(
                [self.query_embeddings, self.candidate_embeddings], learning_rate, (0.9, 0.9)
            ),
        ]

    def sample_batches(self) -> Iterable[Tensor]:
        """Subsample the examples: the more frequent a parent, the lower its keep probability."""
        sampled = self.examples[torch.rand_like(self.keep_probabilities) < self.keep_probabilities]
        return self.split_batches(sampled[torch.randperm(len(sampled))])

    def compute_loss(self, batch: Tensor) -> Tensor:
        negatives = self.move_to_model(
            torch.randint(self.graph.concept_count, (len(batch), NEGATIVE_SAMPLE_COUNT))
        )
        candidate_indices = torch.cat([batch[:, 1:], negatives], dim=1)
        queries = self._apply_dropout(
            functional.embedding(batch[:, 0], self.query_embeddings, sparse=True)
        )
        candidates = self._apply_dropout(
            functional.embedding(candidate_indices, self.candidate_embeddings, sparse=True)
        )
        projected_queries = self._project_queries(queries)
        logits = (candidates * projected_queries[:, None]).sum(dim=2) + self.output.bias
        # Sampled negatives that are true parents are excluded from the loss.
        negative_keys = batch[:, :1] * self.graph.concept_count + negatives
        edge_indices = torch.searchsorted(self.edge_keys, negative_keys)
        edge_indices = edge_indices.clamp(max=len(self.edge_keys) - 1)
        is_negative = self.edge_keys[edge_indices] != negative_keys
        return (
            functional.softplus(-logits[:, 0]).sum()
            + functional.softplus(logits[:, 1:])[is_negative].sum()
        )

    def compute_gradients(self, batch: Tensor) -> None:
        """Compute the gradients and clip their total norm, including the sparse ones."""
        super().compute_gradients(batch)
        for embeddings in (self.query_embeddings, self.candidate_embeddings):
            embeddings.grad = None if embeddings.grad is None else embeddings.grad.coalesce()
        raw_gradients = [weight.grad for weight in self.parameters() if weight.grad is not None]
        gradients = [g.values() if g.is_sparse else g for g in raw_gradients]
        total_norm = torch.stack([g.norm() for g in gradients]).norm()
        for gradient in gradients:
            gradient *= (MAX_GRADIENT_NORM / total_norm).clamp(max=1)

    def compute_scores(self, inputs: Tensor) -> Tensor:
        # A sigmoid would round the highest logits to 1, so a softmax compares them instead.
        return (self._project_queries(inputs) @ self.candidate_embeddings.T).softmax(dim=1)

    def _project_queries(self, queries: Tensor) -> Tensor:
        projections = (queries @ self.projection_matrices.T).reshape(
            len(queries), PROJECTION_COUNT, -1
        )
        return (self._apply_dropout(projections) * self.output.weight[..., None]).sum(dim=1)

    def _apply_dropout(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        # On a CPU this is twice as fast as PyTorch's dropout, which takes a third of the time.
        keep_mask = torch.rand_like(values).ge_(self.options.dropout)
        return values * keep_mask.div_(max(1 - self.options.dropout, 1e-6))


class Crim(NeuralMethod):
    options_class, model_class = CrimOptions, CrimModel
    reason = "near the term's learned projections"
