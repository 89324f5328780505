"""Saved models keep their predictions when attributes, features, defaults or readers change."""

import json
import lzma
import pickle
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from taxograft import Concept, ModelError, Placer, Taxonomy, Term, load, read_terms
from taxograft.encoders import Encoder, EncoderInput, hub, load_encoder
from taxograft.encoders.settings import EncoderSettings
from taxograft.methods import persistence
from taxograft.methods.arrays import decode_json, encode_json
from taxograft.methods.neural.model import NeuralModel
from taxograft.methods.ranker import features, nesting, network, relation_classifier
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.schema import list_feature_names
from taxograft.methods.thorough import reranker
from taxograft.placement.dask_backend import load_job_bundle, write_job_bundle
from taxograft.placement.streaming import PlacementJob
from tests.support.paths import FORMAT_1_DIRECTORY

INPUT_DIRECTORY = FORMAT_1_DIRECTORY / "inputs"
WORD_VECTORS_PATH = FORMAT_1_DIRECTORY / "vectors.txt"
WORKSHOP = load(INPUT_DIRECTORY / "workshop.csv")
TERMS = list(read_terms(INPUT_DIRECTORY / "workshop-terms.csv"))
ANIMALS = load(FORMAT_1_DIRECTORY / "taxonomy.csv")
# Without an int8 model only float rounding differs between processors.
FLOAT_TOLERANCE, INT8_TOLERANCE = 0.002, 0.1
RESULT_FIELDS = ("candidates", "matches", "namesakes", "further_parents", "children")


class RecordedEncoder(Encoder):
    """Replays all-MiniLM-L6-v2's vectors for `TERMS`, so that they are equal on every CPU."""

    def __init__(self):
        self.key = read_json(FORMAT_1_DIRECTORY / "ranker-complete" / "model.json")["encoder_key"]
        self._vectors = np.load(INPUT_DIRECTORY / "workshop-term-vectors.npy").astype(np.float32)
        self._indices = {EncoderInput.from_item(term): index for index, term in enumerate(TERMS)}

    def encode(self, texts, progress=None):
        return self._vectors[:, [self._indices[text] for text in texts]]


def read_json(path):
    return json.loads(path.read_bytes())


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    """A copy of the format-1 directory, with the weights decompressed."""
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path_factory.mktemp("models") / "format-1")
    for path in directory.glob("*/*.xz"):
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
    return directory


def load_ranker(models_directory):
    return Placer(WORKSHOP, model=models_directory / "ranker-complete", encoder=RecordedEncoder())


def assert_predictions(placer, model_name, terms=None):
    """Assert every recorded status, id and confidence."""
    expected_by_label = read_json(FORMAT_1_DIRECTORY / model_name / "answers.json")
    for placement in placer.place(terms or list(expected_by_label), 3):
        expected = expected_by_label.pop(placement.label)
        assert placement.status == expected["status"]
        for field in RESULT_FIELDS:
            actual = {result.id: result.confidence for result in getattr(placement, field)}
            assert actual == pytest.approx(dict(expected[field]), abs=FLOAT_TOLERANCE)
    assert not expected_by_label


def assert_int8_predictions(placer, model_name):
    """Assert the recorded confidences. Close candidates may change order on another CPU."""
    expected_by_label = read_json(FORMAT_1_DIRECTORY / model_name / "answers.json")
    placements = placer.place([term for term in TERMS if term.label in expected_by_label], 20)
    for placement, expected in zip(placements, expected_by_label.values(), strict=True):
        actual = {candidate.id: candidate.confidence for candidate in placement.candidates}
        for id, confidence in expected["candidates"]:
            assert actual[id] == pytest.approx(confidence, abs=INT8_TOLERANCE)


