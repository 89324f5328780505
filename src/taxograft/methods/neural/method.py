"""Implements the `Method` interface once for all PyTorch models."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from taxograft.encoders.device import CPU
from taxograft.errors import TaxograftError
from taxograft.methods.arrays import FloatArray, IntArray, decode_json, encode_json
from taxograft.methods.base import MethodResources, MethodState, TrainingConfig
from taxograft.methods.dense import BATCH_SIZE, DenseMethod, index_training_edges
from taxograft.methods.neural.model import NeuralModel, TrainingGraph
from taxograft.methods.neural.training import train_model
from taxograft.taxonomy import Query, Taxonomy, Term

# Without validation terms, this fraction of the leaves is held out, unless that would be fewer
# than `MIN_VALIDATION_TERMS`.
VALIDATION_FRACTION = 0.05
MIN_VALIDATION_TERMS, MAX_VALIDATION_TERMS = 20, 500
_MODEL_KEY_PREFIX = "model."  # Part of the saved model format.


class NeuralMethod(DenseMethod):
    """Trains, saves and runs an instance of `model_class`."""

    model_class: ClassVar[type[NeuralModel]]

    def __init__(self, model: NeuralModel) -> None:
        super().__init__(model.graph.taxonomy, model.graph.resources)
        # In float64, rounding errors that depend on the batch are far below float32's precision.
        self._model = model.cpu().double().eval().requires_grad_(False)

    @property
    def model(self) -> NeuralModel:
        """The trained network, on the CPU and in float64."""
        return self._model

    @classmethod
    def uses_definitions(cls, options: Any) -> bool:
        return False

    @classmethod
    def fit(cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig) -> Self:
        edges, relation_names = index_training_edges(taxonomy, training)
        if not len(edges):
            raise TaxograftError("This method learns from links, and the taxonomy has none.")
        validation_queries = training.validation_queries
        held_out_indices: IntArray = np.array([], dtype=np.int64)
        if not validation_queries:
            held_out_indices = _sample_validation_leaves(edges, training.seed)
            validation_queries = [
                Query(Term.from_concept(c := taxonomy.sorted_concepts[i]), c.parents)
                for i in held_out_indices
            ]
        graph = TrainingGraph(
            taxonomy, resources, edges[~np.isin(edges[:, 0], held_out_indices)], relation_names
        )
        with torch.random.fork_rng([] if resources.device == CPU else [resources.device]):
            torch.manual_seed(training.seed)
            model = cls.model_class(graph, training.options)
            model.to(resources.device)
            compute_mrr = None
            if validation_queries:
                compute_mrr = _create_validator(model, validation_queries, held_out_indices)
            train_model(model, training, compute_mrr)
        return cls(model)

    def get_state(self) -> MethodState:
        graph = self._model.graph
        tensors = self._model.collect_stored_tensors()
        weights = {_MODEL_KEY_PREFIX + k: w.float().numpy() for k, w in tensors.items()}
        return weights | {"edges": graph.edges, "relations": encode_json(graph.relation_names)}

    @classmethod
    def from_state(
        cls, taxonomy: Taxonomy, resources: MethodResources, options: Any, state: MethodState
    ) -> Self:
        graph = TrainingGraph(taxonomy, resources, state["edges"], decode_json(state["relations"]))
        with torch.random.fork_rng([]):
            model = cls.model_class(graph, options)
        tensors = {_MODEL_KEY_PREFIX + k: w for k, w in model.collect_stored_tensors().items()}
        if unexpected_keys := state.keys() - tensors.keys() - {"edges", "relations"}:
            raise ValueError(f"tensor {min(unexpected_keys)!r} is unexpected")
        for key, tensor in tensors.items():
            if (shape := state[key].shape) != tensor.shape:
                raise ValueError(f"tensor {key!r} has shape {shape}, expected {(*tensor.shape,)}")
            tensor.copy_(torch.tensor(state[key]))
        return cls(model)

    def _compute_scores(self, terms: Sequence[Term]) -> FloatArray:
        inputs = self._model.move_to_model(self._model.encode_inputs(terms))
        return self._model.compute_scores(inputs).float().numpy()


def _sample_validation_leaves(edges: IntArray, seed: int) -> IntArray:
    leaves = np.setdiff1d(edges[:, 0], edges[:, 1])
    sample_size = min(int(VALIDATION_FRACTION * len(leaves)), MAX_VALIDATION_TERMS)
    if sample_size < MIN_VALIDATION_TERMS:
        sample_size = 0
    return np.random.default_rng(seed).permutation(leaves)[:sample_size]


def _create_validator(
    model: NeuralModel, validation_queries: Sequence[Query], held_out_indices: IntArray
) -> Callable[[], float]:
    """Return a function that computes the mean reciprocal rank, excluding held-out concepts."""
    inputs = model.move_to_model(model.encode_inputs([query.term for query in validation_queries]))
    index_by_id = model.graph.taxonomy.index_by_id
    expected_indices = [
        [index_by_id[id] for id in query.parents if id in index_by_id]
        for query in validation_queries
    ]

    def compute_mrr() -> float:
        reciprocal_rank_sum = 0.0
        for start in range(0, len(validation_queries), BATCH_SIZE):
            batch = inputs[start : start + BATCH_SIZE]
            scores = model.compute_validation_scores(batch).cpu().numpy()
            scores[:, held_out_indices] = -np.inf
            for row, parent_indices in zip(scores, expected_indices[start:], strict=False):
                best_score = row[parent_indices].max(initial=-np.inf)
                if best_score > -np.inf:
                    reciprocal_rank_sum += 1 / int((row >= best_score).sum())
        return reciprocal_rank_sum / len(validation_queries)

    return compute_mrr
