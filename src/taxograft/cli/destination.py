"""Where a command's results go: a file or standard output, in the format that the user chose."""

import io
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, NamedTuple, Self

from typer import Option

from taxograft.cli import options
from taxograft.cli.terminal import write_standard_output
from taxograft.errors import InputError

if TYPE_CHECKING:
    from taxograft.placement.output import Record


class OutputFormat(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    tsv = "tsv"
    markdown = "markdown"

    @property
    def suffix(self) -> str:
        return ".md" if self is OutputFormat.markdown else f".{self}"


OutputFormatOption = Annotated[
    OutputFormat | None,
    Option(
        case_sensitive=False,
        help="The format, in place of the extension of -o. Standard output defaults to jsonl.",
    ),
]


class Destination(NamedTuple):
    path: Path | None
    """None for standard output."""
    suffix: str
    """The file extension that stands for the format."""

    @classmethod
    def from_options(
        cls,
        output: str | None,
        output_format: OutputFormat | None,
        suffixes: Sequence[str],
        inputs: Sequence[str | None],
    ) -> Self | None:
        """Validate -o and --output-format before any slow work. None means the terminal display."""
        from taxograft.placement.output import check_replaceable, validate_suffix

        if output is None and output_format is None:
            return None
        if output is None or output == "-":
            return cls(None, (output_format or OutputFormat.jsonl).suffix)
        options.check_output(path := Path(output), *inputs)
        check_replaceable(path)
        if output_format is None:
            return cls(path, validate_suffix(path, suffixes))
        if (suffix := path.suffix.lower()) in (".xlsx", ".html"):
            message = f"a {suffix} file cannot hold {output_format}. Omit --output-format."
            raise InputError(path, message)
        return cls(path, output_format.suffix)

    @property
    def name(self) -> str:
        return str(self.path or "standard output")

    def write_results(
        self,
        records: Sequence["Record"],
        write_records: Callable[[Sequence["Record"], BinaryIO, str], None],
    ) -> None:
        from taxograft.placement.output import save_records

        if self.path:
            save_records(records, self.path, self.suffix, write_records)
        else:
            write_records(records, buffer := io.BytesIO(), self.suffix)
            write_standard_output(buffer.getvalue())
