"""Keep users' text and the model's text inert: one line, with no markup of the prompt."""

import re

from taxograft.llm.tokens import truncate_to_tokens

MAX_LABEL_TOKENS = 60

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# The start of a section tag, or of a chat template's special token, such as <|im_end|>.
_TAG_START = re.compile(r"<(?=[^\s\d=])")
# Square brackets are the prompt's annotations, and some templates' special tokens: [INST].
_BRACKETS = str.maketrans("[]", "()")
_MAX_CHARACTERS_PER_TOKEN = 8


def flatten_text(text: str) -> str:
    return " ".join(_CONTROL_CHARACTERS.sub(" ", text).split())


def escape_text(text: str, max_tokens: int = MAX_LABEL_TOKENS) -> str:
    """Return `text` in a form that cannot end its line or its section of a prompt."""
    line = flatten_text(text[: _MAX_CHARACTERS_PER_TOKEN * max_tokens])
    return truncate_to_tokens(_TAG_START.sub("‹", line).translate(_BRACKETS), max_tokens)
