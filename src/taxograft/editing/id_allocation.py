"""Allocate ids that follow the file's pattern and were never used, optionally from a range."""

import glob
import hashlib
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from taxograft.errors import InputError, TaxograftError
from taxograft.formats import iris
from taxograft.formats.codes import CodeHierarchy
from taxograft.formats.document import (
    Document,
    IdScheme,
    find_most_common,
    group_by_key,
    meets_threshold,
)
from taxograft.formats.text.source import SourceFile
from taxograft.taxonomy import normalize_label

_SERIAL_ID = re.compile(r"(.*\D|)(\d{1,18})(\D*)")
_HASH_ID = re.compile(r"(.*?)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{6,64})", re.I)
_UUID_LENGTH = 36
_SECTION_CODE = re.compile("[A-Z]|[IVX]+")
_WORD_STYLES: list[Callable[[list[str]], str]] = [
    lambda words: "-".join(words).lower(),
    lambda words: "_".join(words).lower(),
    lambda words: "".join(word[0].upper() + word[1:] for word in words),
    lambda words: "".join([words[0].lower(), *(word.title() for word in words[1:])]),
    lambda words: "_".join(words).upper(),
    "_".join,
]
_RANGE_TEXT = re.compile(r"(\S*?)(\d{1,18})\s*(?:-|–|\.\.|:|,)\s*\1?(\d{1,18})")
_RANGE_BOUNDS = re.compile(r"\[\s*>(=?)\s*(\d{1,18})\s*,\s*<(=?)\s*(\d{1,18})\s*\]")


class IdOwnerError(InputError):
    """No single range of an idranges file is selected. `owners` are the names to choose from."""

    def __init__(self, source: str, cause: str, owners: list[str]) -> None:
        choices = ", ".join(map(repr, owners))
        super().__init__(source, f"{cause}. Give --id-owner as one of: {choices}.")
        self.args, self.owners = (source, cause, owners), owners


@dataclass(frozen=True)
class IdRange:
    spans: tuple[range, ...]
    prefix: str = ""
    """The text before the number. If empty, the ids in the file determine it."""
    digit_count: int = 0


def parse_id_range(range_or_path: str | os.PathLike[str], owner: str) -> IdRange:
    """Parse a range such as 5000-5999 or MS:1005000-MS:1005999, or read an idranges file."""
    if os.path.isfile(range_or_path):  # noqa: PTH113
        return _read_owner_range(SourceFile.from_path(range_or_path), owner)
    match = _RANGE_TEXT.fullmatch(str(range_or_path).strip())
    if not match or int(match[2]) > int(match[3]):
        raise TaxograftError(
            f"The id range {str(range_or_path)!r} is neither a file nor a range such as 5000-5999."
        )
    digit_count = len(match[2]) if len(match[2]) == len(match[3]) and match[2][0] == "0" else 0
    return IdRange((range(int(match[2]), int(match[3]) + 1),), match[1], digit_count)


def find_idranges_file(taxonomy_path: str | os.PathLike[str]) -> Path | None:
    """Return the idranges file beside a taxonomy: cl-idranges.owl for cl-edit.owl."""
    path = Path(taxonomy_path)
    name = glob.escape(iris.get_ontology_name(path.name))
    return min(path.parent.glob(f"{name}[-_]idranges.owl"), default=None)


