"""Short texts and HTML for notebooks."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taxograft.taxonomy.graph import Taxonomy

_MAX_SHOWN_SIBLINGS = 8
_MAX_SHOWN_DEPTH = 3


def shorten_text(text: object, max_length: int = 50) -> str:
    """Return `text` as one printable line of at most `max_length` characters."""
    line = "".join(c if c.isprintable() else "\ufffd" for c in " ".join(str(text)[:1000].split()))
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def wrap_html(body: str) -> str:
    """Return a notebook's output, in which MathJax does not typeset text between dollar signs."""
    encodable_body = body.encode(errors="replace").decode()
    return f'<div class="tex2jax_ignore mathjax_ignore">{encodable_body}</div>'


def render_taxonomy(taxonomy: "Taxonomy") -> str:
    """Return the counts and the top of the tree. The size does not depend on the taxonomy's."""

    def render_concept(id: str, depth: int) -> str:
        label, children = escape(shorten_text(taxonomy[id].label, 100)), taxonomy.children(id)
        if id != taxonomy[id].label:
            label += f" <small>{escape(shorten_text(id))}</small>"
        if not children or depth == _MAX_SHOWN_DEPTH:
            return label + f" (+{len(children):,})" * bool(children)
        # Only the roots start expanded.
        summary = f"<details{' open' * (depth == 1)}><summary>{label}</summary>"
        return f"{summary}{render_list(children, depth + 1)}</details>"

    def render_list(ids: Sequence[str], depth: int) -> str:
        items = [render_concept(id, depth) for id in ids[:_MAX_SHOWN_SIBLINGS]]
        if len(ids) > _MAX_SHOWN_SIBLINGS:
            items.append(f"and {len(ids) - _MAX_SHOWN_SIBLINGS:,} more")
        return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"

    summary = escape(repr(taxonomy)[1:-1])
    return wrap_html(f"<p><b>{summary}</b></p>{render_list(taxonomy.roots, 1)}")
