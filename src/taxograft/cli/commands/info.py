"""The `info` command."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taxograft.cli import options
from taxograft.cli.options import ReadingArguments, with_reading_options
from taxograft.cli.terminal import create_console, sanitize_for_terminal

if TYPE_CHECKING:
    from taxograft.formats.layout import Layout
    from taxograft.taxonomy import Taxonomy

_MAX_EXAMPLES = 5
_MAX_CHILDREN_BY_DEPTH = (8, 3)
_MAX_LABEL_LENGTH = 80


@with_reading_options
def info(
    read_arguments: ReadingArguments, path: options.TaxonomyPath, as_json: options.JsonFlag = False
) -> None:
    """Show how a taxonomy was read, with its counts, its top and its problems."""
    from taxograft.formats.detection import load_with_layout

    taxonomy, layout = load_with_layout(path, **read_arguments.keywords)
    counts, top = taxonomy.counts(), _describe_concepts(taxonomy, taxonomy.roots, 0)
    if as_json:
        reading = {
            "format": layout.format,
            "layout": layout.name or None,
            "columns": [{"name": name, "role": role or None} for name, role in layout.columns],
        }
        problems = [asdict(problem) for problem in taxonomy.problems]
        print(json.dumps({**counts, **reading, "top": top, "problems": problems}, indent=2))
        return
    lines = [
        *_format_layout(layout),
        "",
        *(
            f"{name.replace('_', ' '):<18}{count:>9,}"
            for name, count in {**counts, "problems": len(taxonomy.problems)}.items()
        ),
        "",
        *_format_tree(top, len(taxonomy.roots), ""),
    ]
    console = create_console()
    console.print("\n".join(map(sanitize_for_terminal, lines)), soft_wrap=True)
    for kind, count in Counter(problem.kind for problem in taxonomy.problems).items():
        console.print(f"\n{kind.replace('_', ' ')}: {count:,}", style="bold")
        for problem in [p for p in taxonomy.problems if p.kind == kind][:_MAX_EXAMPLES]:
            file_name = f"{Path(problem.path).name}, " if problem.path else ""
            location = f"{file_name}line {problem.line}: " if problem.line else ""
            console.print(f"  {sanitize_for_terminal(location + problem.message)}", soft_wrap=True)
        if count > _MAX_EXAMPLES:
            console.print(f"  and {count - _MAX_EXAMPLES:,} more, which --json lists", style="dim")


def _describe_concepts(
    taxonomy: "Taxonomy", ids: Sequence[str], depth: int
) -> list[dict[str, Any]]:
    """Return the first of `ids`, each with its first children."""
    limit = _MAX_CHILDREN_BY_DEPTH[depth] if depth < len(_MAX_CHILDREN_BY_DEPTH) else 0
    return [
        {
            "id": id,
            "label": taxonomy[id].label,
            "child_count": len(taxonomy.children(id)),
            "children": _describe_concepts(taxonomy, taxonomy.children(id), depth + 1),
        }
        for id in ids[:limit]
    ]


def _format_layout(layout: "Layout") -> Iterator[str]:
    yield f"{'format':<18}{layout.format}"
    if layout.name:
        yield f"{'layout':<18}{layout.name}"
    width = max((len(name[:_MAX_LABEL_LENGTH]) for name, _ in layout.columns), default=0)
    for name, role in layout.columns:
        yield f"  {name[:_MAX_LABEL_LENGTH]:<{max(width, 14)}}  {role or '(not read)'}"


def _format_tree(nodes: Sequence[dict[str, Any]], total_count: int, indent: str) -> Iterator[str]:
    for node in nodes:
        id_text = "" if node["id"].endswith(node["label"]) else f"  [{node['id']}]"
        hidden_count = 0 if node["children"] else node["child_count"]
        suffix = f"  (+{hidden_count:,})" if hidden_count else ""
        yield f"{indent}{node['label'][:_MAX_LABEL_LENGTH]}{id_text}{suffix}"
        if node["children"]:
            yield from _format_tree(node["children"], node["child_count"], indent + "  ")
    if total_count > len(nodes):
        yield f"{indent}and {total_count - len(nodes):,} more"