def _read_owner_range(source: SourceFile, owner: str) -> IdRange:
    """Read `owner`'s range from an idranges file: Manchester syntax, one datatype per range."""
    text = re.sub(r"(?m)^\s*#.*", "", source.text)
    ranges_by_owner: dict[str, list[range]] = {}
    for frame in re.split(r"(?m)^\s*Datatype:", text)[1:]:
        if (name := re.search(r'"([^"]+)"', frame)) and (bounds := _RANGE_BOUNDS.search(frame)):
            first, last = int(bounds[2]) + (not bounds[1]), int(bounds[4]) - (not bounds[3])
            ranges_by_owner.setdefault(name[1], []).append(range(first, last + 1))
    if not ranges_by_owner:
        raise source.make_error("this file has no id ranges, such as xsd:integer[>= 1000, < 2000].")
    owner_key = normalize_label(owner)
    exact_owners = [name for name in ranges_by_owner if owner_key == normalize_label(name)]
    partial_owners = [name for name in ranges_by_owner if owner_key in normalize_label(name)]
    matching_owners = exact_owners or partial_owners
    if len(matching_owners) != 1:
        if owner:
            cause = f"{owner!r} does not match exactly one owner"
        else:
            cause = "this file assigns id ranges by owner"
        raise IdOwnerError(source.name, cause, [*(matching_owners or ranges_by_owner)])
    prefix = re.search(r'idprefix:\s*"([^"]+)"', text)
    digits = re.search(r'iddigits:\s*"?(\d\d?)\b', text)
    spans = tuple(ranges_by_owner[matching_owners[0]])
    return IdRange(spans, prefix[1] if prefix else "", int(digits[1]) if digits else 0)


class _SerialPattern(NamedTuple):
    """The text around the number in an id such as MS:1000031 or oewn-07571428-n."""

    prefix: str
    suffix: str

    @property
    def namespace(self) -> str:
        return iris.get_namespace(self.prefix + "0")


