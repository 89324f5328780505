"""Read the items to classify, whose tables have other headings than those of terms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

from taxograft.formats.tabular.io import columns
from taxograft.formats.tabular.io.spool import open_spool
from taxograft.formats.tabular.io.table import ColumnsByRole
from taxograft.formats.terms import TermFile
from taxograft.taxonomy import Term

_NOUNS = ("product", "item", "article", "listing", "business", "company", "document")


def _list_headings(*names: str) -> str:
    """Return each of `names` after each noun, as in "product name", and then on its own."""
    return ", ".join([*(f"{noun} {name}" for name in names for noun in _NOUNS), *names])


# In order of precedence. Headings such as "category name" and "category id" are absent, since in a
# table of items they describe the item's category.
_DESCRIPTIONS = _list_headings("description") + ", short description, long description"
_HEADINGS_BY_ROLE = {
    "id": "id, identifier, " + _list_headings("id"),
    "label": f"label, {_list_headings('title', 'name')}, {', '.join(_NOUNS)}, term, headline",
    "synonyms": "synonym",
    "definition": f"definition, {_DESCRIPTIONS}, body, body html, abstract, summary, text, content",
    # Only copied to the output, but evidence that a line of a pipe or a .txt file is a header.
    "attribute": "sku, upc, ean, gtin, asin, handle, brand, vendor, price, category, url",
}


def detect_item_roles(headings: Sequence[str]) -> ColumnsByRole:
    """Return the column indices by role, or {} if no column has a title or a description."""
    roles = columns.match_columns(headings, _HEADINGS_BY_ROLE)
    if "label" not in roles and "definition" in roles:
        roles["label"] = roles.pop("definition")
    return roles if "label" in roles else {}


@contextmanager
def open_items(path: str | PathLike[str]) -> Iterator[TermFile]:
    with open_spool(path) as spool:
        yield TermFile(spool, detect_item_roles)


def read_items(path: str | PathLike[str]) -> list[Term]:
    """Read the items to classify, as `read_terms` reads terms.

    A table or a JSON record needs a column such as `title`, `name` or `product name`.
    """
    with open_items(path) as items:
        return list(items)
