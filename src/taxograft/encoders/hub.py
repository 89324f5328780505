"""Locate a model's files in the package, in a local directory or on the Hugging Face Hub."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from taxograft.encoders.device import CPU
from taxograft.encoders.settings import (
    MODULES_FILE,
    PROMPTS_FILE,
    TRANSFORMER_FILE,
    EncoderSettings,
    read_declared_settings,
)
from taxograft.errors import MissingExtraError, ModelError, TaxograftError
from taxograft.utils.cache import Cache, compute_content_key

logger = logging.getLogger(__name__)

DEFAULT_ENCODER = "taxograft-english-v1"
# The English encoder of the baselines and the papers' methods. It is not tuned on taxonomies.
BASELINE_ENCODER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# What `classify --effort thorough` adds to the default encoder.
LARGE_ENCODER = "sentence-transformers/all-mpnet-base-v2"

# Saved models rely on the tables below, so entries may be added but never changed or removed,
# even when a default changes.

# The encoders in the package. Their files must not change either.
BUNDLED_ENCODERS = {"taxograft-english-v1": Path(__file__).parent / "bundled" / "english-v1"}
# The language models of `--effort thorough`.
LANGUAGE_MODELS = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")
# The pinned commit of every model that Taxograft selects itself. These are the only encoders that
# opening a saved model may download. They all declare mean pooling and no prompt.
REVISIONS = {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
}
# The original weights of each ONNX encoder, which a GPU uses instead.
_FULL_PRECISION_MODELS = {"Xenova/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2"}

# In order of preference: int8 weights run about twice as fast, and ONNX needs no PyTorch.
_ONNX_FILES = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_PYTORCH_FILE, _TOKENIZER_FILE, _CONFIG_FILE = "model.safetensors", "tokenizer.json", "config.json"
_MAX_ETAG_TIMEOUT_SECONDS = 86_400


def resolve_model_files(name: str, download: bool = True, device: str = CPU) -> tuple[Path, Path]:
    """Return the paths of the weights for `device` and of the tokenizer.

    `name` is a bundled encoder, a directory or a Hugging Face name. Downloaded files need no
    network access.
    """
    # ONNX Runtime is used only on the CPU.
    candidates = (*_ONNX_FILES, _PYTORCH_FILE) if device == CPU else (_PYTORCH_FILE, *_ONNX_FILES)
    directory = BUNDLED_ENCODERS.get(name) or Path(name).expanduser()
    if directory.is_dir():
        if paths := _find_local_files(directory, candidates):
            _check_backend_installed(name, paths[0])
            return paths
        raise ModelError(
            f"The encoder directory {name} needs {_TOKENIZER_FILE}, and either onnx/model.onnx or "
            f"{_CONFIG_FILE} with model.safetensors."
        )
    if directory.exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise ModelError(
            f"The encoder {name} is neither a model directory, a file of word vectors nor a "
            f"Hugging Face name such as {BASELINE_ENCODER}."
        )
    may_download = download or _is_pinned_encoder(name)
    if device != CPU:
        name = _FULL_PRECISION_MODELS.get(name, name)
    # Reusing an ONNX file from an earlier CPU run would leave the GPU unused.
    reusable_files = (_PYTORCH_FILE,) if device != CPU and may_download else candidates
    if (snapshot := _find_snapshot(name)) and (
        paths := _find_local_files(snapshot, reusable_files)
    ):
        with suppress(MissingExtraError):  # The hub may have an ONNX file as well.
            _check_backend_installed(name, paths[0])
            return paths
    if not may_download:
        raise ModelError(f"The encoder {name} has not been downloaded.")
    return _download_encoder(name, candidates)


def load_declared_settings(
    name: str, directory: Path, download: bool, cache: Cache
) -> EncoderSettings:
    """Return the settings of the encoder `name`, whose tokenizer is in `directory`."""
    if name not in BUNDLED_ENCODERS and not Path(name).expanduser().is_dir():
        if _is_pinned_encoder(name):
            return EncoderSettings()
        # The hub's cache cannot tell an absent file from one that has not been downloaded yet.
        key = compute_content_key(name, directory.name)
        is_complete = (directory / MODULES_FILE).is_file() or cache.load_values("no-modules", [key])
        if download and not is_complete:
            _download_configs(name, directory)
            if not (directory / MODULES_FILE).is_file():
                cache.store_values("no-modules", [(key, b"")])
    return read_declared_settings(directory)


def resolve_model_directory(name: str) -> Path:
    """Return the directory of the language model `name`, downloading only missing files."""
    from huggingface_hub import try_to_load_from_cache

    revision = REVISIONS.get(name)
    for file_name in (_CONFIG_FILE, _TOKENIZER_FILE, _PYTORCH_FILE):
        if not isinstance(path := try_to_load_from_cache(name, file_name, revision=revision), str):
            logger.info("Downloading %s of %s. This happens once.", file_name, name)
            try:
                path = _download_file(name, file_name, revision)
            except Exception as error:
                raise ModelError(f"Cannot download {name} ({_summarize_error(error)}).") from error
    return Path(str(path)).parent


def _is_pinned_encoder(name: str) -> bool:
    return name in REVISIONS and name not in LANGUAGE_MODELS


def _find_snapshot(name: str) -> Path | None:
    """Return the snapshot directory of `name`, following the hub cache's documented layout.

    The client's lookup imports an HTTP stack, which takes a fifth of a run with a warm cache.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    if name in REVISIONS:
        return repository / "snapshots" / REVISIONS[name]
    main_ref = repository / "refs" / "main"
    return repository / "snapshots" / main_ref.read_text().strip() if main_ref.is_file() else None


