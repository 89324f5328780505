"""Loading, validating and overwriting saved models."""

import json

import numpy as np
import pytest

from taxograft import ModelError, Placer, TaxograftError, evaluate, load
from taxograft.methods.persistence import save_model
from tests.support.paths import FORMAT_1_DIRECTORY

EXPECTED_CONFIDENCES = json.loads((FORMAT_1_DIRECTORY / "answers.json").read_text())


@pytest.fixture
def model_directory(placer, tmp_path):
    placer.save(tmp_path / "model")
    return tmp_path / "model"


def update_metadata(model_directory, **changes):
    metadata = json.loads((model_directory / "model.json").read_text())
    (model_directory / "model.json").write_text(json.dumps(metadata | changes))


@pytest.mark.parametrize("name", EXPECTED_CONFIDENCES)
def test_format_1_model_keeps_predictions(name):
    """These fixtures represent users' saved models. Never regenerate them: add a migration."""
    taxonomy = load(FORMAT_1_DIRECTORY / "taxonomy.csv")
    placer = Placer(
        taxonomy, model=FORMAT_1_DIRECTORY / name, encoder=FORMAT_1_DIRECTORY / "vectors.txt"
    )
    confidences = {c.id or "": c.confidence for c in placer.place("trout", 3)[0].candidates}
    assert confidences == pytest.approx(EXPECTED_CONFIDENCES[name], abs=2e-3)


def test_loading_rejects_different_taxonomy(model_directory, drinks_taxonomy):
    with pytest.raises(ModelError, match="trained on another taxonomy"):
        Placer(drinks_taxonomy.without(["D40"]), model=model_directory)


def test_loading_rejects_different_encoder(model_directory, drinks_taxonomy):
    with pytest.raises(ModelError, match="trained with another encoder"):
        Placer(drinks_taxonomy, model=model_directory, encoder=FORMAT_1_DIRECTORY / "vectors.txt")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "Upgrade Taxograft"),
        ({"encoders": ["some/model"]}, "not on this machine"),
        ({"weights": "../other"}, "no readable model.json"),
        ({"weights": "00"}, "missing or damaged"),
        ({"options": 3}, "no readable model.json"),
        ({"method": "nearest-sibling"}, "weights do not match"),
    ],
)
def test_loading_rejects_invalid_metadata(
    model_directory, drinks_taxonomy, changes, message, monkeypatch
):
    monkeypatch.delattr("taxograft.encoders.hub._download_encoder")
    update_metadata(model_directory, **changes)
    with pytest.raises(ModelError, match=message):
        Placer(drinks_taxonomy, model=model_directory)


@pytest.mark.parametrize(
    ("key", "corrupt_tensor"),
    [
        ("letters.concept", lambda array: array + 10**6),
        ("words.starts", lambda array: array[::-1]),
        ("up.targets", lambda array: -array),
        ("space.codes", lambda array: array[..., :100]),
        ("space.basis", lambda array: np.ones((3, 4, 4))),
        ("depth", lambda array: array[:3]),
    ],
)
def test_loading_rejects_invalid_indices_and_shapes(placer, tmp_path, key, corrupt_tensor):
    state = dict(placer.fitted_model.method.get_state())
    save_model(tmp_path, placer.fitted_model.metadata, state | {key: corrupt_tensor(state[key])})
    with pytest.raises(ModelError, match="weights do not match"):
        Placer(placer.taxonomy, model=tmp_path)


def test_evaluate_rejects_model_trained_on_all_concepts(model_directory, drinks_taxonomy):
    with pytest.raises(TaxograftError, match="has seen every concept"):
        evaluate(drinks_taxonomy, model=model_directory)


def test_save_overwrites_model_and_keeps_other_files(model_directory, drinks_taxonomy, encoder):
    (model_directory / "notes.txt").write_text("unrelated")
    Placer(drinks_taxonomy, method="nearest-sibling", encoder=encoder).save(model_directory)
    assert Placer(drinks_taxonomy, model=model_directory).method == "nearest-sibling"
    suffixes = sorted(path.suffix for path in model_directory.iterdir())
    assert suffixes == [".json", ".safetensors", ".txt"]
