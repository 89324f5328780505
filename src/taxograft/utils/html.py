"""Build self-contained HTML reports, which load nothing and run no script.

Every function escapes the plain strings that it is given, and passes `Markup` through.
"""

import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; color: CanvasText; background: Canvas;
  --accent: #2f7d6d; --muted: #595959; --rule: #8885; --tint: #8882; }
@media (prefers-color-scheme: dark) { :root { --accent: #5fbfa9; --muted: #b4b4b4; } }
body { font: 1rem/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; line-height: 1.25; }
h2 { font-size: 1.2rem; margin: 2.4rem 0 .4rem; }
h3 { font-size: 1rem; margin: 0; }
p, pre, dl, table { margin: .7rem 0; }
small { color: var(--muted); font-size: .875rem; font-weight: normal; }
pre { background: var(--tint); padding: .6rem .8rem; border-radius: 4px; white-space: pre-wrap; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; }
th, td { text-align: left; vertical-align: top; padding: .35rem .6rem .35rem 0;
  border-bottom: 1px solid var(--rule); }
thead th { vertical-align: bottom; }
tbody th { font-weight: normal; }
tr > :last-child { padding-right: 0; }
:is(th, td) > small { display: block; }
dl { display: grid; grid-template-columns: 9rem minmax(0, 1fr); gap: .35rem .8rem; }
dt { color: var(--muted); grid-column: 1; }
dd { margin: 0; grid-column: -2; }
dd > small { display: block; }
article { border-top: 1px solid var(--rule); padding: .8rem 0 .2rem; }
article > p { margin: .1rem 0; }
.scores small { white-space: nowrap; }
.chart { table-layout: fixed; }
.bar { height: .6rem; margin: .15rem 0; background: var(--accent); print-color-adjust: exact; }
@media (max-width: 34rem) {
  body { margin-top: 1rem; }
  table { font-size: .8125rem; }
  thead, table small { font-size: .75rem; }
  th, td { padding-right: .4rem; }
  dl { grid-template-columns: minmax(0, 1fr); gap: .2rem; }
  dd { margin-left: 1rem; }
}
"""


class Markup(str):
    """HTML that is already escaped. Concatenation gives a plain string, so use `join_markup`."""


def join_markup(*children: str) -> Markup:
    return Markup("".join(c if isinstance(c, Markup) else escape(c) for c in children))


def render_element(tag: str, *children: str, **attributes: str) -> Markup:
    """Return one element. An attribute's trailing underscore, as in `class_`, is removed."""
    pairs = (f' {name.rstrip("_")}="{escape(value)}"' for name, value in attributes.items())
    return Markup(f"<{tag}{''.join(pairs)}>{join_markup(*children)}</{tag}>")


def render_page(title: str, *children: str) -> bytes:
    main = render_element("main", render_element("h1", title), *children)
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{render_element('title', 'Taxograft: ', title)}<style>{_STYLE}</style>{main}</html>\n"
    ).encode(errors="replace")


def render_section(title: str, *children: str) -> Markup:
    return render_element("section", render_element("h2", title), *children)


def render_paragraph(*children: str) -> Markup:
    return render_element("p", *children)


def render_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], **attributes: str
) -> Markup:
    """Return a table in which the first cell of each row is the row's heading."""
    header = render_element("tr", *(render_element("th", text, scope="col") for text in headings))
    body = (
        render_element(
            "tr",
            render_element("th", heading, scope="row"),
            *(render_element("td", cell) for cell in cells),
        )
        for heading, *cells in rows
    )
    children = render_element("thead", header), render_element("tbody", *body)
    return render_element("table", *children, **attributes)


def render_description_list(entries: Iterable[tuple[str, Sequence[str]]]) -> Markup:
    """Return a list of (name, descriptions) entries. Those without a description are omitted."""
    children = []
    for name, descriptions in entries:
        if descriptions:
            children.append(render_element("dt", name))
            children += (render_element("dd", description) for description in descriptions)
    return render_element("dl", *children)


def render_concept(label: str, id: str | None, path: Sequence[str], *notes: str) -> Markup:
    """Return a concept's label and id, then one line for its `path` and one for each note."""
    lines = [_render_path(path) if len(path) > 1 else "", *notes]
    return join_markup(
        render_label(label, id), *(render_element("small", line) for line in lines if line)
    )


def render_label(label: str, id: str | None) -> Markup:
    """Return `label`, followed by `id` unless that is None or repeats it."""
    children = [render_element("strong", isolate_text(label))]
    if id not in (None, label):
        children += Markup(" "), render_element("small", isolate_text(id or ""))
    return render_element("span", *children)


def isolate_text(text: str) -> Markup:
    """Wrap a user's `text`, so that its writing direction cannot reorder the text around it."""
    return render_element("bdi", text)


def get_file_name(path: str | os.PathLike[str] | None) -> str:
    """Return the last component of `path`, or "". A report omits the user's directories."""
    # This names "." without following a symbolic link to a file of another name.
    return "" if path is None else Path(os.path.abspath(path)).name  # noqa: PTH100


def _render_path(path: Sequence[str]) -> Markup:
    return Markup(" › ".join(map(isolate_text, path)))
