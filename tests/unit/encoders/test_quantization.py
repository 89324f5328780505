"""Static quantization and batch invariance of the int8 encoder."""

import shutil

import numpy as np
import onnx
import pytest

from taxograft.encoders import FULL_SPAN, EncoderInput, load_encoder, quantization
from taxograft.encoders.hub import BASELINE_ENCODER, resolve_model_files
from taxograft.utils.cache import Cache


@pytest.fixture(scope="module")
def encoder(baseline_encoder):
    return baseline_encoder


@pytest.fixture(scope="module")
def texts(drinks_taxonomy):
    return [EncoderInput.from_item(concept) for concept in drinks_taxonomy.values()]


def assert_batch_invariance(encoder, texts):
    unbatched_vectors = np.hstack([encoder.encode([text]) for text in texts])
    assert np.array_equal(encoder.encode(texts), unbatched_vectors)


def test_baseline_encoder_is_batch_invariant(encoder, texts):
    assert encoder.supports_batching
    assert_batch_invariance(encoder, texts)


def test_default_encoder_is_batch_invariant(texts):
    encoder = load_encoder()
    assert encoder.supports_batching
    assert_batch_invariance(encoder, texts)


def test_int8_vectors_approximate_float_vectors(encoder, texts):
    float_vectors = load_encoder(BASELINE_ENCODER, training_device="cuda").encode(texts)[FULL_SPAN]
    assert np.vecdot(encoder.encode(texts)[FULL_SPAN], float_vectors).min() > 0.97


def test_calibration_is_reproducible_with_cold_cache(encoder, texts, tmp_path):
    recalibrated_encoder = load_encoder(BASELINE_ENCODER, cache=Cache(tmp_path))
    assert np.array_equal(recalibrated_encoder.encode(texts), encoder.encode(texts))


def test_encoder_is_batch_invariant_without_static_quantization(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "convert_to_static_quantization", lambda *_: b"")
    encoder = load_encoder(BASELINE_ENCODER, cache=Cache(tmp_path))
    assert not encoder.supports_batching
    assert_batch_invariance(encoder, texts)


def test_encoder_supports_model_with_fixed_batch_size(encoder, texts, tmp_path):
    model_path, tokenizer_path = resolve_model_files(BASELINE_ENCODER)
    model = onnx.load(model_path)
    for graph_input in model.graph.input:
        graph_input.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, tmp_path / "model.onnx")
    shutil.copy(tokenizer_path, tmp_path)
    vectors = load_encoder(tmp_path, cache=Cache(tmp_path / "cache")).encode(texts)
    assert np.vecdot(vectors, encoder.encode(texts))[FULL_SPAN].min() > 0.97
