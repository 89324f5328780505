"""Detect how paths are written, and convert between that text and its segments."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from taxograft.formats.derived_fields import select_samples
from taxograft.formats.document import PATH_SEPARATOR, meets_threshold

_UNAMBIGUOUS_SEPARATORS = (" > ", " >> ", " -> ", " » ", " › ", " → ")
# These also occur inside ordinary labels.
_AMBIGUOUS_SEPARATORS = (">>", "->", ">", "::", " / ", " | ", "/", "|", "\\", " :: ", " \\ ")
_RARE_SEPARATORS = (" -- ", "--", " : ", ":", ";", " - ", ".")
_URL = re.compile(r"<?[a-z]+://")
_LIST_ITEM = re.compile(r"""\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,]+))\s*(?:,|$)""")
_BRACKETED = re.compile(r"""\[.*\]|\{.*\}|\(['"].*\)""")
# The last word of a heading above a single column of paths.
_PATH_HEADING = re.compile(
    r"(?:.*[ _-])?(?:[ck]at[eé]gor\w+|taxonom\w+|hierarch\w+|(?:path|name|label|title|term|type|"
    r"tag|cat|department|collection|topic|group|section|genre|"
    r"subject|breadcrumb|classifier|classification)s?)(?: ?\(.*\))?",
    re.I,
)
_PATH_MARK = re.compile(r"[>/|»→\\]|::|^[\[{]")


@dataclass(frozen=True)
class PathSyntax:
    """Segments that are joined by a separator."""

    separator: str = PATH_SEPARATOR
    escaped_characters: str = ""
    """The characters that the file protects with a backslash."""

    def split_path(self, text: str, known_paths: Collection[str]) -> list[str]:
        """Split `text`. The separator's spaces are optional after a prefix in `known_paths`."""
        separator, segments = self.separator, list[str]()
        if self.escaped_characters and "\\" in text:
            pattern = rf"((?:\\.?|(?!{re.escape(separator)}).)+)(?:{re.escape(separator)}|$)"
            escape = rf"\\([\\{re.escape(self.escaped_characters)}])"
            return [re.sub(escape, r"\1", part).strip() for part in re.findall(pattern, text)]
        for segment in text.split(separator):
            while separator.strip() in segment:
                head, _, tail = segment.partition(separator.strip())
                if separator.join([*segments, head.strip()]) not in known_paths and tail.strip():
                    break
                segments, segment = [*segments, head.strip()], tail
            segments.append(segment.strip())
        return segments

    def can_represent(self, segment: str) -> bool:
        is_escaped = self.separator.strip()[0] in self.escaped_characters
        return is_escaped or self.separator not in f" {segment} "

    def join_path(self, segments: Sequence[str], affixes: tuple[str, str, str]) -> str:
        """Return the path with `affixes`: the prefix, separator and suffix as the file has them."""
        prefix, separator, suffix = affixes
        if self.escaped_characters:
            pattern = rf"[\\{re.escape(self.escaped_characters)}]"
            segments = [re.sub(pattern, r"\\\g<0>", segment) for segment in segments]
        return prefix + separator.join(segments) + suffix if segments else prefix


@dataclass(frozen=True)
class ListSyntax(PathSyntax):
    """A list in the notation of Python, JSON or SQL, such as ['rock', 'basalt']."""

    brackets: str = "[]"
    quote: str = ""

    def split_path(self, text: str, known_paths: Collection[str]) -> list[str]:
        if not _BRACKETED.fullmatch(text):
            return [text]
        return [_unescape_item("".join(groups)) for groups in _LIST_ITEM.findall(text[1:-1])]

    def can_represent(self, segment: str) -> bool:
        return True

    def join_path(self, segments: Sequence[str], affixes: tuple[str, str, str]) -> str:
        items = self.separator.join(map(self._quote_item, segments))
        return self.brackets[0] + items + self.brackets[1]

    def _quote_item(self, item: str) -> str:
        if self.quote == "'":
            return repr(item)
        return json.dumps(item, ensure_ascii=False) if self.quote or not item.isalnum() else item


def detect_path_syntax(
    texts: Iterable[str], *, is_path_column: bool = False, is_fallback: bool = False
) -> PathSyntax | None:
    """Return the syntax of the paths in `texts`, or None if they are not paths.

    With `is_fallback`, no other reading fits, so it suffices that the first segments repeat.
    """
    values = list(dict.fromkeys(filter(None, texts)))
    sample = select_samples(values)
    if meets_threshold(map(_URL.match, sample)):
        return None
    if meets_threshold(map(_BRACKETED.fullmatch, sample), 0.9):
        example = max(values, key=len)
        separator = ", " if re.search(r"""['"\d], ['"\d]|^[^'"]*, """, example) else ","
        quote = example[1] if example[1] in "'\"" and example[0] != "{" else ""
        quote = "'" if quote and any(value[1] == "'" for value in values) else quote
        syntax = ListSyntax(separator, "", example[0] + example[-1], quote)
        paths = [syntax.split_path(value, ()) for value in values]
        return syntax if is_path_column or _have_common_roots(paths) else None
    has_colons = meets_threshold(" :: " in value and " > " not in value for value in sample)
    separator_found = " :: " if has_colons else detect_separator(values, is_path_column)
    if not separator_found and is_fallback:
        candidates = (*_UNAMBIGUOUS_SEPARATORS, *_AMBIGUOUS_SEPARATORS, *_RARE_SEPARATORS)
        separator_found = next(
            (s for s in candidates if _have_common_roots([v.strip(s).split(s) for v in values])),
            None,
        )
    if not separator_found:
        return None
    characters = "" if "\\" in separator_found else separator_found.strip()[0] + ","
    text = "\n".join(value for value in values if "\\" in value)
    return PathSyntax(separator_found, "".join(c for c in characters if "\\" + c in text))


def detect_separator(values: Collection[str], is_path_column: bool) -> str | None:
    """Return the separator of the distinct `values`. An ambiguous one needs shared prefixes."""
    known_values = set(values)
    for separator in (*_UNAMBIGUOUS_SEPARATORS, *_AMBIGUOUS_SEPARATORS):
        prefixes = [value.rpartition(separator)[0] for value in values if separator in value]
        has_shared_prefixes = len(set(prefixes)) <= len(prefixes) / 2 or meets_threshold(
            prefix in known_values for prefix in prefixes if prefix
        )
        is_unambiguous = is_path_column or separator in _UNAMBIGUOUS_SEPARATORS
        if prefixes and (
            (is_unambiguous and len(prefixes) >= len(values) / 2)
            or (has_shared_prefixes and len(prefixes) >= len(values) / 10)
        ):
            return separator
    return None


def has_path_heading(lines: Sequence[str]) -> bool:
    """Whether the first line names the column of the paths below it, and is in none of them."""
    heading = lines[0].strip('" ')
    last_word = heading.rpartition(" ")[2].casefold()
    # In a list of only full paths, any other text is a heading, unless it is in sort order.
    is_only_name = (
        re.fullmatch(r"[^\W\d]+(?: [^\W\d]+)*", heading)
        and all(">" in line and last_word not in line.casefold() for line in lines[1:])
        and len(lines) > 3
        and heading.casefold() > lines[1].casefold()
    )
    return (
        bool(_PATH_HEADING.fullmatch(heading) or is_only_name)
        and heading[:1].isalnum()
        and not _PATH_MARK.search(heading)
        and (lines[1][:1].isalnum() or lines[1][:1] in '/"[{')
        and not any(line.lstrip('/"').startswith(heading) for line in lines[1:])
        and meets_threshold(map(_PATH_MARK.search, lines), 0.3)
    )


def _have_common_roots(paths: Sequence[Sequence[str]]) -> bool:
    """Whether most paths have several segments, and their first segments repeat."""
    roots = {path[0] for path in paths if path}
    is_nested = meets_threshold(len(path) > 1 for path in paths)
    has_names = meets_threshold(re.search(r"[^\W\d]{2}", root) for root in roots)
    return is_nested and has_names and len(roots) <= 0.6 * len(paths)


def _unescape_item(item: str) -> str:
    item = re.sub(r"(?:\\u[0-9a-fA-F]{4})+", lambda match: json.loads(f'"{match[0]}"'), item)
    return re.sub(r"\\(.)", r"\1", item).strip()