def assert_network_outputs(placer):
    """Assert the recorded outputs of the parent, relation and nesting networks."""
    assert_predictions(placer, "ranker-complete", TERMS)
    recorded = read_json(FORMAT_1_DIRECTORY / "ranker-complete" / "probabilities.json")
    assessments = list(placer.fitted_model.method.assess_terms(TERMS, 3))
    nested_parents = placer.fitted_model.method.nest_terms(TERMS, assessments)
    for term, assessment in zip(TERMS, assessments, strict=True):
        expected, parent = recorded[term.id], nested_parents[term.id]
        for relation, probabilities in [
            ("parents", assessment.parent_probabilities),
            ("children", assessment.child_probabilities),
            ("same", assessment.duplicate_probabilities),
        ]:
            actual = {id: probabilities[id] for id in expected[relation]}
            assert actual == pytest.approx(expected[relation], abs=FLOAT_TOLERANCE)
        assert assessment.out_of_domain_probability == pytest.approx(
            expected["foreign"], abs=FLOAT_TOLERANCE
        )
        assert [*parent[:2]] == pytest.approx(expected["nesting"], abs=FLOAT_TOLERANCE)


def test_ranker_keeps_outputs_of_all_three_networks(models_directory):
    assert_network_outputs(load_ranker(models_directory))


def test_ranker_loads_after_default_encoder_and_pooling_change(models_directory, monkeypatch):
    for module in ("taxograft.encoders", "taxograft.encoders.hub"):
        monkeypatch.setattr(f"{module}.DEFAULT_ENCODER", hub.MULTILINGUAL_ENCODER)
    monkeypatch.setattr(hub, "EncoderSettings", partial(EncoderSettings, ("cls",), max_tokens=20))
    assert_int8_predictions(
        Placer(WORKSHOP, model=models_directory / "ranker-complete"), "ranker-complete"
    )


def test_format_1_encoder_keeps_key_and_vectors(baseline_encoder):
    recorded, texts = RecordedEncoder(), [EncoderInput.from_item(term) for term in TERMS]
    assert baseline_encoder.key == recorded.key
    assert np.vecdot(baseline_encoder.encode(texts), recorded.encode(texts)).min() > 0.97


def test_thorough_keeps_predictions(models_directory, small_language_model, monkeypatch, tmp_path):
    # Changing the values and order of the default weights must not affect a saved model.
    monkeypatch.setattr(reranker, "WEIGHTS", dict.fromkeys(reversed(reranker.WEIGHTS), (1.0, 1.0)))
    placer = Placer(WORKSHOP, model=models_directory / "thorough", encoder=RecordedEncoder())
    assert list(placer.fitted_model.method.ensemble.language_model_rankers) == ["text", "label"]
    assert_int8_predictions(placer, "thorough")
    placer.save(tmp_path)
    reloaded_placer = Placer(WORKSHOP, model=tmp_path, encoder=RecordedEncoder())
    assert reloaded_placer.place(TERMS[1]) == placer.place(TERMS[1])


def test_neural_models_keep_optional_layers_and_edges(models_directory):
    placer = Placer(
        ANIMALS, model=models_directory / "hypo2path-options", encoder=WORD_VECTORS_PATH
    )
    assert_predictions(placer, "hypo2path-options")
    placer = Placer(ANIMALS, model=models_directory / "transe-edges", encoder=WORD_VECTORS_PATH)
    assert_predictions(placer, "transe-edges", [Term("trout", relation="kind")])


@pytest.mark.parametrize(
    "name", [*read_json(FORMAT_1_DIRECTORY / "answers.json"), "hypo2path-options", "transe-edges"]
)
def test_saving_format_1_model_keeps_every_tensor(name, tmp_path):
    placer = Placer(ANIMALS, model=FORMAT_1_DIRECTORY / name, encoder=WORD_VECTORS_PATH)
    placer.save(tmp_path)
    old_tensors, new_tensors = (
        persistence.read_weights(path, persistence.read_metadata(path).weights_digest)
        for path in (FORMAT_1_DIRECTORY / name, tmp_path)
    )
    assert new_tensors.keys() - {"parents.features"} == old_tensors.keys()
    assert all(np.array_equal(old_tensors[key], new_tensors[key]) for key in old_tensors)
    reloaded_placer = Placer(ANIMALS, model=tmp_path, encoder=WORD_VECTORS_PATH)
    assert reloaded_placer.fitted_model.metadata == placer.fitted_model.metadata
    if isinstance(model := getattr(placer.fitted_model.method, "_model", None), NeuralModel):
        assert len(model.collect_stored_tensors()) == len(model.state_dict())


