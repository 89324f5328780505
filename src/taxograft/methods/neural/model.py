"""The base class of the PyTorch models, their training data and sequence utilities."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor, nn

from taxograft.encoders import FULL_SPAN, EncoderInput
from taxograft.methods.arrays import IntArray
from taxograft.methods.base import MethodResources
from taxograft.methods.options import MethodOptions
from taxograft.taxonomy import Taxonomy, Term

# Encoders return unit vectors, but Cho et al.'s hyperparameters assume about this norm.
VECTOR_NORM = 5.0
# Centred unit vectors are scaled by this factor, so that their components suit an LSTM.
STANDARDIZATION_SCALE = 15.0
# These limits apply to taxonomies with far more root paths or levels than WordNet.
MAX_PATHS_PER_CONCEPT, MAX_PATH_LENGTH = 16, 40

StoredComponents: TypeAlias = dict[str, nn.Module | Tensor]


@dataclass(frozen=True)
class TrainingOptions(MethodOptions):
    """The options of every neural method: `batch` is the batch size, `rate` the learning rate."""

    epochs: int = 40
    patience: int = 4
    batch: int = 256
    rate: float = 0.002
    averaging: bool = True
    """Whether to keep a moving average of the weights, which varies less than the last step."""

    VALUE_RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        "epochs": (1, 100_000),
        "patience": (1, 100_000),
        "batch": (1, 100_000),
        "width": (2, 4096),
        "length": (1, MAX_PATH_LENGTH),
        "levels": (1, MAX_PATH_LENGTH),
        "samples": (1, 1_000_000),
        "temperature": (0.01, 100),
        "beam": (1, 100),
        "margin": (0, 100),
        "weight": (0, 100),
    }


@dataclass(frozen=True)
class TrainingGraph:
    """A taxonomy with its training edges. Indices follow `Taxonomy.sorted_concepts`."""

    taxonomy: Taxonomy
    resources: MethodResources
    edges: IntArray
    """The training edges, of shape (edges, 3): sorted rows of (child, parent, relation)."""
    relation_names: Sequence[str]

    @property
    def concept_count(self) -> int:
        return len(self.taxonomy)

    def encode_names(self) -> Tensor:
        """Return a unit vector of each concept's names, of shape (concepts, dimensions)."""
        return self.encode_texts(
            [EncoderInput(EncoderInput.from_item(c).names) for c in self.taxonomy.sorted_concepts],
            use_cache=True,
        )

    def standardize_vectors(self, vectors: Tensor) -> Tensor:
        return STANDARDIZATION_SCALE * (vectors - self._mean_vector)

    @cached_property
    def _mean_vector(self) -> Tensor:
        return self.encode_names().mean(dim=0)

    def encode_texts(self, texts: Sequence[EncoderInput], use_cache: bool = False) -> Tensor:
        encode = self.resources.encode_texts if use_cache else self.resources.encoder.encode
        return torch.tensor(encode(texts)[FULL_SPAN])

    def list_paths(
        self, concept_index: int, max_length: int = MAX_PATH_LENGTH
    ) -> list[tuple[int, ...]]:
        """Return the concept's root paths, each truncated to its last `max_length` concepts."""
        root_paths = islice(
            self.taxonomy.paths(self.taxonomy.sorted_concepts[concept_index].id),
            MAX_PATHS_PER_CONCEPT,
        )
        return sorted(
            {
                tuple(self.taxonomy.index_by_id[id] for id in path[-max_length:])
                for path in root_paths
            }
        )

    def build_path_examples(
        self, max_length: int = MAX_PATH_LENGTH
    ) -> tuple[list[tuple[int, ...]], Tensor]:
        """Return the distinct paths to the training parents, and rows of (child, path index)."""
        paths: dict[tuple[int, ...], int] = {}
        path_indices_by_parent = {
            parent: [
                paths.setdefault(path, len(paths)) for path in self.list_paths(parent, max_length)
            ]
            for parent in sorted(set(self.edges[:, 1].tolist()))
        }
        rows = [
            (child, path_index)
            for child, parent, _ in self.edges.tolist()
            for path_index in path_indices_by_parent[parent]
        ]
        return list(paths), torch.tensor(rows)


