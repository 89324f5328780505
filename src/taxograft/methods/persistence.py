"""Saves and reads a model directory: model.json and a safetensors file of weights."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from taxograft.errors import InputError, ModelError
from taxograft.methods.base import MethodState
from taxograft.methods.metadata import METADATA_PARSERS, ModelMetadata, serialize_metadata
from taxograft.utils.files import check_writable, write_atomically

# The version that is written. Every version in `METADATA_PARSERS` is read.
FORMAT_VERSION = 3
METADATA_FILENAME = "model.json"


class StoredMetadata(NamedTuple):
    metadata: ModelMetadata
    format_version: int
    weights_digest: str


def check_model_directory(directory: Path) -> None:
    """Raise an error unless `directory` is absent, is empty or holds a model to overwrite."""
    if directory.exists() and not (directory / METADATA_FILENAME).is_file():
        if not directory.is_dir() or any(
            not _is_partial_save_file(path) for path in directory.iterdir()
        ):
            raise InputError(
                directory, "this path exists and is not a model. Specify a new directory."
            )
    elif directory.exists():
        read_metadata(directory)
        check_writable(directory / METADATA_FILENAME)


def save_model(directory: Path, metadata: ModelMetadata, state: MethodState) -> None:
    """Write a model, leaving any previous model in `directory` intact if interrupted.

    The weights file is named by its digest, and the metadata is written last.
    """
    # Safetensors ignores strides, so each array must be C-contiguous.
    weights = safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in state.items()})
    digest = hashlib.sha256(weights).hexdigest()
    record = {"format": FORMAT_VERSION, **serialize_metadata(metadata), "weights": digest}
    try:
        check_model_directory(directory)
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(_get_weights_path(directory, digest)) as file:
            file.write(weights)
        with write_atomically(directory / METADATA_FILENAME) as file:
            file.write(json.dumps(record, indent=2).encode() + b"\n")
        for path in directory.glob("weights-*.safetensors"):
            if path != _get_weights_path(directory, digest):
                path.unlink()
    except OSError as error:
        raise InputError(directory, f"cannot be written ({error.strerror}).") from error


def read_metadata(directory: Path) -> StoredMetadata:
    try:
        record = json.loads((directory / METADATA_FILENAME).read_bytes())
        if (version := record["format"]) not in METADATA_PARSERS:
            raise ModelError(
                f"{directory} has model format {version}. Upgrade Taxograft to open it."
            )
        digest = bytes.fromhex(record["weights"]).hex()
        return StoredMetadata(METADATA_PARSERS[version](record), version, digest)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError(
            f"{directory} has no readable {METADATA_FILENAME}. "
            "Specify a directory created by taxograft train."
        ) from error


def read_weights(directory: Path, digest: str) -> MethodState:
    """Return the saved tensors, after verifying the file against its SHA-256 `digest`."""
    path = _get_weights_path(directory, digest)
    with suppress(OSError, safetensors.SafetensorError), path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == digest:
            return safetensors.numpy.load_file(path)
    raise ModelError(f"{path} is missing or damaged. Copy the model again, or retrain it.")


def _get_weights_path(directory: Path, digest: str) -> Path:
    return directory / f"weights-{digest[:12]}.safetensors"


def _is_partial_save_file(path: Path) -> bool:
    """Return whether an interrupted save could have left this file."""
    return path.match("weights-*.safetensors") or path.match(".*.tmp")
