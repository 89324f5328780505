"""Tests of --device that need no GPU."""

import json
import sys

import pytest
import torch

from taxograft import Placer, TaxograftError
from taxograft.encoders import hub, load_encoder


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:x", ""])
def test_placer_rejects_unknown_device(drinks_taxonomy, device):
    with pytest.raises(TaxograftError, match="The device is cpu, cuda or"):
        Placer(drinks_taxonomy, device=device)


def test_placer_rejects_missing_gpu(drinks_taxonomy):
    with pytest.raises(TaxograftError, match=r"cannot be used: PyTorch .*leave out --device"):
        Placer(drinks_taxonomy, device=f"cuda:{torch.cuda.device_count()}")


def test_cuda_device_requires_pytorch(drinks_taxonomy, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(TaxograftError, match=r"device cuda needs the extra \[torch\]"):
        Placer(drinks_taxonomy, device="cuda")


def test_gpu_prefers_pytorch_weights_and_cpu_prefers_onnx(tmp_path, write_file):
    for file_name in ("tokenizer.json", "model.onnx", "model.safetensors"):
        write_file(file_name, "")
    assert hub.resolve_model_files(str(tmp_path))[0].name == "model.onnx"
    assert hub.resolve_model_files(str(tmp_path), device="cuda")[0].name == "model.safetensors"


def test_gpu_trained_model_loads_on_cpu_with_same_weights(
    drinks_taxonomy, baseline_encoder, tmp_path
):
    float_encoder = load_encoder(hub.BASELINE_ENCODER, training_device="cuda")
    assert float_encoder.key != baseline_encoder.key
    assert float_encoder.sources == baseline_encoder.sources
    placer = Placer(drinks_taxonomy, encoder=float_encoder, method="nearest-sibling")
    placer.save(tmp_path)
    metadata = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(metadata | {"device": "cuda"}))
    assert Placer(drinks_taxonomy, model=tmp_path).place("mocha") == placer.place("mocha")
