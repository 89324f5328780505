"""The options and checks that several commands share. Each group of options is a dataclass."""

import inspect
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Argument, Context, Option

import taxograft
from taxograft.cli import config
from taxograft.errors import InputError, TaxograftError
from taxograft.utils.files import check_writable, compute_privacy_mask
from taxograft.utils.progress import ProgressCallback

if TYPE_CHECKING:
    from taxograft.placement import PlacerSettings
    from taxograft.web.server import HttpServer

Command: TypeAlias = Callable[..., None]

_CONTEXT_PARAMETER = inspect.Parameter(
    "typer_context", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=Context
)


def expand_option_group(
    group_type: type, selects_models: bool = False
) -> Callable[[Command], Command]:
    """Return a decorator that expands a parameter of `group_type` into one option per field."""
    group_parameters = inspect.signature(group_type).parameters

    def decorate_command(command: Command) -> Command:
        command_parameters = inspect.signature(command).parameters.values()
        (group_parameter,) = (p for p in command_parameters if p.annotation is group_type)

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            group = group_type(**{name: arguments.pop(name) for name in group_parameters})
            guard = (
                config.forbid_configured_downloads(arguments.pop(_CONTEXT_PARAMETER.name))
                if selects_models
                else nullcontext()
            )
            with guard:
                command(**{group_parameter.name: group}, **arguments)

        parameters = [
            *(p for p in command_parameters if p is not group_parameter),
            *group_parameters.values(),
            *[_CONTEXT_PARAMETER] * selects_models,
        ]
        # Typer reads both the signature and the annotations.
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return decorate_command


# Paths stay strings: the readers check them, so that each error has one message.
TaxonomyPath = Annotated[
    str,
    Argument(
        metavar="TAXONOMY",
        help="OBO, OWL, SKOS, WordNet, a table, a list of paths, JSON, YAML or XML. "
        "A taxograft.toml beside it gives the defaults of the options.",
        is_eager=True,
        callback=config.load_defaults,
    ),
]
ValidationPath = Annotated[
    str | None,
    Option(metavar="FILE", help="Terms with known parents, for early stopping or calibration."),
]
ExamplesPath = Annotated[
    str | None,
    Option(metavar="FILE", help="Items that are already filed, with a category column."),
]
InnerFlag = Annotated[
    bool, Option("--inner", help="File items under any category, and not only under leaves.")
]
Seed = Annotated[int, Option(min=0, max=2**32, metavar="N", help="The random seed.")]
JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_assignments(options: list[str] | None) -> dict[str, str]:
    pairs = [option.partition("=") for option in options or []]
    for name, separator, _ in pairs:
        if not separator:
            raise TaxograftError(f"Write the option {name} as NAME=VALUE.")
    return {name.strip().lower(): value for name, _, value in pairs}


def check_output(output: Path, *inputs: str | None) -> None:
    """Validate `output` before any slow work, then call `restrict_umask` for `inputs`."""
    for source in filter(None, inputs):
        try:
            input_stat = os.fstat(0) if source == "-" else Path(source).stat()
            is_input = os.path.samestat(output.stat(), input_stat)
        except OSError:
            continue
        if is_input:
            message = "this file is one of the inputs. Give the output another name."
            raise InputError(output, message)
    # Unlike Path.is_dir, this returns False for an invalid name.
    if os.path.isdir(output) or not os.path.isdir(output.parent):  # noqa: PTH112
        raise InputError(output, "the output must be a file in a directory that exists.")
    check_writable(output)
    restrict_umask(output, *inputs)


def restrict_umask(output: Path, *inputs: str | None) -> None:
    """Make the files that this process creates no more readable than its inputs."""
    os.umask(os.umask(0o077) | compute_privacy_mask(output, filter(None, inputs)))


