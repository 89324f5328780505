"""Generate a taxonomy of any size or of an extreme shape, with terms to place in it.

    python benchmarks/generated.py DIRECTORY [--shape NAME] [--size N] [--terms 1000] [--seed 0]

It writes taxonomy.tsv and test.tsv with the columns of the benchmark sets. The words come from
the default encoder's vocabulary. The shapes, with their default sizes:

    catalogue   100,000 concepts with short labels and no definitions (the default)
    wide        one parent with 50,000 children
    deep        a chain of 1,000 concepts
    tangled     120 concepts in layers of four, each under the whole layer above: 4^29 root paths
    wordy       300 concepts with definitions of 10,000 words
"""

import argparse
import json
import random
from itertools import islice
from pathlib import Path
from typing import NamedTuple

DEFAULT_SIZES = {"catalogue": 100_000, "wide": 50_001, "deep": 1000, "tangled": 120, "wordy": 300}
ROOT_COUNT, LAYER_SIZE, DEFINITION_WORD_COUNT = 10, 4, 10_000


class ConceptRow(NamedTuple):
    id: str
    label: str
    synonyms: str
    definition: str
    parents: str


def load_vocabulary():
    """Return about 20,000 whole words from the default encoder's tokenizer."""
    from taxograft.encoders.hub import DEFAULT_ENCODER, resolve_model_files

    _, tokenizer_path = resolve_model_files(DEFAULT_ENCODER)
    tokens = json.loads(tokenizer_path.read_text(encoding="utf-8"))["model"]["vocab"]
    return sorted(word for word in tokens if len(word) > 3 and word.isascii() and word.isalpha())


def sample_parent_indices(shape, concept_count, row_count, rng):
    """Return the parent indices of each row. Only the first `concept_count` rows have children."""
    parents_by_row = []
    for index in range(row_count):
        is_term = index >= concept_count
        if shape == "wide":
            parents = [0] if index else []
        elif shape == "deep":
            parents = [rng.randrange(concept_count)] if is_term else [index - 1] if index else []
        elif shape == "tangled":
            layer = (rng.randrange(LAYER_SIZE, concept_count) if is_term else index) // LAYER_SIZE
            parents = list(range((layer - 1) * LAYER_SIZE, layer * LAYER_SIZE)) if layer else []
        elif index < min(ROOT_COUNT, concept_count):
            parents = []
        else:
            # Copying a random row's parents is preferential attachment, as in real catalogues.
            copied_parents = rng.choice(parents_by_row) if rng.random() < 0.3 else []
            candidate_count = min(max(index // 4, ROOT_COUNT), concept_count)
            parents = copied_parents or [rng.randrange(candidate_count)]
        parents_by_row.append(parents)
    return parents_by_row


def sample_child_label(parent_words, sibling_word, vocabulary, rng):
    """Return up to four words. The first is random, and the last is usually the parent's head.

    Between them may be the parent's first word, or `sibling_word`, which only siblings share. Thus
    some terms resemble their parent, others their siblings, and a few neither.
    """
    head_choices = [parent_words[-1], parent_words[0], rng.choice(vocabulary)]
    (head_word,) = rng.choices(head_choices, [70, 15, 15])
    (middle_word,) = rng.choices([parent_words[0], sibling_word, None], [50, 35, 15])
    noise_word = rng.choice(vocabulary) if rng.random() < 0.25 else None
    words = [rng.choice(vocabulary), noise_word, middle_word, head_word]
    return tuple(dict.fromkeys(filter(None, words)))


def generate_rows(shape, concept_count, term_count, vocabulary, seed=0):
    """Yield `concept_count` taxonomy rows and then `term_count` test rows, with unique labels."""
    rng = random.Random(seed)
    labels, sibling_words, used_labels = [], [], set()
    parents_by_row = sample_parent_indices(shape, concept_count, concept_count + term_count, rng)
    for index, parents in enumerate(parents_by_row):
        label = ()
        while len(label) < 2 or label in used_labels:
            if parents:
                parent = parents[0]
                label = sample_child_label(labels[parent], sibling_words[parent], vocabulary, rng)
            else:
                label = tuple(rng.sample(vocabulary, 2))
        used_labels.add(label)
        labels.append(label)
        sibling_words.append(rng.choice(vocabulary))
        definition = rng.choices(vocabulary, k=DEFINITION_WORD_COUNT if shape == "wordy" else 0)
        parent_ids = "|".join(f"G:{parent:07}" for parent in parents)
        yield ConceptRow(f"G:{index:07}", " ".join(label), "", " ".join(definition), parent_ids)


def write_tsv(rows, path):
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(ConceptRow._fields) + "\n")
        file.writelines("\t".join(row) + "\n" for row in rows)


def generate_dataset(directory, shape="catalogue", concept_count=None, term_count=1000, seed=0):
    """Write taxonomy.tsv and test.tsv in `directory`."""
    concept_count = concept_count or DEFAULT_SIZES[shape]
    rows = generate_rows(shape, concept_count, term_count, load_vocabulary(), seed)
    directory.mkdir(parents=True, exist_ok=True)
    write_tsv(islice(rows, concept_count), directory / "taxonomy.tsv")
    write_tsv(rows, directory / "test.tsv")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--shape", choices=DEFAULT_SIZES, default="catalogue")
    parser.add_argument("--size", type=int, help="the number of concepts")
    parser.add_argument("--terms", type=int, default=1000, help="the number of held-out terms")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    generate_dataset(
        arguments.directory, arguments.shape, arguments.size, arguments.terms, arguments.seed
    )


if __name__ == "__main__":
    main()
