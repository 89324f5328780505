"""A model's metadata, and its record in model.json for each format version.

The string literals here are the model format. Attributes may be renamed; these keys may not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from taxograft.encoders.settings import EncoderSettings

T = TypeVar("T")
JsonRecord: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class ModelMetadata:
    """A model's method and options, and the encoder and taxonomy that it was trained with."""

    method: str
    options: dict[str, Any]
    """The option values, by the names that `--option` accepts."""
    names_only: bool
    seed: int
    encoders: list[str]
    encoder_settings: list[EncoderSettings | None]
    """The settings of each entry of `encoders`, or None for word vectors."""
    encoder_key: str
    taxonomy_fingerprint: str
    """The fingerprint of the subset of the taxonomy that was visible to the method."""
    reader_version: int
    """The `READER_VERSION` with which that taxonomy was read."""
    edges: list[list[str]] | None
    device: str
    """The training device, which determines the encoder weights that are loaded."""


def serialize_metadata(metadata: ModelMetadata) -> JsonRecord:
    return {
        "method": metadata.method,
        "options": metadata.options,
        "names_only": metadata.names_only,
        "seed": metadata.seed,
        "encoders": metadata.encoders,
        "encoder_settings": [s and _serialize_settings(s) for s in metadata.encoder_settings],
        "encoder_key": metadata.encoder_key,
        "taxonomy": metadata.taxonomy_fingerprint,
        "reader_version": metadata.reader_version,
        "edges": metadata.edges,
        "device": metadata.device,
    }


def _serialize_settings(settings: EncoderSettings) -> JsonRecord:
    return {
        "pooling": settings.pooling_modes,
        "prompt": settings.prompt,
        "include_prompt": settings.include_prompt,
        "lowercase": settings.lowercase,
        "max_tokens": settings.max_tokens,
        "opening_tokens": settings.opening_tokens,
    }


def _parse_settings(record: JsonRecord) -> EncoderSettings:
    return EncoderSettings(
        pooling_modes=tuple(_get_field(record, "pooling", list)),
        prompt=_get_field(record, "prompt", str),
        include_prompt=_get_field(record, "include_prompt", bool),
        lowercase=_get_field(record, "lowercase", bool),
        max_tokens=_get_field(record, "max_tokens", int),
        opening_tokens=_get_field(record, "opening_tokens", int),
    )


def _parse_format_1(record: JsonRecord) -> ModelMetadata:
    """Format 1 used these settings for every encoder, whatever the encoder declared."""
    settings = {
        "pooling": ["mean"],
        "prompt": "",
        "include_prompt": True,
        "lowercase": False,
        "max_tokens": 48,
        "opening_tokens": 6,
    }
    implied_fields = {"encoder_settings": [settings] * len(record["encoders"]), "reader_version": 1}
    return _parse_format_2({"device": "cpu"} | record | implied_fields)


def _parse_format_2(record: JsonRecord) -> ModelMetadata:
    encoders, edges = _get_field(record, "encoders", list), record["edges"]
    settings = _get_field(record, "encoder_settings", list)
    if edges is not None:
        edges = [[child, parent, relation] for child, parent, relation in edges]
    if not all(isinstance(name, str) for name in chain(encoders, *edges or [])):
        raise TypeError("'encoders' and 'edges' must contain strings")
    return ModelMetadata(
        method=_get_field(record, "method", str),
        options=_get_field(record, "options", dict),
        names_only=bool(record["names_only"]),
        seed=record["seed"],
        encoders=encoders,
        encoder_settings=[None if s is None else _parse_settings(s) for s in settings],
        encoder_key=_get_field(record, "encoder_key", str),
        taxonomy_fingerprint=_get_field(record, "taxonomy", str),
        reader_version=_get_field(record, "reader_version", int),
        edges=edges,
        device=_get_field(record, "device", str),
    )


def _get_field(record: JsonRecord, key: str, expected_type: type[T]) -> T:
    if not isinstance(value := record[key], expected_type):
        raise TypeError(f"{key!r} must be of type {expected_type.__name__}")
    return value


METADATA_PARSERS: dict[int, Callable[[JsonRecord], ModelMetadata]] = {
    1: _parse_format_1,
    2: _parse_format_2,
    # Only the tensors differ: a ranker has joint networks instead of the nesting network.
    3: _parse_format_2,
}
"""The parser of each format version. Entries are never removed."""
