"""--device cuda, on a real GPU."""

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from taxograft import Placer, Query, Term
from taxograft.encoders import EncoderInput, load_encoder
from taxograft.encoders.base import QUANTIZATION_SCALE
from taxograft.encoders.hub import BASELINE_ENCODER
from taxograft.methods import METHODS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

NEURAL_METHODS = [name for name, class_path in METHODS.items() if class_path.startswith("neural.")]
TERMS = [Term("flat white", "Espresso with steamed milk."), Term("pear juice"), Term("oolong")]


@pytest.fixture(scope="module")
def gpu_arguments():
    return {"device": "cuda", "encoder": load_encoder(BASELINE_ENCODER, device="cuda")}


def rank_parent_ids(placer):
    return [[suggestion.id for suggestion in ranking] for ranking in placer.rank_parents(TERMS, 3)]


def test_gpu_vectors_match_cpu_within_one_quantization_step(drinks_taxonomy, gpu_arguments):
    texts = [EncoderInput.from_item(concept) for concept in drinks_taxonomy.values()]
    cpu_vectors = load_encoder(BASELINE_ENCODER, training_device="cuda").encode(texts)
    gpu_vectors = gpu_arguments["encoder"].encode(texts)
    assert np.abs(cpu_vectors - gpu_vectors).max() <= 1 / QUANTIZATION_SCALE
    assert np.mean(cpu_vectors != gpu_vectors) < 0.001


@pytest.mark.parametrize("method", ["ranker", "nearest-sibling", *NEURAL_METHODS])
def test_model_trains_on_gpu_and_loads_on_cpu(method, drinks_taxonomy, gpu_arguments, tmp_path):
    options = {"epochs": 3} if method in NEURAL_METHODS else {}
    validation_queries = [Query(TERMS[0], tuple(drinks_taxonomy.named("milk coffee")))]
    device_types = set()

    def record_device_types(optimizer, *_):
        device_types.update(
            w.device.type for group in optimizer.param_groups for w in group["params"]
        )

    with register_optimizer_step_pre_hook(record_device_types):
        placer = Placer(
            drinks_taxonomy,
            method=method,
            options=options,
            valid=validation_queries,
            **gpu_arguments,
        )
    placer.save(tmp_path)
    parent_ids = rank_parent_ids(placer)
    assert device_types == ({"cuda"} if method in NEURAL_METHODS else set())
    assert all(parent_ids)
    assert rank_parent_ids(Placer(drinks_taxonomy, model=tmp_path)) == parent_ids


def test_default_method_places_term_on_gpu(drinks_taxonomy):
    placer = Placer(drinks_taxonomy, device="cuda:0")
    assert placer.place(TERMS)[0].candidates[0].label == "milk coffee"
