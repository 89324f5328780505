"""Encoders, which convert the names and definitions of concepts to vectors."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from taxograft.encoders.base import (
    FULL_SPAN,
    NAME_SPAN,
    OPENING_SPAN,
    ConcatenatedEncoder,
    Encoder,
    EncoderInput,
    Vectors,
    normalize_and_quantize,
)
from taxograft.encoders.cached import encode_cached
from taxograft.encoders.device import CPU
from taxograft.encoders.hub import (
    BUNDLED_ENCODERS,
    DEFAULT_ENCODER,
    load_declared_settings,
    resolve_model_files,
)
from taxograft.encoders.settings import EncoderSettings
from taxograft.utils.cache import Cache

__all__ = [
    "FULL_SPAN",
    "NAME_SPAN",
    "OPENING_SPAN",
    "Encoder",
    "EncoderInput",
    "EncoderSource",
    "Vectors",
    "encode_cached",
    "list_encoder_files",
    "load_encoder",
    "normalize_and_quantize",
]

logger = logging.getLogger(__name__)

EncoderSource: TypeAlias = Encoder | str | PathLike[str] | Sequence[str | PathLike[str]] | None


def load_encoder(
    source: EncoderSource = None,
    download: bool = True,
    device: str = CPU,
    training_device: str | None = None,
    cache: Cache | None = None,
    settings: Sequence[EncoderSettings | None] = (),
) -> Encoder:
    """Load an encoder from the package, from the Hugging Face Hub or from disk.

    Args:
        source: A bundled encoder's name, a Hugging Face name or a path, or a sequence of them,
            whose vectors are then concatenated. None selects the ranker's English encoder, and an
            `Encoder` is returned unchanged.
        download: Whether to download missing files. A pinned encoder is always downloaded.
        device: The device that runs the encoder.
        training_device: The device that selects the weights, if not `device`. A GPU uses other
            weights than the CPU, and a saved model needs those that it was trained with.
        cache: The cache for data derived from the encoder's files.
        settings: One entry per source. An entry other than None overrides the declared settings.

    Raises:
        ModelError: A source cannot be found, downloaded or read.
        MissingExtraError: A source needs an optional dependency that is not installed.
    """
    if isinstance(source, Encoder):
        return source
    sources = [source] if isinstance(source, str | PathLike) else source or [DEFAULT_ENCODER]
    overrides = dict(enumerate(settings))
    components = [
        _load_source(
            str(name),
            download,
            device,
            training_device or device,
            cache or Cache(),
            overrides.get(i),
        )
        for i, name in enumerate(sources)
    ]
    encoder = components[0] if len(components) == 1 else ConcatenatedEncoder(components)
    encoder.source_settings = [
        next(iter(component.source_settings), None) for component in components
    ]
    paths = [Path(name).expanduser() for name in sources]
    encoder.sources = [
        str(path.resolve() if path.exists() and name not in BUNDLED_ENCODERS else name)
        for path, name in zip(paths, sources, strict=True)
    ]
    return encoder


def list_encoder_files(name: str, training_device: str) -> tuple[str, dict[str, Path]]:
    """List the files needed to copy the encoder `name` to another directory.

    Returns:
        The path to load the copy from, and the source files keyed by their destinations. The path
        and the keys are relative to that directory.
    """
    from taxograft.encoders.word_vectors import find_word_vectors

    if name in BUNDLED_ENCODERS or (path := find_word_vectors(name)) is None:
        model_path, tokenizer_path = resolve_model_files(name, False, training_device)
        files = [model_path, tokenizer_path, *model_path.parent.glob("config.json")]
        return ".", {file.name: file for file in files}
    if path.is_dir():
        return ".", {f"vocab/{file.name}": file for file in path.iterdir() if file.is_file()}
    return path.name, {path.name: path}


def _load_source(
    name: str,
    download: bool,
    device: str,
    training_device: str,
    cache: Cache,
    settings: EncoderSettings | None,
) -> Encoder:
    from taxograft.encoders.word_vectors import WordAverageEncoder, load_word_vectors

    if name not in BUNDLED_ENCODERS and (word_vectors := load_word_vectors(name)):
        return WordAverageEncoder(word_vectors)
    model_path, tokenizer_path = resolve_model_files(name, download, training_device)
    settings = settings or load_declared_settings(name, tokenizer_path.parent, download, cache)
    if model_path.suffix == ".onnx":
        from taxograft.encoders.onnx import OnnxEncoder

        if device != CPU:
            logger.info("The encoder %s is an ONNX file here, and so runs on the CPU.", name)
        return OnnxEncoder(model_path, tokenizer_path, settings, cache)
    from taxograft.encoders.pytorch import TorchEncoder

    return TorchEncoder(model_path, tokenizer_path, settings, device)
