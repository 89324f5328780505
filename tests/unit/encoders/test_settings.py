"""Declared pooling and prompts, and the hub revisions that models are pinned to."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from taxograft import ModelError, Placer
from taxograft.encoders import FULL_SPAN, NAME_SPAN, OPENING_SPAN, EncoderInput, hub, load_encoder
from taxograft.encoders.settings import EncoderSettings, read_declared_settings
from taxograft.utils.cache import Cache

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    EncoderInput(("green tea", "sencha"), "steamed leaf tea from Japan"),
    EncoderInput(("rum",)),
]
PROMPT = "Represent this term: "
PROMPT_CONFIG = {"prompts": {"term": PROMPT}, "default_prompt_name": "term"}
CLS_POOLING = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}


@pytest.fixture(scope="module")
def compute_states():
    """A function that computes reference token states with transformers alone."""
    weights_path, tokenizer_path = hub.resolve_model_files(MINILM, device="cuda")
    model = transformers.AutoModel.from_pretrained(weights_path.parent)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_path))

    @torch.no_grad()
    def compute_states(text):
        return model(**tokenizer(text, return_tensors="pt"))[0][0].numpy()

    return compute_states


def compute_cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.mark.parametrize(
    ("pooling", "prompts", "pool_states"),
    [
        (CLS_POOLING, {}, lambda states: states[0]),
        ({"pooling_mode": "max"}, {}, lambda states: states.max(axis=0)),
        ({"pooling_mode_lasttoken": True}, PROMPT_CONFIG, lambda states: states[-1]),
        ({}, PROMPT_CONFIG, lambda states: states.mean(axis=0)),
        # [CLS] and the prompt's four tokens are excluded.
        ({"include_prompt": False}, PROMPT_CONFIG, lambda states: states[5:].mean(axis=0)),
        (
            {"pooling_mode": "weightedmean", "include_prompt": False},
            PROMPT_CONFIG,
            lambda states: np.arange(6, len(states) + 1) @ states[5:],
        ),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},
            {},
            lambda states: np.append(states[0], states.sum(axis=0) / np.sqrt(len(states))),
        ),
    ],
)
def test_pytorch_encoder_applies_declared_settings(
    encoder_directory, compute_states, pooling, prompts, pool_states
):
    vectors = load_encoder(encoder_directory(pooling, prompts, device="cuda")).encode(TEXTS)
    for text, vector in zip(TEXTS, vectors[FULL_SPAN], strict=True):
        expected = pool_states(compute_states(PROMPT * bool(prompts) + text.joined_text))
        assert compute_cosine(vector, expected) > 0.9999


def test_name_and_opening_spans_exclude_prompt(encoder_directory, compute_states):
    vectors = load_encoder(encoder_directory({}, PROMPT_CONFIG, device="cuda")).encode(TEXTS)
    # The names are "green tea , sen ##cha", and a colon follows.
    states = compute_states(PROMPT + TEXTS[0].joined_text)
    assert compute_cosine(vectors[NAME_SPAN, 0], states[5:10].mean(axis=0)) > 0.9999
    assert compute_cosine(vectors[OPENING_SPAN, 0], states[11:-1].mean(axis=0)) > 0.9999


def test_cls_pooling_encodes_each_span_separately(encoder_directory, compute_states):
    text = EncoderInput(("green tea", "sencha"), "steamed leaf tea from southern Japan mostly")
    vectors = load_encoder(encoder_directory(CLS_POOLING, device="cuda")).encode([text])[:, 0]
    text_by_span = {
        NAME_SPAN: "green tea, sencha",
        OPENING_SPAN: "steamed leaf tea from southern Japan",
    }
    for span, span_text in text_by_span.items():
        assert compute_cosine(vectors[span], compute_states(span_text)[0]) > 0.9999


def test_long_prompt_does_not_truncate_text(encoder_directory):
    prompts = {"prompts": {"document": "word " * 60}}
    vectors = load_encoder(encoder_directory({}, prompts, device="cuda")).encode(TEXTS)
    assert vectors[NAME_SPAN, 0] @ vectors[NAME_SPAN, 1] < 0.9


def test_onnx_encoder_applies_declared_settings_in_any_batch(
    encoder_directory, compute_states, drinks_taxonomy
):
    encoder = load_encoder(encoder_directory(CLS_POOLING, PROMPT_CONFIG))
    states, vector = compute_states(PROMPT + "rum"), encoder.encode(TEXTS)[FULL_SPAN, 1]
    assert compute_cosine(vector, states[0]) > 0.98 > compute_cosine(vector, states.mean(axis=0))
    texts = [EncoderInput.from_item(concept) for concept in drinks_taxonomy.values()]
    unbatched_vectors = np.hstack([encoder.encode([text]) for text in texts])
    assert np.array_equal(encoder.encode(texts), unbatched_vectors)


def test_encoder_keys_differ_only_when_settings_differ(encoder_directory):
    declarations = [
        ({}, {}),
        (CLS_POOLING, {}),
        ({}, PROMPT_CONFIG),
        ({"include_prompt": False}, PROMPT_CONFIG),
    ]
    keys = [
        load_encoder(encoder_directory(pooling, prompts, device="cuda")).key
        for pooling, prompts in declarations
    ]
    assert len(set(keys)) == len(keys)
    assert keys[0] == load_encoder(hub.BASELINE_ENCODER, training_device="cuda").key


def test_declared_lowercasing_applies_to_cased_tokenizer(encoder_directory):
    directory = encoder_directory(device="cuda")
    texts = [EncoderInput(("RUM",)), EncoderInput(("rum",))]
    tokenizer_config = json.loads((directory / "tokenizer.json").read_bytes())
    tokenizer_config["normalizer"]["lowercase"] = False
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer_config))
    assert np.vecdot(*load_encoder(directory).encode(texts)[FULL_SPAN]) < 0.9
    (directory / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert np.vecdot(*load_encoder(directory).encode(texts)[FULL_SPAN]) > 0.99


def test_saved_model_keeps_encoder_settings_from_training(
    encoder_directory, drinks_taxonomy, tmp_path
):
    directory = encoder_directory(CLS_POOLING, PROMPT_CONFIG)
    placer = Placer(drinks_taxonomy, encoder=directory, method="nearest-sibling")
    placer.save(tmp_path / "model")
    (directory / "1_Pooling" / "config.json").write_text('{"pooling_mode": "max"}')
    assert Placer(drinks_taxonomy, model=tmp_path / "model").place("mocha") == placer.place("mocha")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"prompts": {"query": "q: ", "document": "d: "}, "default_prompt_name": "query"}, "q: "),
        ({"prompts": {"query": "q: ", "passage": "p: "}, "default_prompt_name": None}, "p: "),
        ({"prompts": {"query": "q: ", "document": ""}}, ""),
        ({"prompts": {"query": "q: "}}, ""),
    ],
)
def test_read_declared_settings_selects_prompt(write_file, config, expected):
    path = write_file("config_sentence_transformers.json", json.dumps(config))
    assert read_declared_settings(path.parent) == EncoderSettings(prompt=expected)


POOLING_MODULE = "sentence_transformers.sentence_transformer.modules.pooling.Pooling"


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "Dense is not supp"),
        ("modules.json", [{"type": "custom_st.Transformer"}], "custom_st.Transformer is not"),
        ("modules.json", [{"type": POOLING_MODULE, "path": "2_Pooling"}], "is not in the"),
        ("modules.json", [{"type": POOLING_MODULE, "path": "1_Pooling/../1_Pooling"}], "not in"),
        ("modules.json", 7, "not iterable"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "'x' is not a key"),
        ("config_sentence_transformers.json", {"prompts": {"document": 1}}, "is not text"),
    ],
)
def test_load_encoder_rejects_unsupported_settings(encoder_directory, file_name, content, message):
    directory = encoder_directory()
    (directory / file_name).write_text(json.dumps(content))
    with pytest.raises(ModelError, match=f"{file_name}: cannot apply.*{message}"):
        load_encoder(directory)


@pytest.fixture
def hub_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def disconnect_hub(monkeypatch):
    def raise_connection_error(*args, **kwargs):
        raise ConnectionError("offline")

    for function_name in ("list_repo_files", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, function_name, raise_connection_error)


def test_every_default_model_is_pinned():
    for name in (hub.BASELINE_ENCODER, hub.MULTILINGUAL_ENCODER, MINILM, *hub.LANGUAGE_MODELS):
        assert len(bytes.fromhex(hub.REVISIONS[name])) == 20
    # Thorough models store an index into this tuple.
    assert [name.split("-")[1] for name in hub.LANGUAGE_MODELS[:2]] == ["1.7B", "360M"]


def test_pinned_revision_takes_precedence_over_main(hub_cache_directory, monkeypatch):
    # Loading a saved model may download a pinned encoder, even one that is no longer the default.
    name = hub.BASELINE_ENCODER
    weights_path, tokenizer_path = hub.resolve_model_files(name, download=False)
    assert tokenizer_path.parent.name == hub.REVISIONS[name]
    shutil.copytree(tokenizer_path.parent, tokenizer_path.parents[1] / ("0" * 40))
    (tokenizer_path.parents[2] / "refs").mkdir(exist_ok=True)
    (tokenizer_path.parents[2] / "refs" / "main").write_text("0" * 40)
    disconnect_hub(monkeypatch)
    assert hub.resolve_model_files(name) == (weights_path, tokenizer_path)
    assert (
        hub.load_declared_settings(name, tokenizer_path.parent, True, Cache()) == EncoderSettings()
    )


@pytest.mark.parametrize("name", [hub.BASELINE_ENCODER, hub.MULTILINGUAL_ENCODER, MINILM])
def test_hub_configuration_is_downloaded_once(name, hub_cache_directory, tmp_path, monkeypatch):
    """Also check that each pinned encoder declares the default `EncoderSettings`."""
    snapshot = (
        hub_cache_directory
        / f"models--{name.replace('/', '--')}"
        / "snapshots"
        / hub.REVISIONS[name]
    )
    monkeypatch.delitem(hub.REVISIONS, name)
    arguments = name, snapshot, True, Cache(tmp_path / "cache")
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="Connect once"):
        disconnect_hub(patch)
        hub.load_declared_settings(*arguments)
    assert hub.load_declared_settings(*arguments) == EncoderSettings()
    has_pooling_config = (snapshot / "1_Pooling" / "config.json").is_file()
    assert has_pooling_config == name.startswith("sentence-transformers/")
    disconnect_hub(monkeypatch)
    assert hub.load_declared_settings(*arguments) == EncoderSettings()
