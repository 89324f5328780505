"""Tests specific to the neural methods. tests/contract/test_methods.py has the common ones."""

from dataclasses import replace
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
import torch

from taxograft import Concept, Placer, TaxograftError, Taxonomy, Term
from taxograft.encoders import load_encoder
from taxograft.encoders.hub import BASELINE_ENCODER
from taxograft.methods import MethodResources, TrainingConfig, get_method_class
from taxograft.methods.dense import index_training_edges
from taxograft.methods.neural import senses, training
from taxograft.methods.neural.decoding import TokenTrie, run_beam_search
from taxograft.methods.neural.model import TrainingGraph
from taxograft.methods.neural.motifs import MotifCounter
from taxograft.methods.neural.output_layer import Lookahead, OutputLayer
from taxograft.utils.cache import Cache

TERMS = [Term("pear juice", "A fruit juice.", ("perry must",)), Term("oolong")]
CHAIN_TAXONOMY = Taxonomy(
    [Concept("a", "a"), *(Concept(child, child, (parent,)) for parent, child in pairwise("abcd"))]
)
GPU_DEVICE = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
)


def build_model(method_name, taxonomy, encoder, **options):
    """Return the untrained PyTorch model of the method `method_name`."""
    method_class = get_method_class(method_name)
    edges, relation_names = index_training_edges(taxonomy, TrainingConfig())
    graph = TrainingGraph(taxonomy, MethodResources(encoder, Cache()), edges, relation_names)
    return method_class.model_class(graph, method_class.options_class().replace_values(options))


