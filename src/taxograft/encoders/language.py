"""Detect a taxonomy's language, and select the encoder for it."""

import logging
import re

from taxograft.encoders import Encoder, load_encoder
from taxograft.encoders.hub import BASELINE_ENCODER, BUNDLED_ENCODERS, MULTILINGUAL_ENCODER
from taxograft.errors import MissingExtraError, ModelError
from taxograft.taxonomy import Taxonomy
from taxograft.utils.cache import Cache, compute_content_key

logger = logging.getLogger(__name__)

_MAX_SAMPLED_CONCEPTS = 300
# The margin by which another language must outscore English, in log odds divided by the square
# root of the sample's length. English lists of wines or place names reach about 2.5, and ten
# French or German labels reach 8.
_MIN_LOG_ODDS_MARGIN = 4.0

# The multilingual encoder's languages, plus Latin, whose species names suit the English encoder.
_CANDIDATE_LANGUAGES = """
en la ar bg ca cs da de el es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr
ms no nl pl pt ro ru sk sl sq sr sv th tr uk ur vi zh
"""


def load_encoder_for_language(
    taxonomy: Taxonomy, language: str | None, cache: Cache, device: str, english_encoder: str
) -> Encoder:
    """Load the default encoder for the tag `language`, or if None, for the detected language."""
    tag = re.split("[-_]", language or detect_language(taxonomy, cache))[0].lower()
    if tag in ("en", "eng"):
        return load_encoder(english_encoder, device=device, cache=cache)
    try:
        encoder = load_encoder(MULTILINGUAL_ENCODER, device=device, cache=cache)
    except MissingExtraError as error:
        raise ModelError(
            f"The taxonomy's language is {tag}, so it needs a multilingual encoder. {error} "
            f"To use the English encoder anyway, pass --encoder {english_encoder}."
        ) from error
    logger.info("The taxonomy's language is %s, so the encoder is %s.", tag, MULTILINGUAL_ENCODER)
    return encoder


def is_english(taxonomy: Taxonomy, encoder: Encoder, cache: Cache) -> bool:
    """Return whether to treat `taxonomy` as English when it is encoded with `encoder`.

    The default encoders imply a language, possibly one that the user specified, so they take
    precedence over detection.
    """
    sources = list(encoder.sources)
    if sources in ([name] for name in (*BUNDLED_ENCODERS, BASELINE_ENCODER, MULTILINGUAL_ENCODER)):
        return sources != [MULTILINGUAL_ENCODER]
    return detect_language(taxonomy, cache) == "en"


def detect_language(taxonomy: Taxonomy, cache: Cache) -> str:
    """Return the language tag of a sample of the concepts, or "en" if the evidence is weak."""
    concepts = taxonomy.sorted_concepts[:: 1 + len(taxonomy) // _MAX_SAMPLED_CONCEPTS]
    sample = " ".join(f"{c.label[:100]} {c.definition[:60]}" for c in concepts).lower()
    # The result is cached because loading py3langid takes most of a second.
    key = compute_content_key(sample, _MIN_LOG_ODDS_MARGIN, _CANDIDATE_LANGUAGES)
    if cached_tags := cache.load_values("languages", [key]):
        return cached_tags[0].decode()
    if sample.count(" the ") + sample.count(" of ") > sample.count(" ") / 25:
        return "en"
    import py3langid

    scores = {
        tag: score for tag, score in py3langid.rank(sample) if tag in _CANDIDATE_LANGUAGES.split()
    }
    best_tag = max(scores, key=scores.__getitem__)
    exceeds_margin = scores[best_tag] - scores["en"] > _MIN_LOG_ODDS_MARGIN * len(sample) ** 0.5
    tag: str = best_tag if best_tag != "la" and exceeds_margin else "en"
    cache.store_values("languages", [(key, tag.encode())])
    return tag
