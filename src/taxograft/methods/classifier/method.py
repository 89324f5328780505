"""Files items under existing categories, with a network pretrained on other taxonomies."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from typing import Self, TypeVar

import numpy as np
import safetensors.numpy

from taxograft.methods.arrays import BoolArray, FloatArray, IntArray
from taxograft.methods.base import (
    Assessment,
    Method,
    MethodResources,
    MethodState,
    Suggestion,
    TrainingConfig,
)
from taxograft.methods.classifier.examples import ExampleIndex, build_example_tensors
from taxograft.methods.classifier.features import ItemBatch
from taxograft.methods.classifier.index import CategoryIndex, encode_categories
from taxograft.methods.classifier.texts import EncodedText, clean_item, encode_texts
from taxograft.methods.options import MethodOptions
from taxograft.methods.ranker.columns import Features
from taxograft.methods.ranker.network import ScoringNetwork, TrainingExamples, compute_probabilities
from taxograft.methods.ranker.serialization import deserialize_network, serialize_networks
from taxograft.methods.ranker.training import MAX_TRAINING_STEPS, adapt_network
from taxograft.taxonomy import Query, Taxonomy, Term
from taxograft.utils.parallel import ONE_BLAS_THREAD, map_batches

T = TypeVar("T")

# The keys of the pretrained networks. A saved model has one of them, as `_STORED_NETWORK`.
PLAIN_NETWORK, EXAMPLE_NETWORK, _STORED_NETWORK = "items", "items-with-examples", "network"
MAX_TRAINING_EXAMPLES, LEARNING_RATE = 2400, 1e-2
# The encoder groups texts by length, so it needs many at a time.
_CHUNK_SIZE, _MAX_BATCH_SIZE, _MAX_BATCH_CELLS = 512, 64, 2_000_000
# An item is out of the domain if nothing in it resembles any category or example this much.
_MIN_DOMAIN_SIMILARITY = 0.12
_MAX_REASON_CHARACTERS = 80

_PRETRAINED_WEIGHTS = files(__package__).joinpath("prior.safetensors").read_bytes()


@dataclass(frozen=True)
class ClassifierOptions(MethodOptions):
    inner: bool = False
    """Whether every category is a candidate, rather than the leaves and those with examples."""


class ItemClassifier(Method):
    version = f"1-{zlib.crc32(_PRETRAINED_WEIGHTS)}"
    is_calibrated = True
    options_class = ClassifierOptions

    def __init__(
        self,
        taxonomy: Taxonomy,
        resources: MethodResources,
        options: ClassifierOptions,
        index: CategoryIndex,
        example_tensors: MethodState,
        network: ScoringNetwork,
    ) -> None:
        self._taxonomy, self._resources, self._options = taxonomy, resources, options
        self._index, self._example_tensors, self._network = index, example_tensors, network
        self._examples = ExampleIndex(index, example_tensors) if example_tensors else None
        self._is_eligible = index.is_leaf | options.inner
        row_count = len(taxonomy)
        if self._examples:
            self._is_eligible |= self._examples.counts > 0
            row_count += len(self._examples.items)
        self._batch_size = max(1, min(_MAX_BATCH_SIZE, _MAX_BATCH_CELLS // row_count))

    @classmethod
    def fit(cls, taxonomy: Taxonomy, resources: MethodResources, training: TrainingConfig) -> Self:
        index = CategoryIndex(taxonomy, encode_categories(taxonomy, resources))
        network = _load_pretrained_network(PLAIN_NETWORK)
        classifier = cls(taxonomy, resources, training.options, index, {}, network)
        if training.examples:
            classifier = classifier.learn_examples(training.examples, training.seed)
        if queries := training.validation_queries:
            examples = classifier._build_training_examples(queries)
            classifier._network = classifier._network.calibrate_temperature(examples)
        return classifier

    def index_examples(self, examples: Sequence[Query], network: ScoringNetwork) -> Self:
        """Return a copy that compares items with `examples`, and scores them with `network`."""
        items, texts = zip(
            *self._map_chunks([q.term for q in examples], "Reading the examples", _get_vectors),
            strict=True,
        )
        tensors = build_example_tensors(
            items, np.array(texts), list(map(self._get_nodes, examples))
        )
        return type(self)(
            self._taxonomy, self._resources, self._options, self._index, tensors, network
        )

    def learn_examples(self, examples: Sequence[Query], seed: int) -> Self:
        """Index `examples`, and fine-tune the network on classifying each from the others."""
        # The order of the file must not affect the result.
        examples = sorted(
            examples, key=lambda q: (q.term.label, q.term.definition, self._get_nodes(q))
        )
        classifier = self.index_examples(examples, _load_pretrained_network(EXAMPLE_NETWORK))
        rng = np.random.default_rng(seed)
        held_out = rng.permutation(len(examples))[:MAX_TRAINING_EXAMPLES]
        training_examples = classifier._build_training_examples(
            [examples[i] for i in held_out], held_out
        )
        with ONE_BLAS_THREAD:
            classifier._network = adapt_network(
                classifier._network,
                training_examples,
                MAX_TRAINING_STEPS,
                rng,
                self._resources.progress,
                LEARNING_RATE,
            )
        return classifier

    def label_candidates(
        self, queries: Sequence[Query], held_out: IntArray | None = None
    ) -> tuple[Features, BoolArray]:
        """Return the features and the correct candidates. See `ExampleIndex` for `held_out`."""

        def label_batch(batch: ItemBatch, rows: slice) -> list[tuple[Features, BoolArray]]:
            pairs = zip(batch.candidates, queries[rows], strict=True)
            target_mask = np.array([np.isin(nodes, self._get_nodes(q)) for nodes, q in pairs])
            return [(batch.extract_features(), target_mask)]

        items = [query.term for query in queries]
        batches = self._map_item_batches(items, "Studying the examples", label_batch, held_out)
        feature_sets, masks = zip(*batches, strict=True)
        values = np.concatenate([features.values for features in feature_sets])
        return Features(feature_sets[0].names, values), np.concatenate(masks)

    def _build_training_examples(
        self, queries: Sequence[Query], held_out: IntArray | None = None
    ) -> TrainingExamples:
        features, target_mask = self.label_candidates(queries, held_out)
        values = features.select_columns(self._network.feature_names)
        return TrainingExamples(values, np.ones_like(target_mask), target_mask)

    def get_state(self) -> MethodState:
        network_tensors = serialize_networks({_STORED_NETWORK: self._network})
        return {**self._index.tensors, **self._example_tensors, **network_tensors}

    @classmethod
    def from_state(
        cls,
        taxonomy: Taxonomy,
        resources: MethodResources,
        options: ClassifierOptions,
        state: MethodState,
    ) -> Self:
        example_tensors = {k: v for k, v in state.items() if k.startswith("examples.")}
        network = deserialize_network(state, _STORED_NETWORK)
        pretrained = _load_pretrained_network(EXAMPLE_NETWORK if example_tensors else PLAIN_NETWORK)
        if unknown_names := set(network.feature_names) - set(pretrained.feature_names):
            raise ValueError(f"the network needs the unknown feature {unknown_names.pop()!r}")
        return cls(
            taxonomy, resources, options, CategoryIndex(taxonomy, state), example_tensors, network
        )

    def rank_parents(
        self, terms: Sequence[Term], top: int, explain: bool = False
    ) -> list[list[Suggestion]]:
        return [assessment.ranking for assessment in self.assess_terms(terms, top)]

    def assess_terms(
        self, terms: Sequence[Term], top: int, keep_contexts: bool = False
    ) -> Iterator[Assessment]:
        return self._map_item_batches(
            terms, "Placing", lambda batch, _: self._assess_batch(batch, top)
        )

    def score_parents(
        self, terms: Sequence[Term], parents: Sequence[Sequence[str | None]]
    ) -> list[list[float]]:
        """Return each category's probability, or 0 if it is not among the candidates."""
        rankings = self.rank_parents(terms, len(self._taxonomy))
        confidences = ({s.id: s.confidence for s in ranking} for ranking in rankings)
        return [[c.get(id, 0) for id in ids] for c, ids in zip(confidences, parents, strict=True)]

    def accepts_items(self, id: str | None) -> bool:
        """Return whether an item may be filed under the category `id`."""
        return id is not None and bool(self._is_eligible[self._taxonomy.index_by_id[id]])

    def _map_chunks(
        self,
        items: Sequence[Term],
        step: str,
        process_chunk: Callable[[list[Term], list[EncodedText], slice], list[T]],
    ) -> Iterator[T]:
        """Clean and encode `items` in parallel chunks, and yield each chunk's results in order."""

        def encode_chunk(rows: slice) -> list[T]:
            cleaned = [clean_item(item, self._index.known_codes) for item in items[rows]]
            return process_chunk(cleaned, encode_texts(self._resources.encoder, cleaned), rows)

        chunks = map_batches(encode_chunk, len(items), _CHUNK_SIZE, self._batch_size)
        with closing(chunks):  # Otherwise a traceback keeps the generator's threads alive.
            for rows, results in chunks:
                self._resources.progress(step, rows.stop, len(items))
                yield from results

    def _map_item_batches(
        self,
        items: Sequence[Term],
        step: str,
        process_batch: Callable[[ItemBatch, slice], list[T]],
        held_out: IntArray | None = None,
    ) -> Iterator[T]:
        def process_chunk(cleaned: list[Term], texts: list[EncodedText], chunk: slice) -> list[T]:
            def process_rows(rows: slice) -> list[T]:
                item_rows = slice(chunk.start + rows.start, chunk.start + rows.stop)
                batch = ItemBatch(
                    self._index,
                    self._is_eligible,
                    self._examples,
                    cleaned[rows],
                    texts[rows],
                    None if held_out is None else held_out[item_rows],
                )
                return process_batch(batch, item_rows)

            batches = map_batches(process_rows, len(cleaned), self._batch_size)
            return [result for _, results in batches for result in results]

        return self._map_chunks(items, step, process_chunk)

    def _assess_batch(self, batch: ItemBatch, top: int) -> list[Assessment]:
        features, concepts = batch.extract_features(), self._taxonomy.sorted_concepts
        logits = self._network.score_features(features)
        probabilities = compute_probabilities(logits, np.ones(logits.shape, bool))
        evidence = features.select_columns(("label", "text", "path", "words")).max(axis=(1, 2))
        if batch.neighbours:
            evidence = np.maximum(evidence, batch.neighbours.scores[:, 0])
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :top].tolist()
        return [
            Assessment(
                [
                    Suggestion(
                        concepts[batch.candidates[row, column]].id,
                        float(probabilities[row, column]),
                        self._explain_candidate(batch, row, column),
                    )
                    for column in columns
                ],
                out_of_domain_probability=float(evidence[row] < _MIN_DOMAIN_SIMILARITY),
            )
            for row, columns in enumerate(order)
        ]

    def _explain_candidate(self, batch: ItemBatch, row: int, column: int) -> str:
        if self._examples and batch.neighbours:
            nearest = batch.neighbours.rows[row, :5]
            matches = nearest[self._examples.categories[nearest] == batch.candidates[row, column]]
            if len(matches):
                title = self._examples.items[matches[0]].label
                return f'resembles the example "{title[:_MAX_REASON_CHARACTERS]}"'
        if (coverage := batch.lexical_scores["label in title"][row, column]) > 0.99:
            return "has the words of the category's label"
        return "shares words with the category's label" if coverage else "similar in meaning"

    def _get_nodes(self, query: Query) -> list[int]:
        index_by_id = self._taxonomy.index_by_id
        return sorted({index_by_id[id] for id in query.parents if id in index_by_id})


def _get_vectors(
    items: list[Term], texts: list[EncodedText], _: slice
) -> list[tuple[Term, FloatArray]]:
    """Drop the word vectors, which would take ten times the memory."""
    return [(item, text.vector.copy()) for item, text in zip(items, texts, strict=True)]


def _load_pretrained_network(key: str) -> ScoringNetwork:
    return deserialize_network(safetensors.numpy.load(_PRETRAINED_WEIGHTS), key)
