"""The result of checking one taxonomy."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from taxograft.checking.changes import Change
from taxograft.checking.diagnostics import Diagnostic
from taxograft.checking.markdown import format_markdown

if TYPE_CHECKING:
    from taxograft.placement import Finding


@dataclass(frozen=True)
class CheckReport:
    """What `check` found.

    Attributes:
        path: The taxonomy's path, as it was given.
        concept_count: The number of live concepts.
        errors: The structural problems that fail the check.
        warnings: The other problems.
        since: The git ref or the file that it was compared with, or None.
        changes: The differences from that version.
        findings: The added or changed concepts that the audit doubts, highest score first.
        note: Whether the file is new or renamed, or why it was not compared, or "".
    """

    path: str
    concept_count: int = 0
    errors: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    since: str | None = None
    changes: tuple[Change, ...] = ()
    findings: "tuple[Finding, ...]" = ()
    note: str = ""

    def __repr__(self) -> str:
        return f"<CheckReport: {self.path}: {self.format_summary()}>"

    def format_summary(self) -> str:
        """Return the counts, as in "46 concepts, 1 error, 0 warnings"."""
        counts = {"error": len(self.errors), "warning": len(self.warnings)}
        if self.concept_count:
            counts = {"concept": self.concept_count, **counts}
        if self.since is not None:
            counts |= {"change": len(self.changes), "finding": len(self.findings)}
        return ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())

    def to_markdown(self) -> str:
        """Return the report as the text of a pull request's comment."""
        return format_markdown([self])

    def to_dict(self) -> dict[str, Any]:
        """Return the report as one record of the JSON output."""
        return {
            "path": self.path,
            "concepts": self.concept_count,
            "errors": list(map(asdict, self.errors)),
            "warnings": list(map(asdict, self.warnings)),
            "since": self.since,
            "changes": list(map(asdict, self.changes)),
            "findings": [finding.to_dict() for finding in self.findings],
            "note": self.note,
        }
