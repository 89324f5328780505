"""TransE (Bordes et al. 2013): a relation translates a child's vector to its parent's."""

from collections.abc import Sequence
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
)
from taxograft.methods.neural.sampling import sample_classes
from taxograft.taxonomy import Term

NEGATIVE_SAMPLE_COUNT = 10
SAMPLED_CONCEPT_COUNT = 1024


@dataclass(frozen=True)
class TransEOptions(TrainingOptions):
    patience: int = 5
    rate: float = 0.03
    loss: Literal["softmax", "hinge"] = "softmax"
    averaging: bool = False
    inductive: bool = True
    """Whether a child is represented by its encoder vector, since a new term has no other."""
    temperature: float = 0.2

    IMPLIED_VALUES: ClassVar[dict[str, object]] = {"inductive": False, "temperature": 1.0}


class TransEModel(NeuralModel):
    """A new term has no trained embedding, so the encoder's vector of its names is used."""

    options: TransEOptions
    encoder_vectors: Tensor

    def __init__(self, graph: TrainingGraph, options: TransEOptions) -> None:
        super().__init__(graph, options)
        vectors = VECTOR_NORM * graph.encode_names()
        self.register_transient_buffers(examples=torch.tensor(graph.edges), encoder_vectors=vectors)
        self.concept_embeddings = nn.Parameter(vectors.clone())
        self.translations = nn.Parameter(
            torch.zeros(len(graph.relation_names), self.concept_embeddings.shape[1])
        )

    def get_stored_components(self) -> StoredComponents:
        return {"concepts": self.concept_embeddings, "steps": self.translations}

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        # Every example updates the translation, so Adagrad decays its learning rate faster.
        learning_rates = [
            (self.concept_embeddings, self.options.rate),
            (self.translations, 10 * self.options.rate),
        ]
        return [torch.optim.Adagrad([weights], rate) for weights, rate in learning_rates]

    def compute_loss(self, batch: Tensor) -> Tensor:
        score_edges = self._score_inductively if self.options.inductive else self._score_corruptions
        scores, true_columns = score_edges(batch)
        if self.options.loss == "softmax":
            return functional.cross_entropy(scores, true_columns, reduction="sum")
        return torch.relu(1 + scores - scores.gather(1, true_columns[:, None])).sum()

    def get_child_vectors(self, children: Tensor) -> Tensor:
        """Return the vectors that represent `children` as the sources of training edges."""
        vectors = self.encoder_vectors if self.options.inductive else self.concept_embeddings
        return vectors[children]

    def _score_inductively(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Score the children as new terms, and return the scores and the true parents' columns."""
        children, parents, relation_indices = batch.T
        concepts, corrections, true_columns = sample_classes(
            parents.contiguous(), self.graph.concept_count, SAMPLED_CONCEPT_COUNT
        )
        distances = torch.cdist(
            self.encoder_vectors[children] + self.translations[relation_indices],
            functional.embedding(concepts, self.concept_embeddings, sparse=True),
        )
        scores = corrections - distances / self.options.temperature
        return scores.masked_fill(children[:, None] == concepts, -torch.inf), true_columns

    def _score_corruptions(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Score each edge in column 0, and then copies of it with a random child or parent."""
        negatives = self.move_to_model(
            torch.randint(self.graph.concept_count, (len(batch), 2 * NEGATIVE_SAMPLE_COUNT))
        )
        vectors = functional.embedding(
            torch.cat([batch[:, :2], negatives], 1), self.concept_embeddings, sparse=True
        )
        child, parent, corrupted_children, corrupted_parents = vectors.tensor_split(
            [1, 2, 2 + NEGATIVE_SAMPLE_COUNT], dim=1
        )
        translation = self.translations[batch[:, 2], None]
        residuals = [
            child + translation - parent,
            corrupted_children + translation - parent,
            child + translation - corrupted_parents,
        ]
        distances = torch.cat([residual.norm(dim=2) for residual in residuals], dim=1)
        return -distances / self.options.temperature, torch.zeros_like(batch[:, 0])

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        """Return shape (terms, dimensions + 1): each term's vector, then its relation index."""
        index_by_relation = {name: i for i, name in enumerate(self.graph.relation_names)}
        relation_indices = torch.tensor(
            [[index_by_relation.get(term.relation, 0)] for term in terms]
        )
        return torch.cat([VECTOR_NORM * super().encode_inputs(terms), relation_indices], dim=1)

    def compute_association(self, vectors: Tensor, relation_indices: Tensor) -> Tensor:
        """Return the scaled negative distances from the translated `vectors` to every concept."""
        translated_vectors = vectors + self.translations[relation_indices]
        return -torch.cdist(translated_vectors, self.concept_embeddings) / self.options.temperature

    def compute_validation_scores(self, inputs: Tensor) -> Tensor:
        return self.compute_association(inputs[:, :-1], inputs[:, -1].long()).softmax(dim=1)

    def compute_scores(self, inputs: Tensor) -> Tensor:
        return self.compute_validation_scores(inputs)


class TransE(NeuralMethod):
    options_class, model_class = TransEOptions, TransEModel
    version = "3"
    reason = "one learned step from the term"