def _find_local_files(directory: Path, candidates: Sequence[str]) -> tuple[Path, Path] | None:
    """Return the first of `candidates` in `directory` and the tokenizer, if both exist."""
    model_path = next((directory / c for c in candidates if (directory / c).is_file()), None)
    tokenizer_path = directory / _TOKENIZER_FILE
    return (model_path, tokenizer_path) if model_path and tokenizer_path.is_file() else None


def _check_backend_installed(name: str, model_path: Path) -> None:
    if model_path.suffix != ".onnx" and not (find_spec("torch") and find_spec("transformers")):
        raise MissingExtraError(f"The encoder {name}", "torch")


def _download_encoder(name: str, candidates: Sequence[str]) -> tuple[Path, Path]:
    """Download the first of `candidates` that the repository `name` has, and the tokenizer."""
    from huggingface_hub import list_repo_files

    revision = REVISIONS.get(name)
    try:
        repository_files = list_repo_files(name, revision=revision)
        model_file = next((file for file in candidates if file in repository_files), None)
        if model_file is None:
            raise ModelError(f"{name} has neither an ONNX file nor model.safetensors.")
        _check_backend_installed(name, Path(model_file))
        logger.info("Downloading the encoder %s. This happens once.", name)
        if not model_file.endswith(".onnx"):
            _download_file(name, _CONFIG_FILE, revision)
        model_path = _download_file(name, model_file, revision)
        return model_path, _download_file(name, _TOKENIZER_FILE, revision)
    except TaxograftError:
        raise
    except Exception as error:  # The client propagates the errors of its HTTP library.
        raise ModelError(
            f"Cannot download the encoder {name} ({_summarize_error(error)}). Check the name and "
            f"the connection, or copy {_TOKENIZER_FILE} and the ONNX file from "
            f"huggingface.co/{name} into a directory and pass that directory as --encoder."
        ) from error


def _download_configs(name: str, snapshot: Path) -> None:
    """Add the sentence-transformers files of the same commit to `snapshot`."""
    from huggingface_hub import list_repo_files

    try:
        repository_files = list_repo_files(name, revision=snapshot.name)
        pooling_files = (f for f in repository_files if f.endswith(f"_Pooling/{_CONFIG_FILE}"))
        # modules.json is last, so that its presence implies that of the others.
        for file_name in (*pooling_files, PROMPTS_FILE, TRANSFORMER_FILE, MODULES_FILE):
            if file_name in repository_files:
                _download_file(name, file_name, snapshot.name)
    except Exception as error:  # The client propagates the errors of its HTTP library.
        raise ModelError(
            f"Cannot download the pooling and prompt configuration of {name} "
            f"({_summarize_error(error)}). Connect once, or pass {snapshot} as --encoder to use "
            "only the files in it."
        ) from error


def _download_file(name: str, file_name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download

    # The HTTP client overflows on a connection timeout above 24 days. Passing `etag_timeout`
    # does not help: this constant, when set from the environment, overrides the argument.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_ETAG_TIMEOUT_SECONDS)
    return Path(hf_hub_download(name, file_name, revision=revision))


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
