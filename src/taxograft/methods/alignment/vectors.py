"""The vectors of the nodes, of their neighbourhoods, and of the concepts that are compared."""

from collections.abc import Iterable, Sequence

import numpy as np

from taxograft.encoders import EncoderInput
from taxograft.encoders.base import FULL_SPAN, NAME_SPAN
from taxograft.methods.alignment.problem import AlignmentProblem, list_ancestors
from taxograft.methods.arrays import FloatArray
from taxograft.methods.base import MethodResources
from taxograft.taxonomy import Taxonomy


class AlignmentVectors:
    def __init__(
        self, problem: AlignmentProblem, taxonomy: Taxonomy, resources: MethodResources
    ) -> None:
        self._problem, self._taxonomy, self._resources = problem, taxonomy, resources
        vectors = resources.encode_terms([node.term for node in problem.nodes])
        self._names, self._texts = vectors[NAME_SPAN], vectors[FULL_SPAN]
        self._qualified_names = resources.encode_terms(problem.qualified_terms)[NAME_SPAN]
        self._child_sums = {
            parent: self._names[children].sum(axis=0)
            for parent, children in problem.children.items()
            if parent is not None
        }
        self._zero = np.zeros_like(self._names[0])
        self._concept_vectors: dict[str | None, FloatArray] = {None: np.stack([self._zero] * 2)}

    def get_query_vectors(self, index: int) -> FloatArray:
        """Return the vectors of the node's name and of its qualified name."""
        return np.array([self._names[index], self._qualified_names[index]])

    def get_node_vectors(self, index: int) -> dict[str, FloatArray]:
        """Return unit vectors by name. One is zero if the node has no such neighbours."""
        parent, name = self._problem.nodes[index].parent, self._names[index]
        ancestors = self._names[list_ancestors(self._problem.nodes, index)]
        return {
            "name": name,
            "text": self._texts[index],
            "qualified": self._qualified_names[index],
            "parent": self._zero if parent is None else self._names[parent],
            "ancestors": normalize_vectors(ancestors.sum(axis=0)),
            "siblings": self._zero
            if parent is None
            else normalize_vectors(self._child_sums[parent] - name),
            "children": normalize_vectors(self._child_sums.get(index, self._zero)),
        }

    def load_concepts(self, ids: Iterable[str | None]) -> None:
        """Read the vectors of concepts from the cache, in one call."""
        missing_ids = [id for id in set(ids) if id is not None and id not in self._concept_vectors]
        if missing_ids:
            texts = [EncoderInput.from_item(self._taxonomy[id]) for id in sorted(missing_ids)]
            vectors = self._resources.encode_texts(texts)[[NAME_SPAN, FULL_SPAN]]
            self._concept_vectors.update(
                zip(sorted(missing_ids), vectors.swapaxes(0, 1), strict=True)
            )

    def get_concept_vectors(self, ids: Sequence[str | None]) -> FloatArray:
        """Return the name and text vectors of loaded concepts, shaped (2, concepts, dimensions)."""
        return np.array([self._concept_vectors[id] for id in ids]).swapaxes(0, 1)


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    norms = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    normalized: FloatArray = vectors / np.maximum(norms, 1e-3)
    return normalized
