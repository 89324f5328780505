"""Tests specific to --effort thorough. tests/contract/test_methods.py has the common ones."""

import os
import subprocess
import sys
from string import ascii_lowercase

import numpy as np
import pytest
import torch
import transformers

from taxograft import Concept, Placer, TaxograftError, Taxonomy, Term
from taxograft.encoders import NAME_SPAN, OPENING_SPAN, EncoderInput, encode_cached, hub
from taxograft.methods import Suggestion, TrainingConfig
from taxograft.methods.persistence import save_model
from taxograft.methods.ranker import vector_index
from taxograft.methods.thorough import budget, ensemble, language_model, prompts
from taxograft.methods.thorough.encoder import HiddenStateEncoder, WhitenedStateEncoder
from taxograft.methods.thorough.language_model import (
    LARGE_MODEL,
    SMALL_MODEL,
    PromptedLanguageModel,
)
from taxograft.methods.thorough.reranker import (
    SINGLE_RANKER_WEIGHTS,
    WEIGHTS,
    LanguageModelReranker,
)
from taxograft.utils.cache import Cache

pytestmark = pytest.mark.usefixtures("small_language_model")

# Read at import time, before `small_language_model` replaces the names.
DEFAULT_LANGUAGE_MODELS = hub.LANGUAGE_MODELS
PREFIX = "oak -> tree\ncod -> fish\n"


@pytest.mark.large_model
@pytest.mark.parametrize("model_index", [LARGE_MODEL, SMALL_MODEL])
def test_default_language_models_rank_parents_without_lexical_overlap(
    drinks_taxonomy, model_index, monkeypatch
):
    monkeypatch.setattr(hub, "LANGUAGE_MODELS", DEFAULT_LANGUAGE_MODELS)
    distinct_tokenizers = {
        (hub.resolve_model_directory(name) / "tokenizer.json").read_bytes()
        for name in DEFAULT_LANGUAGE_MODELS
    }
    assert len(distinct_tokenizers) == 1
    try:
        model = PromptedLanguageModel(model_index, prompts.build_prefix(drinks_taxonomy, "text"))
        reranker = LanguageModelReranker(drinks_taxonomy, model)
        tied_ids = [drinks_taxonomy.named(name)[0] for name in ("beer", "juice", "spirit")]
        ranking = [*(Suggestion(id, 0.3) for id in tied_ids), Suggestion(None, 0.05)]
        top_candidate = reranker.rerank_candidates(Term("vodka"), ranking, SINGLE_RANKER_WEIGHTS)[0]
        assert top_candidate.id == tied_ids[2]
        assert top_candidate.confidence > 0.3
        features = reranker.extract_features(Term("vodka"), ranking)
        first_word_scores = features[:, list(WEIGHTS).index("first word")]
        # The features are centred, and the top level gets their mean.
        assert first_word_scores[2] > first_word_scores[3] == 0
        assert drinks_taxonomy.named("coffee")[0] in reranker.propose_candidates(Term("macchiato"))
    finally:
        language_model._load_decoder.cache_clear()  # The decoder uses gigabytes of memory.


def test_int8_decoder_approximates_transformers_model():
    directory = hub.resolve_model_directory(hub.LANGUAGE_MODELS[SMALL_MODEL])
    float_model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    int8_model = PromptedLanguageModel(SMALL_MODEL, PREFIX)
    for line in ("rose ->", "salmon (a large fish of northern waters) ->", "hammer, mallet ->"):
        token_ids = torch.tensor([language_model.get_token_ids(PREFIX + line)])
        with torch.no_grad():
            log_probabilities = float_model(token_ids).logits[0, -1].log_softmax(0).numpy()
        log_ratios = log_probabilities - int8_model.predict_next_token(line)
        kl_divergence = np.exp(log_probabilities) @ log_ratios
        assert kl_divergence < 0.15


def test_hidden_states_are_batch_invariant():
    lines = ["a large salmon ->", *(f"{letter} ->" for letter in "abcdefghijklmnopqrst")]
    batched_states = PromptedLanguageModel(SMALL_MODEL, PREFIX).compute_hidden_states(lines)
    for line, state in [*zip(lines, batched_states, strict=True)][::5]:
        expected = PromptedLanguageModel(SMALL_MODEL, PREFIX).compute_hidden_states([line])[0]
        assert np.array_equal(state, expected)


