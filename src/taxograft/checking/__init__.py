"""Check a taxonomy's structure, and audit what has changed since an earlier version."""

from taxograft.checking.checker import check
from taxograft.checking.report import CheckReport

__all__ = ["CheckReport", "check"]