@dataclass(frozen=True)
class ReadingArguments:
    format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help="The taxonomy's format, such as table, in place of detection.",
        ),
    ] = None
    language: Annotated[
        str | None,
        Option(metavar="TAG", help="Which labels of a multilingual file to use, such as fr."),
    ] = None
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=HEADING",
            callback=config.merge_assignments,
            help="What a column or key of the taxonomy holds, such as label=Title. "
            "May be repeated.",
        ),
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Which sheet of a workbook holds the taxonomy.")
    ] = None
    relation: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The link to a parent, such as part_of, in place of is_a. May be repeated.",
        ),
    ] = None
    branch: Annotated[
        str | None,
        Option(metavar="CONCEPT", help="Work only under this concept: an id, a label or a path."),
    ] = None

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments for `taxograft.load`."""
        return {
            "format": self.format,
            "language": self.language,
            "columns": parse_assignments(self.column),
            "sheet": self.sheet,
            "relation": self.relation,
            "branch": self.branch,
        }

    def load_taxonomy(self, path: str) -> "taxograft.Taxonomy":
        return taxograft.load(path, **self.keywords)


with_reading_options = expand_option_group(ReadingArguments)


@dataclass(frozen=True)
class WritingArguments:
    id_range: Annotated[
        str | None,
        Option(
            "--id-range",
            "--idranges",
            metavar="RANGE_OR_FILE",
            help="Where new ids come from: a range such as 5000-5999, or an idranges file.",
        ),
    ] = None
    id_owner: Annotated[
        str, Option(metavar="NAME", help="Whose range in the idranges file to use.")
    ] = ""
    contributor: Annotated[
        str, Option(metavar="ORCID_OR_NAME", help="Credited where a row names no contributor.")
    ] = ""

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments for `taxograft.apply`."""
        return asdict(self)


with_writing_options = expand_option_group(WritingArguments)


class Effort(StrEnum):
    fast = "fast"
    thorough = "thorough"


@dataclass(frozen=True)
class EncodingArguments:
    effort: Annotated[
        Effort | None,
        Option(
            case_sensitive=False,
            help="fast (the default), or thorough, which adds a larger model.",
        ),
    ] = None
    names_only: Annotated[
        bool,
        Option(
            "--names-only/--with-definitions", help="Use labels and synonyms, and no definitions."
        ),
    ] = False
    encoder: Annotated[
        list[str] | None,
        Option(
            metavar="NAME_OR_PATH",
            help="A Hugging Face name, a model directory, a spaCy pipeline or a word-vector file. "
            "May be repeated.",
        ),
    ] = None
    device: Annotated[
        str, Option(metavar="NAME", help="Where to encode and train: cpu, cuda or cuda:N.")
    ] = "cpu"


@dataclass(frozen=True)
class TrainingArguments(EncodingArguments):
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ranker (the default), hypo2path-rev or another: see docs/methods.md.",
        ),
    ] = None
    option: Annotated[
        list[str] | None,
        Option(
            "--option",
            metavar="NAME=VALUE",
            callback=config.merge_assignments,
            help="A setting of the method. May be repeated.",
        ),
    ] = None

    def build_settings(
        self, read_arguments: ReadingArguments, progress: ProgressCallback
    ) -> "PlacerSettings":
        """Return the keyword arguments for `Placer`."""
        return {
            "effort": self.effort,
            "method": self.method,
            "options": parse_assignments(self.option),
            "names_only": self.names_only,
            "encoder": self.encoder,
            "language": read_arguments.language,
            "progress": progress,
            "device": self.device,
        }


@dataclass(frozen=True)
class ModelArguments(TrainingArguments):
    model: Annotated[
        str | None, Option(metavar="DIR", help="A model saved by taxograft train.")
    ] = None

    def build_settings(
        self, read_arguments: ReadingArguments, progress: ProgressCallback
    ) -> "PlacerSettings":
        return {**super().build_settings(read_arguments, progress), "model": self.model}


with_encoding_options = expand_option_group(EncodingArguments, selects_models=True)
with_training_options = expand_option_group(TrainingArguments, selects_models=True)
with_model_options = expand_option_group(ModelArguments, selects_models=True)


Port = Annotated[
    int, Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 picks a free one.")
]


@dataclass(frozen=True)
class ServerArguments:
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token."),
    ] = "127.0.0.1"
    token: Annotated[
        str,
        Option(envvar="TAXOGRAFT_TOKEN", metavar="SECRET", help="A secret that clients must send."),
    ] = ""
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further host name to accept. May be repeated."),
    ] = None
    client_timeout: Annotated[
        int,
        Option(min=1, metavar="SECONDS", help="Close a connection whose client stalls this long."),
    ] = 20

    def create_server(self, port: int) -> "HttpServer":
        from taxograft.web.guards import AccessPolicy
        from taxograft.web.server import HttpServer

        access_policy = AccessPolicy(self.host, self.token, self.allow_host or ())
        return HttpServer(access_policy, port, self.client_timeout)


with_server_options = expand_option_group(ServerArguments)
