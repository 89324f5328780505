"""A linear map from a concept's vector to its parents' mean vector, fitted by ridge regression."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from taxograft.encoders import Vectors, normalize_and_quantize
from taxograft.methods.arrays import FloatArray

RIDGE_ALPHA = 1.5
# The map is regularized towards this multiple of the identity, since parents resemble children.
IDENTITY_PRIOR_SCALE = 0.4


@dataclass(frozen=True)
class ParentProjection:
    """Both matrices have shape (dimensions, dimensions)."""

    matrix: FloatArray
    inverse_gram: FloatArray
    """The inverse of the regularized Gram matrix, for leave-one-out predictions."""

    @classmethod
    def fit(cls, batches: Iterable[tuple[FloatArray, FloatArray]]) -> "ParentProjection":
        """Fit on batches of (child vectors, parent vectors), each of shape (rows, dimensions)."""
        products = (np.array([x.T @ x, x.T @ y], float) for x, y in batches)
        gram, cross_product = reduce(np.add, products)
        inverse_gram = np.linalg.inv(gram + RIDGE_ALPHA * np.eye(len(gram)))
        targets = cross_product + RIDGE_ALPHA * IDENTITY_PRIOR_SCALE * np.eye(len(gram))
        return cls(inverse_gram @ targets, inverse_gram)

    def project_vectors(
        self, vectors: FloatArray, children: FloatArray, parents: FloatArray
    ) -> Vectors:
        """Project `vectors[i]` as if `(children[i], parents[i])` had been left out of the fit.

        This is the Sherman-Morrison update. A row of zeros leaves nothing out.
        """
        projected = vectors @ self.matrix
        if children.any():
            influence = children @ self.inverse_gram
            weights = (influence * vectors).sum(axis=1) / (1 - (influence * children).sum(axis=1))
            projected -= weights[:, None] * (parents - children @ self.matrix)
        return normalize_and_quantize(projected)