def test_renaming_neural_attribute_keeps_predictions(monkeypatch):
    from taxograft.methods.neural.crim import CrimModel

    # Register the layer `output` with PyTorch under the name `classifier`.
    def set_attribute(model, name, value):
        NeuralModel.__setattr__(model, "classifier" if name == "output" else name, value)

    monkeypatch.setattr(CrimModel, "__setattr__", set_attribute)
    monkeypatch.setattr(CrimModel, "output", property(lambda m: m.classifier), raising=False)
    placer = Placer(ANIMALS, model=FORMAT_1_DIRECTORY / "crim", encoder=WORD_VECTORS_PATH)
    assert "classifier.weight" in placer.fitted_model.method._model.state_dict()
    actual = {c.id: c.confidence for c in placer.place("trout", 3)[0].candidates}
    assert actual == pytest.approx(read_json(FORMAT_1_DIRECTORY / "answers.json")["crim"], abs=2e-3)


def swap_feature_groups(monkeypatch, module, first_name, second_name):
    first_function, second_function = getattr(module, first_name), getattr(module, second_name)
    monkeypatch.setattr(module, first_name, second_function)
    monkeypatch.setattr(module, second_name, first_function)


def reverse_and_extend_feature_group(monkeypatch, module, name):
    extract_columns = getattr(module, name)

    def extract_changed_columns(pairs, *arguments):
        added_column = f"added/{name}", np.arange(pairs.pair_count)
        return [added_column, *reversed([*extract_columns(pairs, *arguments)])]

    monkeypatch.setattr(module, name, extract_changed_columns)


def test_swapping_feature_groups_keeps_predictions(models_directory, monkeypatch):
    swap_feature_groups(monkeypatch, features, "_extract_similarities", "_extract_votes")
    swap_feature_groups(
        monkeypatch, features, "_extract_name_mentions", "_extract_definition_mentions"
    )
    assert_network_outputs(load_ranker(models_directory))


def test_adding_and_reordering_features_keeps_predictions(models_directory, monkeypatch):
    for module, name in [
        (features, "_extract_votes"),
        (relation_classifier, "_extract_ranking_context"),
        (nesting, "_extract_agreement"),
    ]:
        reverse_and_extend_feature_group(monkeypatch, module, name)
    names = list_feature_names()
    assert "added/_extract_votes" in names["parents"]
    assert "added/_extract_ranking_context" in names["relations"]
    assert "added/_extract_agreement" in names["nesting"]
    assert_network_outputs(load_ranker(models_directory))


def test_training_selects_features_by_name(monkeypatch, tmp_path):
    expected = Placer(ANIMALS, encoder=WORD_VECTORS_PATH, cache=tmp_path / "1").place("trout")
    reverse_and_extend_feature_group(monkeypatch, features, "_extract_structure")
    assert (
        Placer(ANIMALS, encoder=WORD_VECTORS_PATH, cache=tmp_path / "2").place("trout") == expected
    )


def test_int8_tolerance_detects_groups_swapped_by_position(models_directory, monkeypatch):
    swap_feature_groups(
        monkeypatch, features, "_extract_name_mentions", "_extract_definition_mentions"
    )
    monkeypatch.setattr(
        Features, "select_columns", lambda self, names: self.values[..., : len(names)]
    )
    with pytest.raises(AssertionError):
        assert_int8_predictions(load_ranker(models_directory), "ranker-complete")


def test_every_format_1_feature_is_computed_under_unique_name(models_directory):
    state = load_ranker(models_directory).fitted_model.method.get_state()
    for key, names in list_feature_names().items():
        assert len(set(names)) == len(names)
        if key in ("parents", "relations", "nesting"):
            assert set(decode_json(state[f"{key}.features"])) <= set(names)


def test_loading_does_not_depend_on_default_layer_sizes(models_directory, monkeypatch):
    monkeypatch.setattr(network, "HIDDEN_LAYER_SIZES", (64, 48, 16))
    assert_network_outputs(load_ranker(models_directory))