class NeuralModel(nn.Module):
    """A network with its training examples. Tensors derived from `graph` are not saved."""

    examples: Tensor
    """One row of indices per training example. Each subclass defines the columns."""

    def __init__(self, graph: TrainingGraph, options: Any) -> None:
        super().__init__()
        self.graph, self.options = graph, options

    def get_stored_components(self) -> StoredComponents:
        """Return the learned layers and tensors, by their literal keys in a saved model."""
        raise NotImplementedError

    def collect_stored_tensors(self) -> dict[str, Tensor]:
        """Return every learned tensor by its stored key. Each shares its memory with the model."""
        tensors = {}
        for key, component in self.get_stored_components().items():
            if isinstance(component, Tensor):
                tensors[key] = component.detach()
            else:
                tensors |= component.state_dict(prefix=f"{key}.")
        return tensors

    def load_stored_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy `tensors`, which are keyed as in `collect_stored_tensors`, into the model."""
        for key, tensor in self.collect_stored_tensors().items():
            tensor.copy_(tensors[key])

    def register_transient_buffers(self, **tensors: Tensor) -> None:
        """Register buffers that move with the model to its device, but are not saved."""
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)

    def move_to_model(self, tensor: Tensor) -> Tensor:
        """Return `tensor` on the model's device and, if floating-point, in the model's dtype."""
        weight = next(self.parameters())
        return tensor.to(weight) if tensor.is_floating_point() else tensor.to(weight.device)

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), self.options.rate, fused=True)]

    def sample_batches(self) -> Iterable[Tensor]:
        """Return shuffled batches for one pass over `examples`."""
        return self.split_batches(self.examples[torch.randperm(len(self.examples))])

    def split_batches(self, rows: Tensor) -> Iterator[Tensor]:
        yield from rows.split(self.options.batch)

    def compute_gradients(self, batch: Tensor) -> None:
        self.compute_loss(batch).backward()

    def compute_loss(self, batch: Tensor) -> Tensor:
        """Return the scalar loss of `batch`, which holds rows of `examples`."""
        raise NotImplementedError

    def finalize_training(self) -> None:
        """Run any remaining training stage, after the best epoch's weights are loaded."""

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        """Return the input of `compute_scores`. By default, its shape is (terms, dimensions)."""
        return self.graph.encode_texts(
            [EncoderInput(EncoderInput.from_item(term).names) for term in terms]
        )

    def compute_scores(self, inputs: Tensor) -> Tensor:
        """Return scores of shape (terms, concepts): at most 1, and -inf for excluded concepts."""
        raise NotImplementedError

    def compute_validation_scores(self, inputs: Tensor) -> Tensor:
        """Return the scores for early stopping, which may be cheaper than `compute_scores`."""
        return self.compute_scores(inputs)

    def scatter_scores(self, scores: Tensor, concept_indices: Tensor) -> Tensor:
        """Reduce (terms, columns) scores to (terms, concepts), by the maximum per concept.

        `concept_indices` holds the concept of each column. Other concepts get -inf.
        """
        concept_scores = scores.new_full((len(scores), self.graph.concept_count), -torch.inf)
        return concept_scores.scatter_reduce(1, concept_indices.expand_as(scores), scores, "amax")


def pad_sequences(rows: Sequence[Sequence[int]], padding_value: int = -1) -> Tensor:
    max_length = max(1, *map(len, rows))
    return torch.tensor([[*row, *[padding_value] * (max_length - len(row))] for row in rows])


def pack_sequences(values: Tensor, step_mask: Tensor) -> nn.utils.rnn.PackedSequence:
    """Pack (batch, steps, ...) `values` for an LSTM. `step_mask` is False at the padding."""
    lengths = step_mask.sum(dim=1).cpu()
    return nn.utils.rnn.pack_padded_sequence(
        values, lengths, batch_first=True, enforce_sorted=False
    )


def unpack_sequences(sequence: nn.utils.rnn.PackedSequence, total_length: int) -> Tensor:
    values, _ = nn.utils.rnn.pad_packed_sequence(
        sequence, batch_first=True, total_length=total_length
    )
    return values
