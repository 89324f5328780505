"""Show placements on a terminal."""

from collections.abc import Iterable

import taxograft
from taxograft.cli.terminal import create_console, sanitize_for_terminal

_STYLE_BY_STATUS = {
    "confident": "green",
    "review": "yellow",
    "exists": "cyan",
    "no_fit": "magenta",
    "error": "red",
}


def print_placements(placements: Iterable["taxograft.Placement"]) -> None:
    from rich.table import Table
    from rich.text import Text

    from taxograft.placement.results import format_confidence

    console = create_console()
    for placement in placements:
        status = (placement.status, _STYLE_BY_STATUS[placement.status])
        note = sanitize_for_terminal(f": {placement.note}" if placement.note else "")
        label = (sanitize_for_terminal(placement.label[:200]), "bold")
        console.print(Text.assemble(label, "  ", status, note))
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", width=5)
        table.add_column(overflow="fold")
        for candidate in placement.shown_concepts:
            id = f"  {candidate.id}" if candidate.id not in (None, candidate.label) else ""
            id += "  imported" * bool(candidate.imported_from)
            lines = filter(None, (" > ".join(candidate.path), candidate.reason))
            details = "".join(f"\n{sanitize_for_terminal(line)}" for line in lines)
            cell = Text.assemble(
                sanitize_for_terminal(candidate.label), (sanitize_for_terminal(id) + details, "dim")
            )
            table.add_row(format_confidence(candidate.confidence), cell)
        console.print(table, "")
