"""The encoder in the package, and which methods use it."""

import hashlib

import pytest

from taxograft import Placer, Query, Term, evaluate
from taxograft.encoders import EncoderInput, hub, load_encoder

NAME = "taxograft-english-v1"


def test_bundled_files_never_change():
    """Saved models store a hash of these files."""
    digests = [hashlib.sha256(p.read_bytes()).hexdigest() for p in hub.resolve_model_files(NAME)]
    assert [digest[:16] for digest in digests] == ["8c759c59f0a037c1", "e942e75e79a0d07b"]


def test_bundled_encoder_ignores_hub_and_working_directory(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.delattr(hub, "_download_file")
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).write_text("tea 1 0\n")
    loaded_encoder = load_encoder(NAME)
    assert (loaded_encoder.sources, loaded_encoder.key) == ([NAME], encoder.key)


def test_bundled_encoder_matches_synonyms_without_shared_words(encoder):
    pairs = [("sofa", "couch"), ("physician", "doctor"), ("car", "automobile"), ("film", "movie")]
    labels, synonyms = (
        encoder.encode([EncoderInput((name,)) for name in names])[0]
        for names in zip(*pairs, strict=True)
    )
    assert (synonyms @ labels.T).argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("method", "expected"), [("ranker", NAME), ("nearest-sibling", "Xenova/all-MiniLM-L6-v2")]
)
def test_only_default_method_selects_bundled_encoder(drinks_taxonomy, tmp_path, method, expected):
    Placer(drinks_taxonomy, method=method).save(tmp_path)
    assert Placer(drinks_taxonomy, model=tmp_path).encoder.sources == [expected]


def test_evaluation_baselines_match_standalone_methods(drinks_taxonomy):
    concepts = [c for c in drinks_taxonomy.values() if not drinks_taxonomy.children(c.id)][::2]
    queries = [Query(Term(concept.label), concept.parents) for concept in concepts]
    for method, scores in evaluate(drinks_taxonomy, test=queries).baselines.items():
        assert scores == evaluate(drinks_taxonomy, test=queries, method=method).scores
