"""The indented outline of a taxonomy, whole or pruned to a number of tokens."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

from taxograft.llm.text import escape_text
from taxograft.llm.tokens import estimate_tokens
from taxograft.taxonomy import Taxonomy

Link: TypeAlias = tuple[str | None, str]
"""(parent, child), which is one line of an outline. The parent None is the top level."""

# A pruned outline omits the more distant ancestors, and so stays small at any depth.
MAX_PATH_LENGTH = 24
# An upper bound for a line's alias, annotation and line break.
_LINE_OVERHEAD_TOKENS = 10
_LEVELS_PER_TOKEN = 4
_MIN_LINE_TOKENS = 4


class Outline(NamedTuple):
    text: str
    aliases: dict[str, str]
    """By concept id, its alias in `text`, such as "c12". Real ids cost more, and may be hints."""
    pruned_ids: frozenset[str]
    """The concepts of which `text` omits children."""


class TaxonomyView:
    """A taxonomy without `hidden_ids`, in an order that depends on no id and no file order."""

    def __init__(self, taxonomy: Taxonomy, hidden_ids: Collection[str] = ()) -> None:
        self.taxonomy, self.hidden_ids = taxonomy, frozenset(hidden_ids)
        self.get_children = cache(self._list_children)
        self.get_label = cache(lambda id: escape_text(taxonomy[id].label))

    def iter_links(self, id: str | None) -> Iterator[Link]:
        """Yield the links below a concept, breadth first."""
        queue, visited = deque([id]), {id}
        while queue:
            parent = queue.popleft()
            for child in self.get_children(parent):
                yield parent, child
                if child not in visited:
                    visited.add(child)
                    queue.append(child)

    def render_whole(self, max_tokens: int) -> Outline | None:
        """Return the complete outline, or None if it has more than `max_tokens`."""
        if (self.taxonomy.edge_count + len(self.taxonomy.roots)) * _MIN_LINE_TOKENS > max_tokens:
            return None
        outline = self.render_links(self.iter_links(None))
        return outline if estimate_tokens(outline.text) <= max_tokens else None

    def render_links(self, links: Iterable[Link]) -> Outline:
        """A concept has a line under each of its parents, and its children under the first."""
        children: dict[str | None, list[str]] = {}
        for parent, child in sorted(links, key=lambda link: self.taxonomy.index_by_id[link[1]]):
            children.setdefault(parent, []).append(child)
        lines, aliases, pruned_ids = [], dict[str, str](), set()
        stack = [(id, 0) for id in reversed(children.get(None, ()))]
        while stack:
            id, depth = stack.pop()
            shown_ids = children.get(id, [])
            notes = " [ancestors omitted]" * bool(not depth and self.taxonomy[id].parents)
            if id in aliases:
                notes += " [children above]" * bool(shown_ids)
            else:
                aliases[id] = f"c{len(aliases) + 1}"
                stack += [(child, depth + 1) for child in reversed(shown_ids)]
                if omitted_count := len(self.get_children(id)) - len(shown_ids):
                    notes += f" [+{omitted_count}]"
                    pruned_ids.add(id)
            lines.append("\t" * depth + f"{aliases[id]} {self.get_label(id)}{notes}")
        shown_root_count = sum(not self.taxonomy[id].parents for id in children.get(None, ()))
        if omitted_count := len(self.get_children(None)) - shown_root_count:
            lines.append(f"[+{omitted_count} at the top level]")
        return Outline("\n".join(lines), aliases, frozenset(pruned_ids))

    def _list_children(self, id: str | None) -> Sequence[str]:
        ids = self.taxonomy.roots if id is None else self.taxonomy.children(id)
        visible_ids = (child for child in ids if child not in self.hidden_ids)
        return sorted(visible_ids, key=self.taxonomy.index_by_id.__getitem__)


class OutlinePruner:
    """Collects links, most important first, until `max_tokens` are used."""

    def __init__(self, view: TaxonomyView, max_tokens: int) -> None:
        self._view, self._max_tokens = view, max_tokens
        self._available_tokens = max_tokens - _LINE_OVERHEAD_TOKENS
        self._links: set[Link] = set()
        self._depths: dict[str | None, int] = {None: 0}
        """The depth of each concept in the outline."""

    def add_concepts(self, ids: Iterable[str], share: float = 1) -> None:
        """Add each concept with its ancestors, using at most `share` of all the tokens."""
        self._add_paths(map(self._find_missing_path, ids), share)

    def add_links(self, links: Iterable[Link], share: float = 1) -> None:
        """Add each link whose parent is in the outline."""
        self._add_paths(([link] for link in links if link[0] in self._depths), share)

    def build_outline(self) -> Outline:
        return self._view.render_links(self._links)

    def _add_paths(self, paths: Iterable[list[Link]], share: float) -> None:
        floor = max(self._available_tokens - share * self._max_tokens, 0)
        for path in paths:
            links = [link for link in path if link not in self._links]
            labels = (self._view.get_label(child) for _, child in links)
            token_count = sum(estimate_tokens(label) + _LINE_OVERHEAD_TOKENS for label in labels)
            top_depth = self._depths[path[0][0]] if path else 0
            token_count += len(links) * ((top_depth + len(path)) // _LEVELS_PER_TOKEN)
            if self._available_tokens - token_count < floor:
                return
            self._available_tokens -= token_count
            self._links.update(links)
            for parent, child in links:
                self._depths.setdefault(child, self._depths[parent] + 1)

    def _find_missing_path(self, id: str) -> list[Link]:
        """Return the links from the concept's nearest ancestor in the outline down to it."""
        path: list[str] = []
        for ancestor in islice(reversed(self._view.taxonomy.path(id)), MAX_PATH_LENGTH):
            if ancestor in self._depths:
                return list(pairwise([ancestor, *reversed(path)]))
            path.append(ancestor)
        return [(None, path[-1]), *pairwise(reversed(path))]
