"""Several files that are read as one text, and edited one by one."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from taxograft.errors import InputError
from taxograft.formats.text.edits import TextEdit
from taxograft.formats.text.source import SourceFile


@dataclass(frozen=True)
class SourceGroup(SourceFile):
    """The concatenation of `members`. Its `name` is the path that the user gave."""

    members: tuple[SourceFile, ...] = ()

    @classmethod
    def from_members(cls, name: str, members: Iterable[SourceFile]) -> "SourceGroup":
        members = tuple(sorted(members, key=lambda member: member.name))
        data = b"".join(member.data for member in members)
        return cls(name, data, known_encoding="utf-8", members=members)

    @property
    def suffix(self) -> str:
        return self.members[0].suffix

    @cached_property
    def text(self) -> str:
        """A stream of JSON values or of YAML documents."""
        return self._separator.join(member.text for member in self.members)

    def replace_members(self, members: Iterable[SourceFile]) -> "SourceGroup":
        """Return a copy in which `members` are added, or replace those with the same names."""
        by_name = {member.name: member for member in (*self.members, *members)}
        return self.from_members(self.name, by_name.values())

    def apply_edits(self, edits: Iterable[TextEdit], errors: str = "strict") -> "SourceGroup":
        edits_by_index: dict[int, list[TextEdit]] = {}
        for start, end, text in edits:
            index = bisect(self._offsets, end) - 1
            offset = self._offsets[index]
            # Deleting a member's first line also deletes the line break before it.
            edit = TextEdit(max(start - offset, 0), end - offset, text)
            edits_by_index.setdefault(index, []).append(edit)
        return self.replace_members(
            self.members[index].apply_edits(member_edits, errors)
            for index, member_edits in edits_by_index.items()
        )

    def locate_line(self, line: int) -> tuple[SourceFile, int]:
        """Return the member that contains a line of `text`, and the line's number in it."""
        index = bisect(self._first_lines, line) - 1
        return self.members[index], line - self._first_lines[index] + 1

    def make_error(self, message: str, line: int | None = None) -> InputError:
        if line is None:
            return super().make_error(message)
        member, member_line = self.locate_line(line)
        return member.make_error(message, member_line)

    @property
    def _separator(self) -> str:
        return "\n" if self.suffix == ".json" else "\n---\n"

    @cached_property
    def _offsets(self) -> list[int]:
        lengths = (len(member.text) + len(self._separator) for member in self.members[:-1])
        return list(accumulate(lengths, initial=0))

    @cached_property
    def _first_lines(self) -> list[int]:
        return [self.get_line_number(offset) for offset in self._offsets]


def list_files(source: SourceFile) -> tuple[SourceFile, ...]:
    """Return the members of a group, or else `source` alone."""
    return source.members if isinstance(source, SourceGroup) else (source,)
