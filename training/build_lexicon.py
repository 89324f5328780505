"""Ask a language model for the category of each English word, for `build`.

    python -m training.build_lexicon DATA [--output FILE]

It overwrites src/taxograft/methods/forest/lexicon.safetensors. The model reads single words, and
no taxonomy's links.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy.special import softmax
from wordfreq import zipf_frequency

from taxograft import load
from taxograft.methods.forest import lexicon
from taxograft.methods.forest.prior import load_tokenizer
from taxograft.methods.thorough import language_model
from training.encoder.data import TAXONOMY_PATTERNS, find_paths

LEXICON_PATH = Path(lexicon.__file__).with_name(lexicon.LEXICON_FILE_NAME)
MAX_WORDS, CATEGORIES_PER_WORD, WORDS_PER_CHUNK = 24_000, 3, 500
KNOWN_WORD_PENALTY = 1
DERIVATION_PATTERN = re.compile("(.+?)(?:ly|ed|ing|ness|ous|ive|ical|able|ful|less|ize|ish)")
EXAMPLES = {
    **{"sonnet": "poem", "quartz": "mineral", "tango": "dance", "malaria": "disease"},
    **{"canoe": "boat", "espresso": "coffee", "envy": "emotion", "cobra": "snake"},
    "tulip": "flower",
}
PREFIX = "".join(
    [
        "Each word and the category that it is a kind of:",
        *(f"\n- {word}: {category}" for word, category in EXAMPLES.items()),
        "\n-",
    ]
)
# These start a longer answer, such as "type of cheese".
NON_CATEGORIES = {"type", "kind", "sort", "form", "the", "word", "noun", "verb", "adjective"}


def list_words(data_directory):
    """Return common words that may be nouns, from the short names of the training taxonomies."""
    words = {
        word
        for path in find_paths(data_directory, TAXONOMY_PATTERNS)
        for concept in load(path).values()
        for name_words in map(lexicon.split_words, concept.names)
        for word in (name_words if len(name_words) <= 2 else name_words[-1:])
    }
    frequencies = {w: zipf_frequency(w, "en") for w in words if w.isascii() and len(w) > 2}

    def is_derived(word):
        stems = [*lexicon.list_singular_forms(word)[1:] * (not word.endswith(("ics", "ss")))]
        if match := DERIVATION_PATTERN.fullmatch(word):
            stems += [match[1], match[1] + "e", match[1][:-1], match[1] + "y"]
        return any(
            stem != word and len(stem) > 3 and frequencies.get(stem, 0) > frequencies[word] - 1
            for stem in stems
        )

    # The encoder knows most about the words that are tokens of its own, so those come later.
    vocabulary = load_tokenizer().get_vocab()
    priorities = {w: f - KNOWN_WORD_PENALTY * (w in vocabulary) for w, f in frequencies.items()}
    base_words = (word for word in frequencies if not is_derived(word))
    return sorted(base_words, key=lambda word: (-priorities[word], word))[:MAX_WORDS]


def list_categories(words):
    """The model's next token is the whole answer only if the category is a single token."""
    return [
        word
        for word in words
        if word not in NON_CATEGORIES and len(language_model.get_token_ids(f" {word}")) == 1
    ]


def predict_categories(words, categories):
    """Return the indices of each word's likeliest `categories`, and their probabilities."""
    model = language_model.get_shared_model(language_model.SMALL_MODEL, PREFIX)
    states = model.compute_hidden_states([f" {word}:" for word in words])
    token_ids = list(map(language_model.get_first_token_id, categories))
    values = softmax(states @ model.decoder.embeddings.T, axis=1)[:, token_ids]
    values[np.array(words)[:, None] == np.array(categories)] = 0
    indices = np.argpartition(-values, CATEGORIES_PER_WORD)[:, :CATEGORIES_PER_WORD]
    return indices, np.take_along_axis(values, indices, axis=1)


def assemble_lexicon(words, categories, predictions):
    indices, probabilities = map(np.concatenate, zip(*predictions, strict=True))
    hashes, order = np.unique(lexicon.hash_words(words), return_index=True)
    used_indices, indices = np.unique(indices[order], return_inverse=True)
    return lexicon.CategoryLexicon(
        hashes,
        indices.reshape(len(order), -1).astype(np.uint16),
        np.rint(probabilities[order] * lexicon.PROBABILITY_SCALE).astype(np.uint8),
        [categories[index] for index in used_indices],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory of the data sets and the corpus")
    parser.add_argument("--output", type=Path, default=LEXICON_PATH)
    arguments = parser.parse_args()
    categories = list_categories(words := list_words(arguments.data))
    predictions = [
        predict_categories(words[start : start + WORDS_PER_CHUNK], categories)
        for start in range(0, len(words), WORDS_PER_CHUNK)
    ]
    arguments.output.write_bytes(assemble_lexicon(words, categories, predictions).to_bytes())


if __name__ == "__main__":
    main()
