"""Read an encoder's preprocessing and pooling settings from its sentence-transformers files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taxograft.encoders.pooling import POOLING_FUNCTIONS
from taxograft.errors import ModelError

MODULES_FILE, POOLING_FILE = "modules.json", "1_Pooling/config.json"
PROMPTS_FILE, TRANSFORMER_FILE = "config_sentence_transformers.json", "sentence_bert_config.json"

# The older boolean keys, in the order in which sentence-transformers concatenates their results.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# Normalize needs no implementation, because every vector is normalized.
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")
_DOCUMENT_PROMPT_NAMES = ("document", "passage", "corpus")
_MAX_PROMPT_CHARACTERS, _MAX_TOKEN_LIMIT = 1000, 512


@dataclass(frozen=True)
class EncoderSettings:
    """Saved models store these settings, so a changed default or file does not affect them."""

    pooling_modes: tuple[str, ...] = ("mean",)
    prompt: str = ""
    include_prompt: bool = True
    """Whether the prompt's tokens are pooled with the text's."""
    lowercase: bool = False
    max_tokens: int = 48
    """The truncation length, not counting the prompt."""
    opening_tokens: int = 6
    """The number of definition tokens in the opening span."""

    def __post_init__(self) -> None:
        modes = self.pooling_modes
        if not 0 < len(modes) == len(POOLING_FUNCTIONS.keys() & modes):
            raise ValueError(f"pooling {list(modes)} is not among {list(POOLING_FUNCTIONS)}")
        if not isinstance(self.prompt, str) or len(self.prompt) > _MAX_PROMPT_CHARACTERS:
            raise ValueError(f"the prompt is not text of up to {_MAX_PROMPT_CHARACTERS} characters")
        if not 0 < self.opening_tokens < self.max_tokens <= _MAX_TOKEN_LIMIT:
            raise ValueError(
                f"max_tokens {self.max_tokens} or opening_tokens is out of range: expected "
                f"0 < opening_tokens ({self.opening_tokens}) < max_tokens <= {_MAX_TOKEN_LIMIT}"
            )


def read_declared_settings(directory: Path) -> EncoderSettings:
    """Return the settings that `directory` declares, with defaults where it declares none."""
    pooling_path = _find_pooling_config(directory)
    with _open_config(directory / TRANSFORMER_FILE) as config:
        lowercase = bool(config.get("do_lower_case"))
    with _open_config(directory / PROMPTS_FILE) as config:
        prompt = EncoderSettings(prompt=_select_prompt(config)).prompt
    with _open_config(pooling_path) as config:
        include_prompt = bool(config.get("include_prompt", True)) or not prompt
        return EncoderSettings(_parse_pooling_modes(config), prompt, include_prompt, lowercase)


def _find_pooling_config(directory: Path) -> Path:
    path = directory / POOLING_FILE
    with _open_config(directory / MODULES_FILE) as modules:
        for module in modules:
            package, *_, class_name = module["type"].split(".")
            if package != "sentence_transformers" or class_name not in _SUPPORTED_MODULES:
                raise ValueError(
                    f"module {module['type']} is not supported, only "
                    f"{', '.join(_SUPPORTED_MODULES)}"
                )
            if class_name == "Pooling":
                relative_path = Path(module["path"], "config.json")
                path = directory / relative_path
                if relative_path.anchor or ".." in relative_path.parts or not path.is_file():
                    raise ValueError(f"{relative_path} is not in the encoder's directory")
    return path


def _parse_pooling_modes(config: dict[str, Any]) -> tuple[str, ...]:
    flagged_modes = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged_modes or "mean"
    return (modes,) if isinstance(modes, str) else tuple(modes)


def _select_prompt(config: dict[str, Any]) -> Any:
    """Return the default prompt, or else the document prompt.

    Terms and concepts share one encoding, so a prompt for queries alone does not apply.
    """
    prompts, default_name = config.get("prompts") or {}, config.get("default_prompt_name")
    if default_name is not None and default_name not in prompts:
        raise ValueError(f"default_prompt_name {default_name!r} is not a key of prompts")
    names = (default_name, *_DOCUMENT_PROMPT_NAMES)
    return next((prompts[name] or "" for name in names if name in prompts), "")


@contextmanager
def _open_config(path: Path) -> Iterator[Any]:
    """Yield the JSON in `path`, or {} if it is absent, and name `path` in the block's errors."""
    try:
        yield json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        message = f"{path}: cannot apply this encoder configuration ({error}). Use another encoder."
        raise ModelError(message) from error
