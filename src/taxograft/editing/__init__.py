"""Apply a curator's decisions to the taxonomy's file, or export them."""

from taxograft.editing.decision_inputs import read_decisions
from taxograft.editing.decisions import Decision
from taxograft.editing.revision import Revision, apply

__all__ = ["Decision", "Revision", "apply", "read_decisions"]