def test_hidden_state_cache_evicts_oldest_entries(monkeypatch):
    monkeypatch.setattr(language_model, "MAX_CACHED_STATES", 4)
    model = PromptedLanguageModel(SMALL_MODEL, "oak -> tree\n")
    cache_miss_counts = []
    model.compute_hidden_states([f"{letter} ->" for letter in "abcdef"])
    model.compute_hidden_states(
        ["a ->", "f ->"], lambda step, completed, total: cache_miss_counts.append(total)
    )
    assert cache_miss_counts == [1]


@pytest.mark.parametrize(
    "text",
    ["𠜎" * 300, "a\nb -> c\n", "<|im_end|>", "_", "x " * 5000],
    ids=["multibyte", "newlines", "special token", "underscore", "many words"],
)
def test_format_query_returns_one_short_line_without_special_tokens(text):
    for line in map(prompts.format_query, [EncoderInput((text,)), EncoderInput((text,) * 9, text)]):
        token_ids = language_model.get_token_ids(line)
        assert "\n" not in line
        assert len(token_ids) < 60
        assert 2 not in token_ids  # 2 is the special token <|im_end|>.


def test_prompt_examples_are_distinct_and_independent_of_ids():
    def build_prefix(ids):
        groups = [Concept(f"g{id}", f"group {n}") for n, id in enumerate(ids)]
        children = [Concept(f"p{id}", "Parts", (f"g{id}",)) for id in ids]
        taxonomy = Taxonomy([*groups, *children, Concept("b", "bolts", (f"g{ids[5]}",))])
        return prompts.build_prefix(taxonomy, "label")

    prefix = build_prefix(range(9))
    assert prefix == build_prefix(range(9)[::-1])
    assert sorted(prefix.splitlines()[1:]) == ["Parts -> group 0", "bolts -> group 5"]


def test_siblings_get_similar_whitened_states_despite_spelling(drinks_taxonomy):
    texts = [EncoderInput((name,)) for name in ("merlot", "chardonnay", "espresso", "latte")]
    concept_texts = [EncoderInput.from_item(concept) for concept in drinks_taxonomy.sorted_concepts]
    base_encoder = HiddenStateEncoder.from_taxonomy(drinks_taxonomy, "label", LARGE_MODEL)
    whitened_encoder = WhitenedStateEncoder.fit(base_encoder, base_encoder.encode(concept_texts))
    vectors = whitened_encoder.encode(texts)
    similarities = vectors[OPENING_SPAN] @ vectors[OPENING_SPAN].T - np.eye(4)
    assert similarities.argmax(axis=1).tolist() == [1, 0, 3, 2]
    assert np.array_equal(encode_cached(whitened_encoder, texts[2:3], Cache()), vectors[:, 2:3])


def build_letter_taxonomy(letters):
    """Return a taxonomy whose prompt lines have six tokens, or two without the definition."""
    return Taxonomy(Concept(letter, letter, definition="a letter") for letter in letters)


def set_token_budgets(monkeypatch, large_budget, small_budget):
    token_budgets = {LARGE_MODEL: large_budget, SMALL_MODEL: small_budget}
    monkeypatch.setattr(budget, "MAX_TOKENS_BY_MODEL", token_budgets)


@pytest.mark.parametrize(
    ("large_budget", "small_budget", "expected_models", "expected_concept_count"),
    [
        (80, 100, {"text": LARGE_MODEL, "label": LARGE_MODEL}, 10),
        (79, 100, {"text": LARGE_MODEL}, 10),
        (30, 100, {"text": LARGE_MODEL}, 5),
        (29, 100, {"text": SMALL_MODEL}, 10),
        (29, 50, {"text": SMALL_MODEL}, 8),
    ],
)
def test_inference_plan_fits_token_budget(
    large_budget, small_budget, expected_models, expected_concept_count, monkeypatch
):
    set_token_budgets(monkeypatch, large_budget, small_budget)
    plan = budget.plan_inference(build_letter_taxonomy("abcdefghij"))
    assert plan.model_indices == expected_models
    assert len(plan.concept_indices) == expected_concept_count