def test_current_format_stores_feature_names_and_encoder_settings(models_directory, tmp_path):
    load_ranker(models_directory).save(tmp_path)
    old_metadata, new_metadata = (
        read_json(path / "model.json") for path in (models_directory / "ranker-complete", tmp_path)
    )
    settings = {"pooling": ["mean"], "prompt": "", "include_prompt": True, "lowercase": False}
    assert new_metadata == old_metadata | {
        "format": 3,
        "encoder_settings": [settings | {"max_tokens": 48, "opening_tokens": 6}],
        "reader_version": 1,
        "weights": new_metadata["weights"],
    }
    tensors = persistence.read_weights(tmp_path, new_metadata["weights"])
    assert decode_json(tensors["nesting.features"])[0] == "similarity/meaning/candidate"
    assert_network_outputs(Placer(WORKSHOP, model=tmp_path, encoder=RecordedEncoder()))


def test_format_2_ranker_keeps_outputs(models_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(persistence, "FORMAT_VERSION", 2)
    load_ranker(models_directory).save(tmp_path)
    assert_network_outputs(Placer(WORKSHOP, model=tmp_path, encoder=RecordedEncoder()))


def replace_first_name(tensor, name):
    return encode_json([name, *decode_json(tensor)[1:]])


@pytest.mark.parametrize(
    ("key", "corrupt_tensor", "message"),
    [
        ("relations.features", partial(replace_first_name, name="later"), "feature 'later'"),
        ("parents.features", partial(replace_first_name, name="taxonomy/size"), "duplicate"),
        ("nesting.features", lambda tensor: encode_json(["taxonomy/size"]), "'nesting' has tensor"),
        ("parents.4", lambda tensor: tensor[:5], "'parents' has tensor shapes"),
        ("relations.7", None, "'relations' has tensor shapes"),
        ("habits.average", None, "tensor 'habits.average' is missing"),
    ],
)
def test_loading_rejects_inconsistent_tensors(
    models_directory, tmp_path, key, corrupt_tensor, message
):
    """A `corrupt_tensor` of None removes the tensor."""
    fitted_model = load_ranker(models_directory).fitted_model
    state = dict(fitted_model.method.get_state())
    tensor = state.pop(key)
    persistence.save_model(
        tmp_path,
        fitted_model.metadata,
        state | ({key: corrupt_tensor(tensor)} if corrupt_tensor else {}),
    )
    with pytest.raises(ModelError, match=message):
        Placer(WORKSHOP, model=tmp_path, encoder=RecordedEncoder())


@pytest.mark.parametrize("module_type", ["Normalize", "Dense"])
def test_format_1_keeps_mean_pooling_despite_declared_settings(
    models_directory, module_type, encoder_directory
):
    directory = encoder_directory(
        pooling={"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        prompts={"prompts": {"query": "query: "}, "default_prompt_name": "query"},
        last_module=f"sentence_transformers.models.{module_type}",
    )
    # `load_encoder` rejects a Dense module, so that encoder can only be passed as a path.
    for source in [directory] if module_type == "Dense" else [directory, load_encoder(directory)]:
        placer = Placer(WORKSHOP, model=models_directory / "nearest-concept-cls", encoder=source)
        assert placer.encoder.key == RecordedEncoder().key
        assert_int8_predictions(placer, "nearest-concept-cls")


def load_wiktextract_model(models_directory, taxonomy):
    return Placer(
        taxonomy, model=models_directory / "ranker-wiktextract", encoder=WORD_VECTORS_PATH
    )


def test_format_1_loads_when_wiktextract_reader_adds_synonyms(models_directory, tmp_path):
    taxonomy = load(INPUT_DIRECTORY / "wiktextract.jsonl")
    assert taxonomy["robin/noun"].synonyms == ("redbreast",)
    placer = load_wiktextract_model(models_directory, pickle.loads(pickle.dumps(taxonomy)))
    assert_predictions(placer, "ranker-wiktextract")
    placer.save(tmp_path)
    assert_predictions(
        Placer(taxonomy, model=tmp_path, encoder=WORD_VECTORS_PATH), "ranker-wiktextract"
    )


def test_job_bundle_preserves_earlier_reading(models_directory, tmp_path):
    job = PlacementJob(
        load_wiktextract_model(models_directory, load(INPUT_DIRECTORY / "wiktextract.jsonl")),
        3,
        ".jsonl",
    )
    for name, path in write_job_bundle(job, tmp_path / "client").items():
        (tmp_path / "worker" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "worker" / name)
    assert_predictions(load_job_bundle(tmp_path / "worker").placer, "ranker-wiktextract")


@pytest.mark.parametrize(
    ("old_text", "new_text"), [("small bird", "red bird"), ('"cod"', '"pike"')]
)
def test_format_1_rejects_modified_wiktextract_file(
    models_directory, write_file, old_text, new_text
):
    path = write_file(
        "dump.jsonl",
        (INPUT_DIRECTORY / "wiktextract.jsonl").read_text().replace(old_text, new_text),
    )
    with pytest.raises(ModelError, match="trained on another taxonomy"):
        load_wiktextract_model(models_directory, load(path))


def test_format_1_rejects_added_synonym_without_earlier_reading():
    concepts = [replace(c, synonyms=("redbreast",) * (c.id == "4")) for c in ANIMALS.values()]
    with pytest.raises(ModelError, match="trained on another taxonomy"):
        Placer(Taxonomy(concepts), model=FORMAT_1_DIRECTORY / "ranker", encoder=WORD_VECTORS_PATH)


def test_new_model_rejects_synonyms_added_to_wiktextract_file(write_file, tmp_path):
    text = (INPUT_DIRECTORY / "wiktextract.jsonl").read_text()
    taxonomy = load(write_file("dump.jsonl", text.replace('"synonyms"', '"antonyms"')))
    Placer(taxonomy, method="nearest-concept", encoder=WORD_VECTORS_PATH).save(tmp_path / "model")
    with pytest.raises(ModelError, match="trained on another taxonomy"):
        Placer(load(write_file("dump.jsonl", text)), model=tmp_path / "model")


@pytest.mark.parametrize("name", ["ranker", "crim"])
def test_format_1_loads_when_reader_adds_imports_and_translations(name):
    concepts = [
        replace(c, parents=c.parents or ("imported",), synonyms=(f"le {c.label}",))
        for c in ANIMALS.values()
    ]
    taxonomy = Taxonomy(
        [Concept("imported", "organism"), *concepts],
        earlier_readings={2: lambda: ANIMALS, 3: lambda: Taxonomy(concepts)},
    )
    placer = Placer(taxonomy, model=FORMAT_1_DIRECTORY / name, encoder=WORD_VECTORS_PATH)
    expected = Placer(ANIMALS, model=FORMAT_1_DIRECTORY / name, encoder=WORD_VECTORS_PATH).place(
        "trout"
    )
    assert placer.place("trout") == expected
    with pytest.raises(ModelError, match="trained on another taxonomy"):
        Placer(taxonomy.without(["7"]), model=FORMAT_1_DIRECTORY / name, encoder=WORD_VECTORS_PATH)


def test_branch_keeps_earlier_reading():
    taxonomy = load(INPUT_DIRECTORY / "wiktextract.jsonl", branch="bird").without(["eagle/noun"])
    assert list(taxonomy.strip_definitions().get_reading(1).values()) == [
        Concept("bird/noun", "bird"),
        Concept("robin/noun", "robin", ("bird/noun",)),
    ]


@pytest.mark.parametrize(
    ("name", "fingerprint"), read_json(FORMAT_1_DIRECTORY / "readers" / "fingerprints.json").items()
)
def test_every_reader_reproduces_format_1_fingerprint(name, fingerprint):
    """A reader that extracts more from these files than version 1 must pass `earlier_readings`."""
    assert load(FORMAT_1_DIRECTORY / "readers" / name).get_reading(1).fingerprint == fingerprint


def test_merged_entries_exclude_inexact_synonyms_from_fingerprint():
    entries = [
        Concept("1", "saw", synonyms=("blade", "cutter"), inexact_synonyms=("blade", "cutter")),
        Concept("1", "saw", synonyms=("cutter", "hacksaw"), inexact_synonyms=("hacksaw",)),
    ]
    assert Taxonomy(entries)["1"].inexact_synonyms == ("blade", "hacksaw")
    unscoped_taxonomy = Taxonomy(replace(entry, inexact_synonyms=()) for entry in entries)
    assert Taxonomy(entries).fingerprint == unscoped_taxonomy.fingerprint
