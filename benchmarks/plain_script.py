"""The speed baseline: a nearest-neighbour script that a user might write instead of Taxograft.

    python benchmarks/plain_script.py TAXONOMY.tsv VECTORS.npy [TERMS.tsv]

It embeds the concepts, caches their vectors in VECTORS.npy, and prints the nearest concept for
each term. It requires sentence-transformers, which Taxograft does not.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def embed_rows(model, rows):
    texts = [": ".join(filter(None, (row["label"], row["definition"]))) for row in rows]
    return model.encode(texts, normalize_embeddings=True)


def main(taxonomy_path, vectors_path, terms_path=None):
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    concepts = read_rows(taxonomy_path)
    if not Path(vectors_path).exists():
        np.save(vectors_path, embed_rows(model, concepts))
    if terms_path:
        terms = read_rows(terms_path)
        nearest_indices = (embed_rows(model, terms) @ np.load(vectors_path).T).argmax(axis=1)
        for term, index in zip(terms, nearest_indices, strict=True):
            print(term["label"], concepts[index]["id"], sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