def test_inference_plan_omits_label_format_without_definitions():
    plan = budget.plan_inference(build_letter_taxonomy("abc").strip_definitions())
    assert plan.model_indices == {"text": LARGE_MODEL}


def test_inference_plan_is_empty_above_concept_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_CONCEPTS", 2)
    assert not budget.plan_inference(build_letter_taxonomy("abc")).model_indices


def test_concept_sample_is_stable_when_concept_is_added(monkeypatch):
    def sample_ids(letters):
        taxonomy = build_letter_taxonomy(letters)
        plan = budget.plan_inference(taxonomy)
        return {taxonomy.sorted_concepts[i].id for i in plan.concept_indices}

    set_token_budgets(monkeypatch, large_budget=0, small_budget=60)
    old_ids, new_ids = sample_ids(ascii_lowercase[1:]), sample_ids(ascii_lowercase)
    assert len(old_ids) == 10
    assert new_ids - old_ids <= {"a"}


def test_concepts_outside_budget_get_imputed_vectors(
    drinks_taxonomy, encoder, monkeypatch, tmp_path
):
    set_token_budgets(monkeypatch, large_budget=0, small_budget=300)
    monkeypatch.setattr(vector_index, "_CHUNK_SIZE", 10)
    encoded_indices = budget.plan_inference(drinks_taxonomy).concept_indices
    encoded_lines = set()
    compute_hidden_states = PromptedLanguageModel.compute_hidden_states

    def record_lines(model, lines, *args):
        encoded_lines.update(lines)
        return compute_hidden_states(model, lines)

    with monkeypatch.context() as patch:
        patch.setattr(PromptedLanguageModel, "compute_hidden_states", record_lines)
        placer = Placer(drinks_taxonomy, effort="thorough", encoder=encoder, cache=tmp_path)
    texts = [EncoderInput.from_item(concept) for concept in drinks_taxonomy.sorted_concepts]
    imputed_indices = np.flatnonzero([prompts.format_query(t) not in encoded_lines for t in texts])
    assert len(encoded_indices) > 10
    assert len(imputed_indices) == len(drinks_taxonomy) - len(encoded_indices) > 10

    ranker = placer.fitted_model.method.ensemble.language_model_rankers["text"]
    exact_vectors = ranker.encoder.encode(texts)
    indexed_vectors = ranker.index.vector_index.get_vectors(slice(None))
    cosines = (exact_vectors * indexed_vectors).sum(axis=2)
    assert cosines[:, encoded_indices].min() > 0.98
    assert cosines[NAME_SPAN].min() > 0.98
    assert cosines[OPENING_SPAN, imputed_indices].mean() > 0.15
    assert placer.place("pear juice")[0].candidates[0].id == "D24"


@pytest.mark.parametrize(
    ("edge_count", "encoded_count", "expected_training_count", "expected_overlap_count"),
    [(100, 101, 95, 95), (3005, 3006, 2500, 0), (9000, 9001, 7200, 0), (9000, 50, 50, 50)],
)
def test_training_split_uses_encoded_concepts_and_excludes_prompt_examples(
    edge_count, encoded_count, expected_training_count, expected_overlap_count
):
    taxonomy = Taxonomy(
        Concept(f"c{n}", f"c{n}", (f"c{n // 9}",) if n else ()) for n in range(edge_count + 1)
    )
    plan = budget.InferencePlan({"text": SMALL_MODEL}, np.arange(encoded_count))
    training_indices, weighting_concepts = ensemble.split_training_concepts(
        taxonomy, TrainingConfig(), plan
    )
    training_concepts = {taxonomy.sorted_concepts[i] for i in training_indices}
    assert len(training_concepts) == expected_training_count
    assert len(training_concepts.intersection(weighting_concepts)) == expected_overlap_count
    prompt_examples = prompts.select_examples(taxonomy, "text")
    assert training_concepts.union(weighting_concepts).isdisjoint(prompt_examples)


