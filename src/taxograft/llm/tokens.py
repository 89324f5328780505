"""Estimate token counts without the model's tokenizer, which an endpoint does not reveal."""

import re

# Small vocabularies have one token for each digit, and split rare words into short pieces.
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|\t{1,4}|[^ ]")
# Very long words are mostly compounds of other languages, whose pieces are shorter still.
_LONG_WORD_PART = re.compile(r"(?<=[^\W\d]{11})[a-z]{1,4}")
# Small vocabularies spell out the characters of other scripts in UTF-8 bytes.
_TOKENS_PER_CONTINUATION_BYTE = 0.5


def estimate_tokens(text: str) -> int:
    """Return an estimate that errs on the high side, so that a prompt fits its context window."""
    continuation_byte_count = len(text.encode(errors="replace")) - len(text)
    piece_count = len(_TOKEN.findall(text)) + len(_LONG_WORD_PART.findall(text))
    return piece_count + round(_TOKENS_PER_CONTINUATION_BYTE * continuation_byte_count)


def truncate_to_tokens(text: str, max_tokens: int) -> str:
    while (token_count := estimate_tokens(text)) > max_tokens:
        text = text[: max(len(text) * max_tokens // token_count - 3, 0)] + "…"
    return text
