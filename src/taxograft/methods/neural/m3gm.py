"""M3GM (Pinter and Eisenstein 2018): graph motifs rerank TransE's top candidates."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from taxograft.methods.neural.method import NeuralMethod
from taxograft.methods.neural.model import StoredComponents, TrainingGraph
from taxograft.methods.neural.motifs import MotifCounter
from taxograft.methods.neural.transe import NEGATIVE_SAMPLE_COUNT, TransEModel, TransEOptions

RERANKED_CANDIDATE_COUNT = 100
MOTIF_EPOCHS, MOTIF_LEARNING_RATE = 3, 0.1


@dataclass(frozen=True)
class M3GMOptions(TransEOptions):
    penalty: float = 0.01
    weight: float = 1.0
    """The motif score's weight relative to TransE's."""

    INFERENCE_OPTIONS: ClassVar[tuple[str, ...]] = ("weight",)


class M3GMModel(TransEModel):
    """TransE is trained first and then frozen, while the motifs' weights are learned."""

    options: M3GMOptions
    motif_weights: Tensor

    def __init__(self, graph: TrainingGraph, options: M3GMOptions) -> None:
        super().__init__(graph, options)
        self._motif_counter = MotifCounter(
            graph.edges, graph.concept_count, len(graph.relation_names)
        )
        feature_count = self._motif_counter.compute_feature_deltas(
            graph.edges[:1], np.array([0])
        ).shape[1]
        self.register_buffer("motif_weights", torch.zeros(feature_count))

    def get_stored_components(self) -> StoredComponents:
        return super().get_stored_components() | {"theta": self.motif_weights}

    def finalize_training(self) -> None:
        targets, association, proposals = self._sample_negatives()
        motif_weights = self.motif_weights.clone().requires_grad_()
        optimizer = torch.optim.Adagrad([motif_weights], MOTIF_LEARNING_RATE)
        for epoch in range(MOTIF_EPOCHS):
            start = 1 + epoch * NEGATIVE_SAMPLE_COUNT
            columns = [0, *range(start, start + NEGATIVE_SAMPLE_COUNT)]
            for edge_indices in self.split_batches(torch.randperm(len(self.examples))):
                source_indices, _, relation_indices = self.examples[edge_indices].T
                features = self._compute_motif_features(
                    source_indices,
                    targets[edge_indices][:, columns],
                    relation_indices,
                    edge_indices,
                )
                scores = association[edge_indices][:, columns] + features @ motif_weights
                hinge = torch.relu(1 + scores[:, 1:] - scores[:, :1])
                loss = (hinge / proposals[edge_indices][:, columns[1:]]).sum(dim=1).mean()
                optimizer.zero_grad()
                (loss + self.options.penalty * motif_weights.norm()).backward()
                optimizer.step()
        self.motif_weights = motif_weights.detach()

    def compute_scores(self, inputs: Tensor) -> Tensor:
        relation_indices = inputs[:, -1].long()
        association = self.compute_association(inputs[:, :-1], relation_indices)
        top_association, targets = association.topk(
            min(RERANKED_CANDIDATE_COUNT, self.graph.concept_count)
        )
        new_nodes = torch.full_like(relation_indices, self.graph.concept_count)
        no_exclusions = torch.full_like(relation_indices, -1)
        motif_scores = (
            self._compute_motif_features(new_nodes, targets, relation_indices, no_exclusions)
            @ self.motif_weights
        )
        return self.scatter_scores(
            (top_association + self.options.weight * motif_scores).softmax(dim=1), targets
        )

    @torch.no_grad()
    def _sample_negatives(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the targets, their association scores and their proposal probabilities.

        Each has shape (edges, 1 + negatives). Column 0 is the true parent, and the other columns
        are sampled from TransE's distribution.
        """
        batch_results = []
        for batch in self.split_batches(self.examples):
            association = self.compute_association(self.get_child_vectors(batch[:, 0]), batch[:, 2])
            proposals = association.scatter(1, batch[:, :2], -1e4).softmax(dim=1)
            uniform_samples = self.move_to_model(
                torch.rand(len(batch), MOTIF_EPOCHS * NEGATIVE_SAMPLE_COUNT)
            )
            negatives = torch.searchsorted(proposals.cumsum(dim=1), uniform_samples).clamp(
                max=self.graph.concept_count - 1
            )
            targets = torch.cat([batch[:, 1:2], negatives], dim=1)
            batch_results.append(
                (targets, association.gather(1, targets), proposals.gather(1, targets))
            )
        targets, association, proposals = map(torch.cat, zip(*batch_results, strict=True))
        return targets, association, proposals.clamp(min=1e-9)

    def _compute_motif_features(
        self,
        source_indices: Tensor,
        targets: Tensor,
        relation_indices: Tensor,
        excluded_edges: Tensor,
    ) -> Tensor:
        """Return the feature deltas of candidate edges, of shape (sources, targets, features)."""
        sources, relations, repeated_exclusions = (
            column.cpu().numpy().repeat(targets.shape[1])
            for column in (source_indices, relation_indices, excluded_edges)
        )
        new_edges = np.column_stack([sources, targets.cpu().numpy().ravel(), relations])
        feature_deltas = self._motif_counter.compute_feature_deltas(new_edges, repeated_exclusions)
        return self.move_to_model(torch.from_numpy(feature_deltas)).reshape(*targets.shape, -1)


class M3GM(NeuralMethod):
    options_class, model_class = M3GMOptions, M3GMModel
    version = "3"
    reason = "one learned step from the term, and fits the graph's shape"