@pytest.mark.parametrize("device", ["cpu", GPU_DEVICE])
@pytest.mark.parametrize("method_name", ["hypo2path", "crim", "m3gm"])
def test_resumed_training_matches_uninterrupted_training(
    method_name, device, drinks_taxonomy, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    encoder = load_encoder(BASELINE_ENCODER, device=device)
    reported_epochs = []

    def train_and_rank(**arguments):
        arguments |= {"method": method_name, "options": {"epochs": 4}, "device": device}
        return Placer(drinks_taxonomy, encoder=encoder, **arguments).rank_parents(TERMS, 5)

    def interrupt_second_epoch(step, completed_count, total_count):
        if step == "Training":
            reported_epochs.append(completed_count)
            if reported_epochs == [1, 2]:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_and_rank(cache=tmp_path, progress=interrupt_second_epoch)
    resumed_rankings = train_and_rank(cache=tmp_path, progress=interrupt_second_epoch)
    assert reported_epochs == [1, 2, 3, 4, 4]
    assert resumed_rankings == train_and_rank()
    assert resumed_rankings != train_and_rank(seed=1)


def test_early_stopping_restores_best_epoch(drinks_taxonomy, encoder):
    model = build_model("transe", drinks_taxonomy, encoder, patience=2)
    validation_scores = [0.1, 0.5, 0.4, 0.3]
    weights_by_epoch = []

    def compute_validation_score():
        weights_by_epoch.append(model.translations.clone())
        return validation_scores[len(weights_by_epoch) - 1]

    training.train_model(model, TrainingConfig(), compute_validation_score)
    assert len(weights_by_epoch) == 4
    assert torch.equal(model.translations, weights_by_epoch[1])


@pytest.fixture(scope="module")
def train_and_rank(drinks_taxonomy, encoder):
    @cache
    def train_and_rank(method_name, option="epochs=1"):
        options = {"epochs": 1} | dict([option.split("=")])
        placer = Placer(drinks_taxonomy, method=method_name, options=options, encoder=encoder)
        return placer.rank_parents(TERMS, 20)

    return train_and_rank


@pytest.mark.parametrize(
    ("method_name", "option"),
    [
        *product(["hypo2path-rev"], ["attention=false", "pretrained=false", "tied=false"]),
        *product(["hypo2path-rev"], ["pointer=false", "siblings=false", "averaging=false"]),
        *product(["hypo2path"], ["length=2", "lemmas=true", "definition=true", "lexname=true"]),
        *product(["hypo2path"], ["lookahead=false", "samples=2"]),
        *product(["recurrent-projection"], ["recurrent=false", "neighbour=false", "senses=true"]),
        *product(["recurrent-projection"], ["weighting=levels", "candidates=all"]),
        *product(["path-encoder"], ["negatives=false", "loss=hinge", "tied=false"]),
        *product(["transe"], ["loss=hinge", "inductive=false", "temperature=1"]),
    ],
)
def test_option_changes_rankings(method_name, option, train_and_rank):
    rankings = train_and_rank(method_name, option)
    assert all(rankings)
    assert rankings != train_and_rank(method_name)


@pytest.mark.parametrize(
    "option", ["epochs=0", "epochs=2.5", "rate=nan", "decoding=wild", "tied=2"]
)
def test_placer_rejects_invalid_option_value(option, drinks_taxonomy):
    name, value = option.split("=")
    with pytest.raises(TaxograftError, match=f"The option {name} must be"):
        Placer(drinks_taxonomy, method="hypo2path", options={name: value})


def test_beam_search_outperforms_greedy_search_and_respects_trie():
    # Rows are the previous token (start, 1, 2), and columns are the next token (end, 1, 2).
    log_probabilities = torch.tensor([[0, 0.6, 0.4], [0.45, 0.2, 0.35], [0.9, 0.06, 0.04]]).log()

    def predict_next_token(previous_tokens, state):
        return log_probabilities[previous_tokens], state

    def decode_sequences(beam_width, trie=None):
        return run_beam_search(predict_next_token, (torch.zeros(1),), beam_width, 3, trie)[0]

    assert decode_sequences(1) == pytest.approx({(1,): 0.27})
    probabilities = decode_sequences(3)
    assert max(probabilities, key=probabilities.get) == (2,)
    trie = TokenTrie([(1, 2), (2, 1)], 3)
    assert decode_sequences(3, trie) == pytest.approx({(1, 2): 0.189, (2, 1): 0.0108})


@pytest.mark.parametrize("method_name", ["hypo2path", "hypo2path-rev", "text2edges"])
def test_constrained_decoding_yields_root_paths_without_training(
    method_name, drinks_taxonomy, encoder
):
    model = build_model(method_name, drinks_taxonomy, encoder).eval()
    ids = [concept.id for concept in drinks_taxonomy.sorted_concepts]
    with torch.no_grad():
        paths_by_term = model.generate_paths(model.encode_inputs(TERMS), "constrained")
    for probability_by_path in paths_by_term:
        assert len(probability_by_path) >= 5
        assert sum(probability_by_path.values()) <= 1
        for path in probability_by_path:
            assert ids[path[0]] == "D01"
            for parent_index, child_index in pairwise(path):
                assert ids[parent_index] in drinks_taxonomy[ids[child_index]].parents


def test_sampled_softmax_approximates_full_softmax(drinks_taxonomy, encoder):
    model = build_model(
        "hypo2hyper", drinks_taxonomy, encoder, dropout=0, tied=False, siblings=False
    )
    torch.manual_seed(0)
    full_loss = model.compute_loss(model.examples[:2]).item()
    model.options = replace(model.options, samples=4)
    sampled_losses = [model.compute_loss(model.examples[:2]).item() for _ in range(40)]
    assert len(set(sampled_losses)) > 1
    assert np.mean(sampled_losses) == pytest.approx(full_loss, rel=0.02)


def test_training_example_is_not_its_own_sibling(drinks_taxonomy, encoder):
    model = build_model("hypo2hyper", drinks_taxonomy, encoder, tied=False, pointer=False)
    vectors = torch.nn.functional.normalize(model.sources[:, 0])
    children = model.examples[:, 0].unique()
    cosines = model._compute_sibling_cosines(vectors[children], slice(None), children)
    edges = model.graph.edges
    for row, child in zip(cosines, children.tolist(), strict=True):
        sibling_sums = [
            vectors[edges[(edges[:, 1] == parent) & (edges[:, 0] != child), 0]].sum(dim=0)
            for parent in model.token_concepts.tolist()
        ]
        expected = torch.cosine_similarity(torch.stack(sibling_sums), vectors[child][None])
        assert row.tolist() == pytest.approx([0, *expected.tolist()], abs=1e-4)


def test_lookahead_sums_parent_probabilities_over_each_subtree():
    # Token 4 has the parents 2 and 3, and counts once for their parent 1.
    paths = [(1,), (1, 2), (1, 2, 4), (1, 3, 4)]
    lookahead = Lookahead(OutputLayer(3, 5, 0, []), paths)
    parent_scores, subtree_scores = lookahead(torch.randn(1, 3), torch.zeros(5, 1), [])
    p = parent_scores.exp()[0].tolist()
    expected = [0, p[1] + p[2] + p[4], p[2] + p[4], p[4], p[4]]
    assert subtree_scores.exp()[0].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("lookahead", [False, True])
def test_generator_loss_matches_decoded_path_probability(lookahead, encoder):
    model = build_model("hypo2path", CHAIN_TAXONOMY, encoder, lookahead=lookahead, siblings=False)
    parent_scores = [torch.zeros(1, 4)]
    if lookahead:
        model.lookahead.register_forward_hook(lambda _, __, out: parent_scores.append(out[0]))
    with torch.no_grad():
        loss = model.eval().compute_loss(model.examples[-1:])  # The leaf d, under a, b and c.
        paths = model.generate_paths(model.sources[-1:], "constrained")[0]
    expected = -np.log(paths[0, 1, 2]) - parent_scores[-1][0, 3].item()
    assert loss.item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("inductive", [False, True])
def test_inductive_transe_does_not_move_a_child_towards_its_parent(inductive, encoder):
    model = build_model("transe", CHAIN_TAXONOMY, encoder, inductive=inductive)
    model.compute_gradients(model.examples[-1:])
    *_, parent_gradient, child_gradient = model.concept_embeddings.grad.to_dense()
    assert parent_gradient.any()
    assert child_gradient.any() != inductive


def test_root_path_count_and_length_are_capped(encoder):
    # Each concept has both concepts of the previous level as parents, which doubles its root paths.
    concepts = [
        Concept(f"{side}{n}", f"{side} {n}", (f"left{n - 1}", f"right{n - 1}") if n else ())
        for n in range(60)
        for side in ("left", "right")
    ]
    model = build_model("hypo2path", Taxonomy(concepts), encoder)
    assert model.max_sequence_length == 40
    assert len(model.examples) <= 16 * 4 * 59


def build_adjacency(edges, node_count):
    """Return adjacency matrices of shape (2 relations, children, parents)."""
    adjacency = np.zeros((2, node_count, node_count))
    for child, parent, relation in edges:
        adjacency[relation, child, parent] = 1
    return adjacency


def compute_motif_features(adjacency):
    """Return M3GM's path, degree and transitivity features."""
    path_counts = np.einsum("rij,qjk->rq", adjacency, adjacency)
    closed_path_counts = np.einsum("rij,qjk,pik->rqp", adjacency, adjacency, adjacency)
    relation_subsets = np.stack([adjacency[1], adjacency[0], adjacency.sum(0)])
    degree_counts = [
        compare(relation_subsets.sum(axis)[..., None], [1, 2, 3]).sum(1)
        for axis in (2, 1)
        for compare in (np.equal, np.greater_equal)
    ]
    transitivity = closed_path_counts / np.maximum(path_counts, 1)[..., None]
    return np.concatenate([x.ravel() for x in (path_counts, *degree_counts, transitivity)])


def count_cycles(adjacency):
    """Return the numbers of cycles of length 2 and of length 3."""
    matrix = adjacency.sum(0)
    return np.array([np.linalg.matrix_power(matrix, n).trace() / n for n in (2, 3)])


@pytest.mark.parametrize("seed", range(20))
def test_motif_deltas_match_full_recount(seed):
    rng = np.random.default_rng(seed)
    pairs = [(i, j) for i in range(6) for j in range(6) if i != j and rng.random() < 0.4]
    edges = np.array([(i, j, rng.integers(2)) for i, j in pairs])
    removed_index = rng.integers(len(edges))
    source = edges[removed_index, 0]
    remaining_edges = np.delete(edges, removed_index, axis=0)
    excluded_targets = {source, *remaining_edges[remaining_edges[:, 0] == source, 1]}
    target = rng.choice([j for j in range(6) if j not in excluded_targets])
    new_edge = source, target, rng.integers(2)

    counter = MotifCounter(edges, 6, 2)
    deltas = counter.compute_feature_deltas(np.array([new_edge]), np.array([removed_index]))[0]

    old_adjacency = build_adjacency(remaining_edges, 6)
    new_adjacency = build_adjacency([*remaining_edges, new_edge], 6)
    expected = compute_motif_features(new_adjacency) - compute_motif_features(old_adjacency)
    assert deltas[14:] == pytest.approx(expected, abs=1e-5)
    # The first 14 features count edges, 2-cycles and 3-cycles, by relation.
    totals = deltas[:2].sum(), deltas[2:6].sum(), deltas[6:14].sum()
    assert totals == (1, *(count_cycles(new_adjacency) - count_cycles(old_adjacency)))


@pytest.mark.parametrize(
    ("weighting", "weights"), [("levels", [3 / 3, 3 / 2, 3 / 1]), ("examples", [1, 1, 1])]
)
def test_recurrent_loss_weights_each_level(weighting, weights, encoder):
    model = build_model(
        "recurrent-projection",
        CHAIN_TAXONOMY,
        encoder,
        neighbour=False,
        weighting=weighting,
        levels=3,
    )
    projections, expected = model.items, 0
    for level, weight in enumerate(weights, 1):
        projections = model.unit(projections)
        cosines = torch.cosine_similarity(projections[level:], model.items[:-level])
        expected += weight * (1 - cosines).sum().item() / 3
    # A batch this large samples every example of every level.
    batch = model.examples.repeat(4, 1)
    assert model.compute_loss(batch).item() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("confidence", "expected_index"), [(0.5, 1), (0.85, 2), (0.99, 2)])
