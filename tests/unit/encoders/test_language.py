"""Language detection, the choice of default encoder, and the rewording of definitions."""

import numpy as np
import pytest

from taxograft import Concept, ModelError, Placer, Taxonomy, Term
from taxograft.encoders import EncoderInput, hub, load_encoder
from taxograft.encoders.genus import move_genus_first
from taxograft.encoders.language import detect_language
from taxograft.utils.cache import Cache

CHILDREN_BY_PARENT = {
    "Getränke": ["Kaffeegetränke", "Biere", "Säfte"],
    "Kaffeegetränke": ["Milchkaffee", "schwarzer Kaffee"],
    "Biere": ["Weißbier", "dunkles Bier"],
    "Säfte": ["Apfelsaft", "Orangensaft"],
}
GERMAN_TAXONOMY = Taxonomy(
    [Concept("Getränke", "Getränke")]
    + [
        Concept(child, child, (parent,))
        for parent in CHILDREN_BY_PARENT
        for child in CHILDREN_BY_PARENT[parent]
    ]
)


@pytest.mark.large_model
def test_german_taxonomy_selects_multilingual_encoder():
    placer = Placer(GERMAN_TAXONOMY)
    assert placer.encoder.sources == [hub.MULTILINGUAL_ENCODER]
    terms = [Term("Starkbier", "Bier mit viel Alkohol"), "espresso coffee"]
    placements = placer.place(terms, nest=False)
    assert [p.candidates[0].id for p in placements] == ["Biere", "Kaffeegetränke"]


def test_english_names_or_language_tag_select_default_encoder(drinks_taxonomy):
    for placer in (
        Placer(drinks_taxonomy, names_only=True),
        Placer(GERMAN_TAXONOMY, language="en-GB"),
    ):
        assert placer.encoder.sources == [hub.DEFAULT_ENCODER]


def test_species_names_are_detected_as_english():
    genera = ["Quercus", "Ranunculus", "Salvia", "Acer", "Pinus", "Campanula"]
    epithets = ["officinalis", "vulgaris", "sylvestris", "palustris", "arvensis", "rotundifolia"]
    species = Taxonomy(Concept(f"{g} {e}", f"{g} {e}") for g in genera for e in epithets)
    assert detect_language(species, Cache()) == "en"


@pytest.mark.large_model
def test_multilingual_encoder_without_pytorch_raises_instead_of_falling_back(monkeypatch):
    if hub.resolve_model_files(hub.MULTILINGUAL_ENCODER)[0].suffix == ".onnx":
        pytest.skip("this copy of the multilingual encoder runs without PyTorch")
    monkeypatch.setattr(hub, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"language is de.*\[torch\].*--encoder"):
        Placer(GERMAN_TAXONOMY)


def test_pytorch_encoder_matches_onnx_export(baseline_encoder):
    texts = [
        EncoderInput(("rum",), "A spirit distilled from sugar cane."),
        EncoderInput(("green tea", "sencha")),
    ]
    vectors = load_encoder("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
    assert np.sum(vectors * baseline_encoder.encode(texts), axis=2).min() > 0.95


@pytest.mark.parametrize(
    ("label", "definition", "expected"),
    [
        ("tort", "In law, a tort is a civil wrong", "a civil wrong; In law"),
        ("berry", "Berries are small fruits", "small fruits"),
        ("tarragon", "Tarragon (estragon) is a herb", "a herb; (estragon)"),
        ("run", "run is to move fast", "to move fast"),
        ("tea", "A tea that is fermented", None),
        ("cell", "The part of a cell which is outermost", None),
        ("cola", "A cola (which is sweet) drink", None),
        ("lager", "lager, or any beer that is stored cold", None),
        ("stew", "A dish that is cooked slowly", None),
    ],
)
def test_move_genus_first_rewords_definition(label, definition, expected):
    """An `expected` of None means that the definition is unchanged."""
    assert move_genus_first(label, definition) == (expected or definition)