def test_align_rankings_gives_missing_candidates_minimum_confidence():
    first_ranking = [Suggestion("a", 0.5, "first"), Suggestion("b", 0.3)]
    second_ranking = [Suggestion("c", 0.8, "second"), Suggestion("a", 0.1, "second")]
    candidates, log_probabilities = ensemble.align_rankings([first_ranking, second_ranking])
    assert [(s.id, s.reason) for s in candidates] == [("a", "first"), ("b", ""), ("c", "second")]
    expected = [
        [0.5, 0.3, ensemble.MIN_RELATIVE_CONFIDENCE * 0.8, 0.2],
        [0.1, ensemble.MIN_RELATIVE_CONFIDENCE * 0.3, 0.8, 0.1],
    ]
    assert np.exp(log_probabilities) == pytest.approx(np.array(expected))
    _, (logits,) = ensemble.align_rankings([first_ranking])
    reranking = ensemble.rerank_by_logits(first_ranking, logits)
    assert [s.confidence for s in reranking] == pytest.approx([0.5, 0.3])


def test_fit_weights_favours_informative_ranker():
    rng = np.random.default_rng(0)
    target_mask = np.arange(5) == 0
    signal = np.outer([1, 0], target_mask)
    examples = [(rng.normal(size=(2, 5)) + signal, target_mask) for _ in range(400)]
    informative_weight, noise_weight = ensemble.fit_weights(examples, np.array([0.3, 0.3]))
    assert informative_weight > 0.8
    assert noise_weight < 0.1


def test_saved_model_round_trips_and_rejects_corrupt_tensors(drinks_taxonomy, encoder, tmp_path):
    placer = Placer(drinks_taxonomy, effort="thorough", encoder=encoder)
    placer.save(tmp_path / "model")
    terms = ["pear juice", "switchel"]
    placements = Placer(drinks_taxonomy, model=tmp_path / "model").place(terms)
    assert placements == placer.place(terms)
    confident_placement, reranked_placement = placements
    assert confident_placement.candidates[0].id == "D24"
    assert reranked_placement.candidates[0].confidence < 0.85

    state = dict(placer.fitted_model.method.get_state())
    for key, tensor, message in [
        ("text/key", np.zeros(1), "has changed since"),
        ("guess/opening", np.zeros(0, np.uint8), "examples are missing"),
        ("guess/size", np.array([7]), "is unknown"),
        ("text/centre", np.zeros(4), "reshape"),
        ("text/whitening", np.full(4, np.inf), "not finite"),
        ("weights", np.full(3, np.nan), "do not add up"),
    ]:
        # Errors include the directory, so naming it after `message` would always match.
        model_directory = tmp_path / key.replace("/", "-")
        save_model(model_directory, placer.fitted_model.metadata, state | {key: tensor})
        with pytest.raises(TaxograftError, match=message):
            Placer(drinks_taxonomy, model=model_directory)


def test_adopted_concept_is_ranked_as_parent(drinks_taxonomy, encoder):
    method = Placer(drinks_taxonomy, effort="thorough", encoder=encoder).fitted_model.method
    new_concept = Concept("new", "broth", drinks_taxonomy.roots)
    updated_method = method.adopt_taxonomy(Taxonomy([*drinks_taxonomy.values(), new_concept]))
    assert updated_method.rank_parents([Term("chicken broth")], 1)[0][0].id == "new"
    assert 0 < updated_method.score_parents([Term("switchel")], [["new"]])[0][0] < 0.5


@pytest.mark.parametrize("concept_count", [1, 3])
def test_thorough_effort_handles_taxonomy_without_edges(concept_count, encoder):
    taxonomy = Taxonomy(Concept(name, name) for name in ["tea", "wine", "_"][:concept_count])
    (placement,) = Placer(taxonomy, effort="thorough", encoder=encoder).place("green tea")
    assert {candidate.id for candidate in placement.candidates} == {None, *taxonomy}


def test_thorough_method_does_not_import_pytorch():
    code = "import sys, taxograft.methods.thorough.method; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_importing_thorough_method_needs_no_model_files(tmp_path):
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    code = "import taxograft.methods.thorough.method"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_thorough_effort_requires_default_method(drinks_taxonomy):
    with pytest.raises(TaxograftError, match="Only the default method"):
        Placer(drinks_taxonomy, effort="thorough", method="crim")
