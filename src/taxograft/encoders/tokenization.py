"""Convert an encoder's input to token ids, and locate its spans among the tokens."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, normalizers

from taxograft.encoders.base import EncoderInput, Vectors
from taxograft.encoders.settings import EncoderSettings

# After a definition's opening words, these take a fifth of the encoding time and add no accuracy.
_STOP_WORDS = """
a an the of or and to in is are that which by with for as on at from it its be been has have
usually especially often typically
"""
# Matches stop words and punctuation, but not the letter in "vitamin A".
STOP_WORD_PATTERN = re.compile(
    rf"(?!(?<=\w )A\b)(?i:\b(?:{'|'.join(_STOP_WORDS.split())})\b)|[,;:.()\"'`]"
)
UNFILTERED_WORD_COUNT, _MAX_CHARACTERS_PER_TOKEN = 5, 20


class SpanTokenizer:
    pooling_start: int
    """The index of the first token that is pooled."""

    def __init__(self, tokenizer_path: Path, settings: EncoderSettings) -> None:
        self._settings = settings
        self.tokenizer = tokenizer = Tokenizer.from_buffer(tokenizer_path.read_bytes())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if settings.lowercase:
            steps = [normalizers.Lowercase(), tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([*filter(None, steps)])
        prompt_token_count = len(tokenizer.encode(settings.prompt, add_special_tokens=False))
        # As in sentence-transformers, a leading special token is excluded with the prompt.
        is_special = tokenizer.encode(settings.prompt).special_tokens_mask
        self.pooling_start = (
            0 if settings.include_prompt else len(is_special) - sum(is_special[-1:])
        )
        tokenizer.enable_truncation(settings.max_tokens + prompt_token_count)

    def _shorten_text(self, text: EncoderInput) -> str:
        """Return `text` as one truncated string, without stop words after the opening words."""
        max_length = _MAX_CHARACTERS_PER_TOKEN * self._settings.max_tokens
        words = text.definition[:max_length].split(" ", UNFILTERED_WORD_COUNT)
        if len(words) > UNFILTERED_WORD_COUNT:
            words[-1] = STOP_WORD_PATTERN.sub(" ", words[-1])
        return EncoderInput(text.names, " ".join(words)).joined_text[:max_length]

    def split_spans(self, text: EncoderInput) -> tuple[str, str, str]:
        """Return the full text, the names and the opening of the definition."""
        full_text, names_length = self._shorten_text(text), len(text.joined_names)
        names, definition = full_text[:names_length], full_text[names_length:].removeprefix(": ")
        offsets = self.tokenizer.encode(definition, add_special_tokens=False).offsets
        opening_end = max((end for _, end in offsets[: self._settings.opening_tokens]), default=0)
        return full_text, names, definition[:opening_end] or names

    def tokenize_text(self, text: EncoderInput) -> tuple[list[int], tuple[int, int]]:
        """Return the token ids of `text`, and the half-open range of the names' tokens."""
        prompt, names_length = self._settings.prompt, len(text.joined_names)
        encoding: Encoding = self.tokenizer.encode(prompt + self._shorten_text(text))
        # The first and last tokens are special tokens, and a colon follows the names.
        end_offsets = [offset for _, offset in encoding.offsets[1:-1]]
        start = 1 + sum(offset <= len(prompt) for offset in end_offsets) if prompt else 1
        end = 1 + sum(offset <= len(prompt) + names_length for offset in end_offsets)
        return encoding.ids, (start, max(end, start + 1))

    def build_span_masks(self, token_count: int, name_bounds: NDArray[np.int64]) -> Vectors:
        """Return masks of shape (texts, spans, tokens), with 1 where the token is in the span.

        `name_bounds` has shape (texts, 2), and holds the ranges from `tokenize_text`.
        """
        positions, start, end = np.arange(token_count), name_bounds[:, :1], name_bounds[:, 1:]
        name_mask = (positions >= start) & (positions < end)
        is_pooled = positions >= min(self.pooling_start, token_count - 1)
        full_mask = np.broadcast_to(is_pooled, name_mask.shape)
        opening_end = np.minimum(end + self._settings.opening_tokens, token_count - 2)
        opening_mask = (positions > end) & (positions <= opening_end)
        opening_mask |= name_mask & ~opening_mask.any(axis=1, keepdims=True)
        return np.stack([full_mask, name_mask, opening_mask], axis=1, dtype=np.float32)