class IdAllocator:
    """Allocates ids for one document. `load_range` is called only when a range could apply."""

    def __init__(
        self,
        document: Document,
        load_range: Callable[[], IdRange | None],
        reserved_ids: Collection[str] = (),
    ) -> None:
        self._reserved_ids = reserved_ids
        self._document, self._load_range = document, load_range
        self._taxonomy = document.own_taxonomy
        self._issued_ids = [*self._taxonomy, *self._taxonomy.retired, *document.get_reserved_ids()]
        self._new_children: dict[str | None, list[str]] = {}
        self._depths: dict[str, int] = {}
        self._counters: dict[_SerialPattern, tuple[int, Iterator[int]]] = {}
        self._shared_counters: dict[str, Iterator[int]] = {}

    @cached_property
    def used_ids(self) -> set[str]:
        imports = self._document.imports
        return {
            *self._issued_ids,
            *self._document.get_referenced_ids(),
            *(imports.collect_used_ids(self._document) if imports else ()),
            *self._reserved_ids,
        }

    def allocate_id(self, label: str, parent: str | None) -> str:
        """Return an unused id for a child of `parent`, or raise `LookupError` if none is left."""
        if (derived_id := self._document.id_scheme.derive_id(label, parent)) is not None:
            return derived_id
        stated_parent, parent = parent, self._get_own_parent(parent)
        if self._document.id_scheme is IdScheme.CODE:
            candidate_ids = self._generate_codes(parent)
            error_message = "no free code can be found for it"
        elif self._id_range:
            candidate_ids = self._generate_serial_ids(parent)
            error_message = "the id range is used up"
        else:
            candidate_ids = self._generate_matching_ids(label, parent)
            error_message = "no id in the file's pattern is free"
        for id in candidate_ids:
            if (adapted_id := self._document.adapt_new_id(id, stated_parent)) not in self.used_ids:
                return adapted_id
        raise LookupError(f"{error_message}. Give it an id of its own")

    def register_id(self, id: str, parent: str | None) -> None:
        parent = self._get_own_parent(parent)
        self.used_ids.add(id)
        self._codes.add_code(id)
        self._new_children.setdefault(parent, []).append(id)
        self._depths[id] = self._get_depth(parent) + 1

    @cached_property
    def _id_range(self) -> IdRange | None:
        return self._load_range()

    def _generate_matching_ids(self, label: str, parent: str | None) -> Iterator[str]:
        """Yield ids in the file's style: hierarchical codes, hashes, serial numbers or words."""
        if self._ids_imply_parents:
            yield from self._generate_codes(parent)
            if parent and any(map(str.isdigit, parent)):
                return  # A child of a numeric code must not fall back to a word id.
        if self._is_hashed:
            yield from self._generate_hash_ids(f"{parent} {label}")
        elif self._is_serial and not self._ids_imply_parents:
            yield from self._generate_serial_ids(parent)
        yield from self._generate_word_ids(label)

    def _get_own_parent(self, parent: str | None) -> str | None:
        """Return None for a parent from another file, whose id follows another pattern."""
        return parent if parent in self._taxonomy or parent in self._depths else None

    def _get_depth(self, id: str | None) -> int:
        if id is None:
            return -1
        return self._depths[id] if id in self._depths else self._taxonomy.depth(id)

    @cached_property
    def _codes(self) -> CodeHierarchy:
        return CodeHierarchy(self._issued_ids)

    @cached_property
    def _ids_imply_parents(self) -> bool:
        # A lettered section is not part of the codes under it.
        children = (
            c
            for c in self._taxonomy.values()
            if c.parents and not _SECTION_CODE.fullmatch(c.parents[0])
        )
        return meets_threshold((self._codes.find_parent(c.id) in c.parents for c in children), 0.9)

    @cached_property
    def _codes_by_parent(self) -> dict[str | None, list[str]]:
        """The issued codes by implied parent, including those of retired and moved concepts."""
        return group_by_key((self._codes.find_parent(id), id) for id in self._issued_ids)

    @cached_property
    def _edges_by_depth(self) -> dict[int, list[tuple[str, str]]]:
        return group_by_key(
            (self._taxonomy.depth(parent), (parent, child))
            for child, parent, _ in self._taxonomy.list_edges()
        )

    def _generate_codes(self, parent: str | None) -> Iterator[str]:
        children = self._taxonomy.children(parent) if parent else self._taxonomy.roots
        new_children = self._new_children.get(parent, [])
        if not parent and not any(child[-1].isdigit() or child[-1] == "." for child in children):
            if all(len(child) == 1 for child in children):
                yield from (letter for letter in ascii_uppercase if letter > max(children))
            return
        if parent and children and self._codes.find_parent(children[0]) is None:
            # The parent is a lettered section, which is not a prefix of its children's codes.
            yield from self._codes.generate_child_codes(None, [*children, *new_children], [])
            return
        siblings = [*self._codes_by_parent.get(parent, ()), *new_children]
        example_edges = (
            self._edges_by_depth.get(self._get_depth(parent))
            or self._edges_by_depth[max(self._edges_by_depth)]
        )
        yield from self._codes.generate_child_codes(parent, siblings, example_edges)

    @cached_property
    def _numbers_by_pattern(self) -> dict[_SerialPattern, list[str]]:
        """The issued numbers of each pattern, as text with their padding."""
        return group_by_key(
            (_SerialPattern(match[1], match[3]), match[2])
            for match in filter(None, map(_SERIAL_ID.fullmatch, self._issued_ids))
        )

    @cached_property
    def _is_serial(self) -> bool:
        serial_count = sum(len(n) for n in self._numbers_by_pattern.values() if len(n) > 1)
        issued_count, pattern_count = len(self._issued_ids), len(self._numbers_by_pattern)
        return 2 * serial_count >= issued_count or issued_count == pattern_count == 1

    @cached_property
    def _native_patterns(self) -> list[_SerialPattern]:
        """The patterns of the file's native ids, excluding imported ones, most frequent first."""
        patterns = sorted(self._numbers_by_pattern, key=lambda p: -len(self._numbers_by_pattern[p]))
        prefixes = self._document.get_local_prefixes()
        declared_patterns = [
            p
            for p in patterns
            if iris.contract_obo_iri(p.prefix + "0").split(":")[0].lower() in prefixes
        ]
        main_namespace = patterns[0].namespace if patterns else ""
        return declared_patterns or [p for p in patterns if p.namespace == main_namespace]

    def _generate_serial_ids(self, parent: str | None) -> Iterator[str]:
        """Yield ids in the parent's pattern if it is native, since each branch may have its own."""
        match = _SERIAL_ID.fullmatch(parent or "")
        pattern = _SerialPattern(match[1], match[3]) if match else None
        if pattern not in self._native_patterns or not self._numbers_by_pattern[pattern][1:]:
            pattern = (
                self._native_patterns[0]
                if self._native_patterns
                else _SerialPattern(iris.get_namespace(self._issued_ids[0]), "")
            )
        if self._id_range and self._id_range.prefix:
            example = self._document.parse_id(self._id_range.prefix + "0") or pattern.prefix + "0"
            pattern = _SerialPattern(example[:-1], pattern.suffix)
        if pattern not in self._counters:
            self._counters[pattern] = self._create_counter(pattern)
        width, numbers = self._counters[pattern]
        return (f"{pattern.prefix}{number:0{width}}{pattern.suffix}" for number in numbers)

    def _create_counter(self, pattern: _SerialPattern) -> tuple[int, Iterator[int]]:
        """Return the zero-padded width, and an iterator of unused numbers."""
        issued_numbers = self._numbers_by_pattern.get(pattern) or ["0"]
        width = find_most_common((len(n) for n in issued_numbers if n[0] == "0" and n[1:]), 0)
        if self._id_range:
            range_numbers = self._shared_counters.setdefault("", chain(*self._id_range.spans))
            return self._id_range.digit_count or width, range_numbers
        namespace = pattern.namespace
        related_patterns = [p for p in self._native_patterns if p.namespace == namespace]
        pooled_numbers = [
            int(n)
            for p in related_patterns
            if self._numbers_by_pattern[p][1:]
            for n in self._numbers_by_pattern[p]
        ]
        # Patterns whose numbers rarely coincide share one counter.
        is_pooled = len(set(pooled_numbers)) > 0.95 * len(pooled_numbers)
        used_numbers = {*map(int, issued_numbers), *pooled_numbers * is_pooled}
        numbers = _iter_free_numbers(used_numbers, width) if width else count(max(used_numbers) + 1)
        return width, self._shared_counters.setdefault(namespace, numbers) if is_pooled else numbers

    @cached_property
    def _is_hashed(self) -> bool:
        matches = map(_HASH_ID.fullmatch, self._issued_ids)
        return meets_threshold(match and re.search(r"\d[a-f]", match[2], re.I) for match in matches)

    def _generate_hash_ids(self, seed: str) -> Iterator[str]:
        matches = filter(None, map(_HASH_ID.fullmatch, self._issued_ids[:100]))
        shapes = ((match[1], len(match[2])) for match in matches)
        prefix, length = find_most_common(shapes, ("", _UUID_LENGTH))
        for attempt in count():
            digest = hashlib.sha256(f"{seed} {attempt}".encode())
            hash_uuid = uuid.UUID(bytes=digest.digest()[:16], version=4)
            is_uuid = length == _UUID_LENGTH
            yield prefix + (str(hash_uuid) if is_uuid else digest.hexdigest()[:length])

    def _generate_word_ids(self, label: str) -> Iterator[str]:
        decomposed = unicodedata.normalize("NFKD", label)
        words = re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", decomposed))
        name = self._word_style(words or ["x"])
        yield self._namespace + name
        yield from (f"{self._namespace}{name}_{number}" for number in count(2))

    @cached_property
    def _namespace(self) -> str:
        return find_most_common(map(iris.get_namespace, self._taxonomy), "")

    @cached_property
    def _word_style(self) -> Callable[[list[str]], str]:
        samples = [(c.id, re.findall(r"[^\W_]+", c.label)) for c in self._taxonomy.values()][:500]
        return max(
            _WORD_STYLES,
            key=lambda style: sum(id.endswith(style(words)) for id, words in samples if words),
        )


def _iter_free_numbers(used_numbers: set[int], width: int) -> Iterator[int]:
    """Yield the unused numbers of up to `width` digits, the highest gap first, then longer ones."""
    limit = 10**width
    bounds = [*sorted(number for number in {0, *used_numbers} if number < limit), limit]
    for lower, upper in reversed(list(pairwise(bounds))):
        yield from range(lower + 1, upper)
    yield from count(max(limit, max(used_numbers) + 1))
