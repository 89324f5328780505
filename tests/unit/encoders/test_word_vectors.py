"""Word vector files, written by the libraries that define their formats."""

import numpy as np
import pytest
import spacy
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model
from navec import Navec
from navec.meta import Meta
from navec.pq import PQ
from navec.vocab import Vocab

from taxograft import ModelError
from taxograft.encoders import (
    FULL_SPAN,
    NAME_SPAN,
    EncoderInput,
    load_encoder,
    normalize_and_quantize,
)

WORDS = ["dog", "hot", "café", "felidae", "number"]
VECTORS = np.random.default_rng(0).normal(size=(5, 6)).astype(np.float32)


def write_word2vec(path, **options):
    vectors = KeyedVectors(6)
    vectors.add_vectors(WORDS, VECTORS)
    vectors.save_word2vec_format(str(path), **options)


def write_spacy_pipeline(path):
    nlp = spacy.blank("en")
    for word, vector in zip(WORDS, VECTORS, strict=True):
        nlp.vocab.set_vector(word, vector)
    nlp.to_disk(path)


def write_navec(path):
    quantized_vectors = PQ(5, 6, 1, 5, np.arange(5)[:, None], VECTORS[None])
    Navec(Meta("test"), Vocab(WORDS, [5, 4, 3, 2, 1]), quantized_vectors).dump(path)


WRITER_BY_FILE_NAME = {
    "word2vec.txt": write_word2vec,
    "word2vec.bin": lambda path: write_word2vec(path, binary=True),
    "glove.txt": lambda path: write_word2vec(path, write_header=False),
    "pipeline": write_spacy_pipeline,
    "navec.tar": write_navec,
}


@pytest.mark.parametrize("file_name", WRITER_BY_FILE_NAME)
def test_encoder_averages_words_of_all_names_equally(file_name, tmp_path):
    WRITER_BY_FILE_NAME[file_name](tmp_path / file_name)
    encoder = load_encoder(tmp_path / file_name)
    texts = [
        EncoderInput(("Hot_dog", "dog", "café")),
        EncoderInput(("number",)),
        EncoderInput(("Canidae",)),
    ]
    expected = normalize_and_quantize(
        np.stack([VECTORS[[1, 0, 0, 2]].mean(axis=0), VECTORS[4], VECTORS[3]])
    )
    assert encoder.encode(texts)[FULL_SPAN] == pytest.approx(expected, abs=1e-3)
    assert list(encoder.get_vocabulary()) == WORDS


def test_fasttext_subwords_match_gensim(tmp_path):
    model = FastText([WORDS] * 5, vector_size=6, min_count=1, bucket=500, min_n=2, workers=1)
    save_facebook_model(model, str(tmp_path / "model.bin"))
    words = ["dog", "café", "dogs", "naïveté", "собака"]
    vectors = load_encoder(tmp_path / "model.bin").encode([EncoderInput((word,)) for word in words])
    assert vectors[NAME_SPAN] == pytest.approx(normalize_and_quantize(model.wv[words]), abs=1e-3)


def test_multiple_encoders_are_concatenated(tmp_path, encoder):
    write_word2vec(tmp_path / "v.txt")
    texts = [EncoderInput(("dog",), "hot")]
    vectors = load_encoder([tmp_path / "v.txt", *encoder.sources]).encode(texts)
    assert vectors[..., 6:] * 2**0.5 == pytest.approx(encoder.encode(texts), abs=1e-3)


@pytest.mark.parametrize("file_name", ["word2vec.txt", "word2vec.bin", "navec.tar"])
def test_load_encoder_rejects_truncated_file(file_name, tmp_path):
    WRITER_BY_FILE_NAME[file_name](tmp_path / file_name)
    (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes()[:115])
    with pytest.raises(ModelError, match="Cannot read word vectors"):
        load_encoder(tmp_path / file_name)
