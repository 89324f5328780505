"""Read `taxograft.toml`, whose settings become the defaults of a command's options.

The file comes with the taxonomy and is no more trusted, so it can never cause network access.
"""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from taxograft.cli.terminal import print_notice
from taxograft.errors import InputError, ModelError
from taxograft.formats.text.source import SourceFile

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Group = TypeVar("Group", bound="DataclassInstance")

CONFIG_NAME = "taxograft.toml"

_TEXT_KEYS = (
    *("format", "language", "sheet", "branch", "id_range", "id_owner", "contributor"),
    *("effort", "method", "device", "model"),
)
_LIST_KEYS = ("relation", "encoder")
_TABLE_KEYS = ("column", "option")
_KEYS = (*_TEXT_KEYS, *_LIST_KEYS, *_TABLE_KEYS, "names_only")
_PATH_KEYS = ("id_range", "encoder", "model")
_ALIASES = {"columns": "column", "options": "option", "idranges": "id_range"}


def load_defaults(context: typer.Context, taxonomy_path: str) -> str:
    """Set the command's defaults from the file beside `taxonomy_path`, which is returned."""
    if defaults := find_defaults(taxonomy_path):
        context.default_map = defaults
    return taxonomy_path


def find_defaults(taxonomy_path: str) -> dict[str, Any]:
    """Return the settings for `taxonomy_path` in the file beside it, or {} if there are none."""
    absolute_path = Path(os.path.abspath(taxonomy_path))  # noqa: PTH100
    path = absolute_path.parent / CONFIG_NAME
    defaults = read_config(path, absolute_path.name) if os.path.isfile(path) else {}  # noqa: PTH113
    if defaults:
        print_notice(f"Using the options in {path}.")
    return defaults


def apply_defaults(context: typer.Context, group: Group, defaults: Mapping[str, Any]) -> Group:
    """Return the option group with `defaults`, for a command that takes several taxonomies."""
    changes = {}
    for name in defaults.keys() & {field.name for field in fields(group)}:
        if name in _TABLE_KEYS:
            changes[name] = [*defaults[name], *(getattr(group, name) or ())]
        elif not _is_flag_given(context, name):
            changes[name] = defaults[name]
    return replace(group, **changes)


def merge_assignments(
    context: typer.Context, parameter: typer.CallbackParam, assignments: list[str] | None
) -> list[str]:
    """Prepend the file's NAME=VALUE pairs, so that a flag overrides only the name that it gives."""
    return [*(context.default_map or {}).get(parameter.name or "", ()), *(assignments or ())]


def read_config(path: Path, taxonomy_name: str) -> dict[str, Any]:
    """Return the top-level settings, overridden by those in the table `taxonomy_name`."""
    if not path.stat().st_size:
        return {}
    try:
        content = tomllib.loads(SourceFile.from_path(path).text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(path, f"this is not valid TOML: {error}.") from error
    settings, own_settings = dict[str, Any](), dict[str, Any]()
    for key, value in content.items():
        is_file_table = isinstance(value, dict) and _normalize_key(key) not in _KEYS
        if not is_file_table or not ("." in key or key in os.listdir(path.parent)):  # noqa: PTH208
            settings |= _parse_settings(path, {key: value})
        elif (file_settings := _parse_settings(path, value)) and key == taxonomy_name:
            own_settings = file_settings
    return settings | own_settings


@contextmanager
def forbid_configured_downloads(
    context: typer.Context, all_defaults: Iterable[Mapping[str, Any]] = ()
) -> Iterator[None]:
    """Make the model hub offline if a file, rather than a flag, selects a pretrained model."""
    keys = [
        key
        for defaults in (context.default_map or {}, *all_defaults)
        for key, value in defaults.items()
        if _selects_download(key, value) and key in context.params
        if not _is_flag_given(context, key)
    ]
    if keys:
        os.environ["HF_HUB_OFFLINE"] = "1"  # The hub's client, imported later, reads it.
    try:
        yield
    except ModelError as error:
        if not keys or "download" not in str(error).lower():
            raise
        raise ModelError(
            f"{CONFIG_NAME} sets {keys[0]}, which needs a model that is not on this machine, and "
            f"the file never causes a download. To download it, pass --{keys[0]} once."
        ) from error


def _is_flag_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and not source.name.startswith("DEFAULT")


def _selects_download(key: str, value: object) -> bool:
    if key == "device":  # A GPU needs the encoder's full-precision weights.
        return value != "cpu"
    return key in ("encoder", "model") or (key in ("effort", "method") and value == "thorough")


def _normalize_key(key: str) -> str:
    name = key.lower().replace("-", "_")
    return _ALIASES.get(name, name)


def _parse_settings(path: Path, settings: Mapping[str, object]) -> dict[str, Any]:
    for key in settings:
        if _normalize_key(key) not in _KEYS:
            names = ", ".join(name.replace("_", "-") for name in _KEYS)
            raise InputError(
                path,
                f"{key!r} cannot be set here. Options that use the network must be flags. "
                f"Choose from: {names}.",
            )
    return {_normalize_key(key): _parse_value(path, key, value) for key, value in settings.items()}


def _parse_value(path: Path, key: str, value: object) -> object:
    """Return `value` as the flag of the same name would give it."""
    name = _normalize_key(key)
    if name == "names_only" and isinstance(value, bool):
        return value
    if name in _TABLE_KEYS and isinstance(value, dict):
        return [f"{item_name}={_format_item(item)}" for item_name, item in value.items()]
    is_repeatable = name in (*_LIST_KEYS, *_TABLE_KEYS)
    items: list[Any] = value if is_repeatable and isinstance(value, list) else [value]
    if name == "names_only" or not all(isinstance(item, str) for item in items):
        expected = "true or false" if name == "names_only" else "text in quotes"
        raise InputError(path, f"{key} must be {expected}, not {value!r}.")
    if name in _PATH_KEYS:
        items = [_resolve_path(path, name, item) for item in items]
    elif name in ("effort", "method", "device"):
        items = [item.lower() for item in items]
    return items if is_repeatable else items[0]


def _format_item(item: object) -> str:
    if isinstance(item, list):
        return ",".join(map(str, item))
    return str(item).lower() if isinstance(item, bool) else str(item)


def _resolve_path(config_path: Path, name: str, value: str) -> str:
    """Return `value` relative to the file's directory, unless it is a range or a hub name."""
    # On Windows, merely testing a UNC path connects to its host.
    if "://" in value or value.replace("\\", "/").startswith("//"):
        raise InputError(config_path, f"{name} must not be a network address, such as {value!r}.")
    path = config_path.parent / os.path.expanduser(value)  # noqa: PTH111
    return str(path) if name == "model" or os.path.exists(path) else value  # noqa: PTH110
