"""The exceptions that Taxograft raises deliberately. Each message states a remedy."""

from os import PathLike


class TaxograftError(Exception):
    """The base class of every error that the input or the environment causes."""


class InputError(TaxograftError):
    """A file cannot be read or written.

    Attributes:
        source: The path or name of the file.
        message: The cause and its remedy.
        line: The 1-based line or row, if known.
    """

    def __init__(self, source: str | PathLike[str], message: str, line: int | None = None) -> None:
        super().__init__(source, message, line)
        self.source, self.message, self.line = source, message, line

    def __str__(self) -> str:
        location = f"{self.source}, line {self.line}" if self.line else self.source
        return f"{location}: {self.message}"


class DecisionError(InputError):
    """A decision cannot be applied. `line` is its row, as a spreadsheet numbers them."""

    def __init__(self, source: str, message: str, row: int, label: str = "") -> None:
        super().__init__(source, message, row)
        self.args, self.label = (source, message, row, label), label

    def __str__(self) -> str:
        row = f", row {self.line}" if self.line else ""
        label = f" ({self.label[:60]!r})" if self.label else ""
        return f"{self.source}{row}{label}: {self.message}"


class ModelError(TaxograftError):
    """An encoder or a saved model cannot be fetched or loaded."""


class MissingExtraError(TaxograftError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return f'{feature} needs the extra [{extra}]. In the clone, run: pip install ".[{extra}]"'