def test_recurrent_scores_use_lowest_confident_level(encoder, confidence, expected_index):
    model = build_model(
        "recurrent-projection",
        CHAIN_TAXONOMY,
        encoder,
        confidence=confidence,
        candidates="all",
        levels=3,
    )
    model.items = torch.eye(4)
    projections = iter(torch.tensor([[[0, 0.8, 0.6, 0]], [[0, 0.3, 0.9, 0]], [[0.7, 0.5, 0.5, 0]]]))
    model.unit.forward = lambda _: next(projections)
    assert model.compute_scores(torch.ones(1, 1, 4)).argmax() == expected_index


def test_chinese_whispers_separates_two_cliques():
    weights = torch.block_diag(torch.ones(4, 4), torch.ones(5, 5)).fill_diagonal_(0)
    weights[3, 4] = weights[4, 3] = 0.5
    labels = senses.run_chinese_whispers(weights[None])[0].tolist()
    assert len({*labels[:4]}) == len({*labels[4:]}) == 1
    assert labels[0] != labels[4]


def test_ambiguous_word_gets_one_sense_per_topic(encoder, tmp_path, monkeypatch):
    torch.manual_seed(0)
    topics = torch.eye(32)[:8]
    word_vectors = torch.nn.functional.normalize(topics.repeat(50, 1) + 0.1 * torch.randn(400, 32))
    ambiguous_vectors = (topics[0] + topics[1])[None] / 2**0.5
    # Enough neighbours to span two topics, and few enough that their clusters do not merge.
    monkeypatch.setattr(senses, "MAX_NEIGHBOURS", 40)
    inducer = senses.SenseInducer(MethodResources(encoder, Cache(tmp_path)), word_vectors)
    sense_vectors, word_indices = inducer.induce_senses(ambiguous_vectors)
    assert sorted((sense_vectors @ topics.T).argmax(dim=1).tolist()) == [0, 1]
    assert word_indices.tolist() == [0, 0]
