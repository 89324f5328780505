"""The recurrent projection (Dobrovolskii 2019): one unit, applied once for each level up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.errors import TaxograftError
from taxograft.methods.arrays import expand_ranges
from taxograft.methods.neural.method import NeuralMethod
from taxograft.methods.neural.model import (
    NeuralModel,
    StoredComponents,
    TrainingGraph,
    TrainingOptions,
)
from taxograft.methods.neural.senses import SenseInducer
from taxograft.taxonomy import Term

NEIGHBOUR_COUNT = 20
_PRELU_SLOPE = 0.25


@dataclass(frozen=True)
class RecurrentProjectionOptions(TrainingOptions):
    epochs: int = 100
    patience: int = 10
    rate: float = 0.001
    recurrent: bool = True
    neighbour: bool = True
    levels: int = 2
    senses: bool = False
    threshold: float = 0.6
    confidence: float = 0.0
    weighting: Literal["examples", "levels"] = "examples"
    candidates: Literal["parents", "all"] = "parents"

    INFERENCE_OPTIONS: ClassVar[tuple[str, ...]] = ("confidence",)
    IMPLIED_VALUES: ClassVar[dict[str, object]] = {"weighting": "levels", "candidates": "all"}


class RecurrentProjectionModel(NeuralModel):
    """Projects items to their ancestors. An item is a concept's vector or one of its senses."""

    options: RecurrentProjectionOptions
    items: Tensor
    """Unit vectors of shape (items, dimensions)."""
    item_concepts: Tensor
    """The concept index of each item, sorted."""
    neighbour_indices: Tensor

    def __init__(self, graph: TrainingGraph, options: RecurrentProjectionOptions) -> None:
        super().__init__(graph, options)
        items, item_concepts = graph.encode_names(), torch.arange(graph.concept_count)
        self._sense_inducer = SenseInducer(graph.resources, items) if options.senses else None
        if self._sense_inducer:
            items, item_concepts = self._sense_inducer.induce_concept_senses(items)
        self.register_transient_buffers(items=items, item_concepts=item_concepts)
        chains = self._build_ancestor_chains(options.levels if options.recurrent else 1)
        self.register_transient_buffers(examples=chains)
        self._level_count = int((chains[:, 1:] >= 0).any(dim=0).sum())
        self.unit = _build_projection_unit(items.shape[1])

    def get_stored_components(self) -> StoredComponents:
        return {"unit": self.unit}

    def compute_loss(self, batch: Tensor) -> Tensor:
        if self.options.weighting == "levels":
            return self._compute_level_weighted_loss(batch)
        # Sorting by chain length makes the rows that reach each level a prefix of the batch.
        has_target = batch[:, 1 : self._level_count + 1] >= 0
        batch = batch[has_target.sum(dim=1).argsort(descending=True, stable=True)]
        projections, losses = self.items[batch[:, 0]], []
        for level, row_count in enumerate(filter(None, has_target.sum(dim=0).tolist()), 1):
            projections = self.unit(projections[:row_count])
            losses.append(self._compute_example_losses(projections, batch[:row_count], level))
        return torch.cat(losses).sum() / len(batch)

    def _compute_level_weighted_loss(self, batch: Tensor) -> Tensor:
        """Return the paper's (1 - cos + neighbour term) * M_1 / M_D, summed and divided by M_1.

        That equals the sum of the mean losses of the levels. Every step takes a small sample of
        each higher level, because rare examples with weights in the thousands destabilize training.
        """
        samples = [batch]
        for level in range(2, self._level_count + 1):
            rows = self.examples[self.examples[:, level] >= 0]
            samples.append(rows[torch.randperm(len(rows))[: -(-len(batch) // (2 * level))]])
        losses, remaining_projections = [], self.items[torch.cat(samples)[:, 0]]
        for level, rows in enumerate(samples, 1):
            projections, remaining_projections = self.unit(remaining_projections).tensor_split(
                [len(rows)]
            )
            losses.append(self._compute_example_losses(projections, rows, level).mean())
        return torch.stack(losses).sum()

    def _compute_example_losses(self, projections: Tensor, rows: Tensor, level: int) -> Tensor:
        """Return 1 - cos + neighbour term for each of `rows`, against its ancestor at `level`."""
        directions = functional.normalize(projections)
        target_similarity = (directions * self.items[rows[:, level]]).sum(dim=1)
        if not self.options.neighbour:
            return 1 - target_similarity
        neighbour_indices = torch.cat(
            [self._get_neighbour_indices()[rows[:, level]], rows[:, :1]], dim=1
        )
        neighbour_similarity = self.items[neighbour_indices] @ directions[..., None]
        return 1 - 2 * target_similarity + neighbour_similarity.amax(dim=(1, 2))

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        """Return zero-padded vectors of shape (terms, senses, dimensions)."""
        vectors = super().encode_inputs(terms)
        if not self._sense_inducer:
            return vectors[:, None]
        senses, term_indices = self._sense_inducer.induce_senses(vectors)
        return nn.utils.rnn.pad_sequence(
            list(torch.split(senses, term_indices.bincount().tolist())), True
        )

    def compute_scores(self, inputs: Tensor) -> Tensor:
        if self.options.candidates == "all":
            return self._score_concepts(inputs, self.options.confidence, slice(None))
        return self._score_concepts(inputs, self.options.confidence, self._get_candidate_mask())

    def compute_validation_scores(self, inputs: Tensor) -> Tensor:
        return self._score_concepts(inputs, 0, self._get_candidate_mask())

    def _get_candidate_mask(self) -> Tensor:
        # Validation leaves are in no training edge, and must not match their own senses.
        concepts = self.graph.edges[:, 1 if self.options.candidates == "parents" else 0 : 2]
        return torch.isin(self.item_concepts, self.move_to_model(torch.tensor(concepts)))

    def _score_concepts(
        self, inputs: Tensor, min_confidence: float, item_mask: Tensor | slice
    ) -> Tensor:
        """Return (terms, concepts) cosines at the lowest level that reaches `min_confidence`.

        If no level does, the most confident level is used. Each term uses its most confident sense.
        """
        sense_mask, items = inputs.any(dim=2), self.items[item_mask]
        directions, confidences = self.project_to_levels(inputs[sense_mask], items, min_confidence)
        levels = select_levels(confidences, min_confidence)
        rows = self.move_to_model(torch.arange(len(levels)))
        best_senses = select_senses(confidences[levels, rows], sense_mask)
        cosines = directions[levels, rows][best_senses] @ items.T
        return self.scatter_scores(cosines, self.item_concepts[item_mask])

    def project_to_levels(
        self, vectors: Tensor, items: Tensor, min_confidence: float
    ) -> tuple[Tensor, Tensor]:
        """Return (levels, vectors, dimensions) unit projections, and their highest item cosines.

        Levels are added until every vector has reached `min_confidence`.
        """
        directions, confidences = [], []
        for _ in range(self._level_count):
            vectors = self.unit(vectors)
            directions.append(functional.normalize(vectors))
            confidences.append((directions[-1] @ items.T).amax(dim=1))
            if torch.stack(confidences).amax(dim=0).min() >= min_confidence:
                break
        return torch.stack(directions), torch.stack(confidences)

    def _build_ancestor_chains(self, level_count: int) -> Tensor:
        """Return rows of an item and its ancestor at each level, padded with -1.

        An item keeps only its most similar parent, so that one input has one target.
        """
        item_concepts, edges = self.item_concepts.numpy(), self.graph.edges
        starts = np.searchsorted(item_concepts, np.arange(self.graph.concept_count + 1))
        edge_indices, child_items = expand_ranges(starts[edges[:, 0]], starts[edges[:, 0] + 1])
        pair_indices, parent_items = expand_ranges(
            starts[edges[edge_indices, 1]], starts[edges[edge_indices, 1] + 1]
        )
        child_items = child_items[pair_indices]
        similarity = (self.items[child_items] * self.items[parent_items]).sum(dim=1).numpy()
        order = np.lexsort((-similarity, child_items))
        best_pairs = order[np.unique(child_items[order], return_index=True)[1]]
        if self._sense_inducer:
            best_pairs = best_pairs[similarity[best_pairs] > self.options.threshold]
        if not len(best_pairs):
            raise TaxograftError("No pair of senses is similar enough. Lower the option threshold.")
        parent_by_item = np.full(len(item_concepts) + 1, -1)
        parent_by_item[child_items[best_pairs]] = parent_items[best_pairs]
        columns = [child_items[best_pairs]]
        for _ in range(level_count):
            columns.append(parent_by_item[columns[-1]])
        return torch.tensor(np.column_stack(columns))

    def _get_neighbour_indices(self) -> Tensor:
        """Return each item's nearest neighbours, computed lazily since only training needs them."""
        if not hasattr(self, "neighbour_indices"):
            neighbour_count, batch_results = min(NEIGHBOUR_COUNT, len(self.items) - 1), []
            for rows in self.split_batches(self.move_to_model(torch.arange(len(self.items)))):
                similarity = (self.items[rows] @ self.items.T).scatter_(1, rows[:, None], -2)
                batch_results.append(similarity.topk(neighbour_count).indices)
            self.register_transient_buffers(neighbour_indices=torch.cat(batch_results))
        return self.neighbour_indices


def select_levels(confidences: Tensor, min_confidence: float) -> Tensor:
    """Return each column's first row that reaches `min_confidence`, or else its highest row."""
    return confidences.clamp(max=min_confidence).argmax(dim=0)


def select_senses(confidences: Tensor, sense_mask: Tensor) -> Tensor:
    """Return the index in `confidences` of each term's most confident sense.

    `sense_mask` has shape (terms, senses), and `confidences` has a value for each True in it.
    """
    padded = confidences.new_full(sense_mask.shape, -2).masked_scatter(sense_mask, confidences)
    sense_counts = sense_mask.sum(dim=1)
    return sense_counts.cumsum(0) - sense_counts + padded.argmax(dim=1)


@torch.no_grad()
def _build_projection_unit(dimensions: int) -> nn.Sequential:
    """Return the paper's layers, initialized to the identity.

    With random weights, a few applications lose the input, and training converges to a constant.
    Hidden units come in opposite pairs, since prelu(a) - prelu(-a) is linear in a.
    """
    bases = [
        torch.eye(dimensions),
        *(nn.init.orthogonal_(torch.empty(w * dimensions, dimensions)) for w in (2, 1, 1)),
    ]
    outputs = [torch.cat([basis, -basis]) for basis in bases[1:]]
    inputs = [bases[0], *(output / (1 + _PRELU_SLOPE) for output in outputs)]
    modules: list[nn.Module] = []
    for input_basis, output_basis in zip(inputs, [*outputs, bases[0]], strict=True):
        layer = nn.Linear(len(input_basis), len(output_basis))
        layer.weight.copy_(output_basis @ input_basis.T)
        layer.bias.zero_()
        modules += [layer, nn.PReLU(init=_PRELU_SLOPE)]
    return nn.Sequential(*modules[:-1])


class RecurrentProjection(NeuralMethod):
    options_class, model_class = RecurrentProjectionOptions, RecurrentProjectionModel
    version = "2"
    reason = "nearest to the term's projection"
