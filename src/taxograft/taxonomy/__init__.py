"""Concepts, the graph, label matching and splits. Everything here is immutable and does no I/O."""

from taxograft.taxonomy.concepts import Concept, Edge, Problem, Query, Term, normalize_label
from taxograft.taxonomy.graph import Taxonomy

__all__ = ["Concept", "Edge", "Problem", "Query", "Taxonomy", "Term", "normalize_label"]
