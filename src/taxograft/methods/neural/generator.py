"""hypo2path, hypo2path-rev and hypo2hyper (Cho et al. 2020).

An LSTM encodes the term, and an LSTM decoder with Luong attention generates the path to its
parent. With the paper's single source vector the attention is a skip connection; the options
`lemmas` and `definition` add source vectors to attend to.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.encoders import EncoderInput
from taxograft.methods.neural.decoding import (
    END_TOKEN,
    DecoderState,
    DecodingOptions,
    PathDecoder,
    PathDecodingMethod,
    StepFunction,
    TokenSequence,
)
from taxograft.methods.neural.model import (
    MAX_PATH_LENGTH,
    STANDARDIZATION_SCALE,
    StoredComponents,
    TrainingGraph,
    pack_sequences,
    pad_sequences,
    unpack_sequences,
)
from taxograft.methods.neural.output_layer import Lookahead, OutputLayer
from taxograft.methods.neural.sampling import sample_classes
from taxograft.taxonomy import Term

MAX_LEMMAS, MAX_HEAD_WORDS = 4, 2
# The initial weights of the cosines in a logit.
_POINTER_SCALE, _SIBLING_SCALE = 2, 8


@dataclass(frozen=True)
class GeneratorOptions(DecodingOptions):
    width: int = 256
    dropout: float = 0.5
    length: int = MAX_PATH_LENGTH
    samples: int = 1024
    attention: bool = True
    pretrained: bool = True
    tied: bool = True
    lemmas: bool = False
    pointer: bool = True
    siblings: bool = True
    definition: bool = False
    lexname: bool = False

    IMPLIED_VALUES: ClassVar[dict[str, object]] = {"samples": 1024, "siblings": False}


@dataclass(frozen=True)
class Hypo2PathOptions(GeneratorOptions):
    lookahead: bool = True

    IMPLIED_VALUES: ClassVar[dict[str, object]] = GeneratorOptions.IMPLIED_VALUES | {
        "lookahead": False
    }


class Hypo2PathModel(PathDecoder):
    """An encoder-decoder whose tokens, apart from `END_TOKEN`, are concepts."""

    is_reversed: ClassVar[bool] = False
    options: GeneratorOptions
    token_concepts: Tensor
    targets: Tensor
    sources: Tensor
    """The encoder input of each concept, of shape (concepts, source steps, dimensions)."""
    embedding: Tensor
    categories: Tensor
    label_vectors: Tensor
    child_vector_sums: Tensor
    """For each token, the sum of its training children's centred unit vectors."""
    parent_tokens: Tensor
    """The tokens of each concept's training parents, padded with `END_TOKEN`."""

    def __init__(self, graph: TrainingGraph, options: GeneratorOptions) -> None:
        super().__init__(graph, options)
        paths, examples = graph.build_path_examples(options.length)
        self._concept_by_token = [-1, *sorted({index for path in paths for index in path})]
        self._token_by_concept = {i: token for token, i in enumerate(self._concept_by_token)}
        self.vocabulary_size = len(self._concept_by_token)
        self.max_sequence_length = max(map(len, paths))
        sources = self._encode_sources(
            [Term.from_concept(c) for c in graph.taxonomy.sorted_concepts], use_cache=True
        )
        token_concepts = torch.tensor(self._concept_by_token[1:])
        concept_vectors = graph.standardize_vectors(graph.encode_names())
        embedding = functional.pad(concept_vectors[token_concepts], (0, 0, 1, 0))
        targets = pad_sequences([(*self._tokenize_path(path), END_TOKEN) for path in paths])
        self.register_transient_buffers(
            examples=examples, token_concepts=token_concepts, targets=targets
        )
        if options.pretrained:
            self.register_transient_buffers(sources=sources, embedding=embedding)
        else:
            # These are learned from scratch. A new term has no row, so its input is uninformative.
            self.sources = nn.Parameter(torch.empty_like(sources).uniform_(-0.25, 0.25))
            self.embedding = nn.Parameter(torch.empty_like(embedding).uniform_(-0.25, 0.25))

        dimensions, hidden_size = embedding.shape[1], options.width
        self.dropout = nn.Dropout(options.dropout)
        self.encoder = nn.LSTM(dimensions, hidden_size, batch_first=True)
        self.decoder = nn.LSTM(dimensions, hidden_size, batch_first=True)
        self.attention_output = nn.Linear((1 + options.attention) * hidden_size, hidden_size)
        gates = {"copy": options.tied, "point": options.pointer, "siblings": options.siblings}
        create_output_layer = partial(
            OutputLayer,
            hidden_size,
            self.vocabulary_size,
            dimensions if options.tied else 0,
            [key for key, is_enabled in gates.items() if is_enabled],
        )
        self.output = create_output_layer()
        self.lookahead = (
            Lookahead(create_output_layer(), [self._tokenize_path(path) for path in paths])
            if isinstance(options, Hypo2PathOptions) and options.lookahead
            else None
        )
        if options.siblings:
            self._register_children(functional.normalize(concept_vectors))
        if options.pointer:
            labels = [
                EncoderInput((graph.taxonomy.sorted_concepts[i].label,))
                for i in self._concept_by_token[1:]
            ]
            vectors = functional.normalize(
                graph.standardize_vectors(graph.encode_texts(labels, use_cache=True))
            )
            self.register_transient_buffers(label_vectors=functional.pad(vectors, (0, 0, 1, 0)))
        if options.lexname:
            categories = [self._get_category(path[-1]) for path in paths]
            index_by_category = {name: i for i, name in enumerate(dict.fromkeys(categories))}
            self.register_transient_buffers(
                categories=torch.tensor([index_by_category[name] for name in categories])
            )
            self.category_classifier = nn.Linear(hidden_size, len(index_by_category))

    def get_stored_components(self) -> StoredComponents:
        components: StoredComponents = {"encoder": self.encoder, "decoder": self.decoder}
        components |= {"blend": self.attention_output} | self.output.get_stored_components()
        if not self.options.pretrained:
            components |= {"sources": self.sources, "embedding": self.embedding}
        if self.lookahead:
            components |= self.lookahead.get_stored_components()
        if self.options.lexname:
            components["classify"] = self.category_classifier
        return components

    def encode_inputs(self, terms: Sequence[Term]) -> Tensor:
        sources = self._encode_sources(terms)
        return sources if self.options.pretrained else 1e-6 * sources

    def compute_loss(self, batch: Tensor) -> Tensor:
        children, path_indices = batch.T
        targets = self.targets[path_indices]
        weights = torch.ones_like(targets, dtype=self.embedding.dtype)
        if self.is_reversed and self.max_sequence_length > 4:
            # The first token is the parent. A third of the rows train the others, at weight 3.
            targets[(len(targets) + 2) // 3 :, 1:], weights[:, 1:] = -1, 3
        step_mask = targets >= 0
        sources = self.sources[children]
        encoder_states, source_mask, hidden, cell = self._run_encoder(sources)
        previous_tokens = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=END_TOKEN)
        packed_steps = pack_sequences(previous_tokens, step_mask)
        packed_steps = packed_steps._replace(data=self.dropout(self.embedding[packed_steps.data]))
        decoder_outputs = unpack_sequences(
            self.decoder(packed_steps, (hidden[None], cell[None]))[0], targets.shape[1]
        )
        attended = self._apply_attention(decoder_outputs, encoder_states, source_mask, step_mask)
        tokens, corrections, target_indices = sample_classes(
            targets[step_mask], self.vocabulary_size, self.options.samples
        )
        term_indices = step_mask.nonzero()[:, 0]
        vectors = self.embedding / STANDARDIZATION_SCALE
        weight, bias = self.output.compute_weights(tokens, vectors[tokens])
        loss = vectors.new_zeros(())
        if self.lookahead:
            similarities = self._compute_similarities(sources, slice(None), children)
            parent_scores, subtree_scores = self.lookahead(hidden, vectors, similarities)
            similarities = [similarity[:, tokens] for similarity in similarities]
            parents = targets.gather(1, step_mask.sum(dim=1, keepdim=True) - 2)[:, 0]
            loss = functional.nll_loss(parent_scores, parents)
        else:
            similarities = self._compute_similarities(sources, tokens, children)
        logits = self.output(attended, (weight, bias + corrections), similarities, term_indices)
        if self.lookahead:
            end_scores = parent_scores[term_indices, previous_tokens[step_mask]]
            logits = logits + _combine_lookahead_scores(
                end_scores, subtree_scores[:, tokens][term_indices]
            )
        losses = functional.cross_entropy(logits, target_indices, reduction="none")
        loss = loss + (losses * weights[step_mask]).sum() / len(batch)
        if self.options.lexname:
            loss = loss + functional.cross_entropy(
                self.category_classifier(hidden), self.categories[path_indices]
            )
        return loss

    def create_decoder(self, inputs: Tensor) -> tuple[StepFunction, DecoderState]:
        encoder_states, source_mask, hidden, cell = self._run_encoder(inputs)
        vectors = self.embedding / STANDARDIZATION_SCALE
        weights = self.output.compute_weights(slice(None), vectors)
        similarities = self._compute_similarities(inputs, slice(None))
        if self.lookahead:
            parent_scores, subtree_scores = self.lookahead(hidden, vectors, similarities)

        def decode_step(
            previous_tokens: Tensor, state: DecoderState
        ) -> tuple[Tensor, DecoderState]:
            term_indices, hidden, cell = state
            decoder_outputs, (hidden, cell) = self.decoder(
                self.embedding[previous_tokens, None], (hidden[None], cell[None])
            )
            mask = source_mask[term_indices]
            attended = self._apply_attention(
                decoder_outputs, encoder_states[term_indices], mask, mask[:, :1]
            )
            logits = self.output(attended, weights, similarities, term_indices)
            if self.lookahead:
                logits += _combine_lookahead_scores(
                    parent_scores[term_indices, previous_tokens], subtree_scores[term_indices]
                )
            return logits.log_softmax(dim=1), (term_indices, hidden[0], cell[0])

        return decode_step, (self.move_to_model(torch.arange(len(inputs))), hidden, cell)

    def list_valid_sequences(self) -> Iterable[TokenSequence]:
        for concept_index in self._concept_by_token[1:]:
            for path in self.graph.list_paths(concept_index, self.options.length):
                if all(index in self._token_by_concept for index in path):
                    yield self._tokenize_path(path)

    def detokenize_path(self, sequence: TokenSequence) -> tuple[int, ...]:
        return tuple(
            self._concept_by_token[token] for token in sequence[:: -1 if self.is_reversed else 1]
        )

    def _tokenize_path(self, path: tuple[int, ...]) -> TokenSequence:
        return tuple(self._token_by_concept[i] for i in path[:: -1 if self.is_reversed else 1])

    def _register_children(self, unit_vectors: Tensor) -> None:
        parent_tokens: list[list[int]] = [[] for _ in range(self.graph.concept_count)]
        sums = np.zeros((self.vocabulary_size, unit_vectors.shape[1]), np.float32)
        child_vectors = unit_vectors.numpy()
        for child, parent in np.unique(self.graph.edges[:, :2], axis=0).tolist():
            parent_tokens[child].append(token := self._token_by_concept[parent])
            sums[token] += child_vectors[child]
        self.register_transient_buffers(
            child_vector_sums=torch.from_numpy(sums),
            parent_tokens=pad_sequences(parent_tokens, END_TOKEN),
        )

    def _run_encoder(self, sources: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the state of each source step, the steps' mask, and the final LSTM state."""
        source_mask = sources.any(dim=2)
        source_mask[:, 0] = True
        packed_steps = pack_sequences(sources, source_mask)
        encoder_states, (hidden, cell) = self.encoder(
            packed_steps._replace(data=self.dropout(packed_steps.data))
        )
        return unpack_sequences(encoder_states, sources.shape[1]), source_mask, hidden[0], cell[0]

    def _apply_attention(
        self,
        decoder_outputs: Tensor,
        encoder_states: Tensor,
        source_mask: Tensor,
        step_mask: Tensor,
    ) -> Tensor:
        """Return tanh(W[context; state] + b), of shape (unmasked steps, hidden size)."""
        features = [decoder_outputs[step_mask]]
        if self.options.attention:
            attention_logits = (decoder_outputs @ encoder_states.transpose(1, 2)).masked_fill(
                ~source_mask[:, None], -torch.inf
            )
            features.insert(0, (attention_logits.softmax(dim=2) @ encoder_states)[step_mask])
        return torch.tanh(self.attention_output(torch.cat(features, dim=1)))

    def _compute_similarities(
        self, sources: Tensor, tokens: Tensor | slice, children: Tensor | None = None
    ) -> list[Tensor]:
        """Return a (terms, tokens) similarity for each gate of the output layer.

        In training, `children` are the terms' own concepts, which are hidden as a new term's are.
        """
        similarities = []
        last_steps = (sources.any(dim=2).sum(dim=1) - 1).clamp(min=0)
        name_vectors = sources[self.move_to_model(torch.arange(len(sources))), last_steps]
        if self.options.tied:
            vectors = self.embedding[tokens]
            similarities.append(self.dropout(name_vectors) @ vectors.T / STANDARDIZATION_SCALE)
        if self.options.pointer:
            # The fourth power suppresses all labels but those that match a lemma or head word.
            cosines = functional.normalize(sources, dim=2) @ self.label_vectors[tokens].T
            similarities.append(_POINTER_SCALE * cosines.amax(dim=1).pow(4))
        if self.options.siblings:
            cosines = self._compute_sibling_cosines(name_vectors, tokens, children)
            similarities.append(_SIBLING_SCALE * cosines)
        if children is None or not similarities:
            return similarities
        is_own_token = (
            children[:, None] == functional.pad(self.token_concepts, (1, 0), value=-1)[tokens]
        )
        return [similarity.masked_fill(is_own_token, 0) for similarity in similarities]

    def _compute_sibling_cosines(
        self, name_vectors: Tensor, tokens: Tensor | slice, children: Tensor | None
    ) -> Tensor:
        """Return each term's cosine with the mean of each token's children, apart from itself."""
        sums = self.child_vector_sums[tokens]
        products, squared_norms = functional.normalize(name_vectors) @ sums.T, sums.square().sum(1)
        if children is not None:
            is_parent = products.new_zeros(len(children), self.vocabulary_size)
            is_parent.scatter_(1, self.parent_tokens[children], 1)[:, END_TOKEN] = 0
            is_parent = is_parent[:, tokens]
            # For a unit vector x, |s - x|^2 = |s|^2 - 2 x.s + 1 and x.(s - x) = x.s - 1.
            squared_norms = squared_norms + is_parent * (1 - 2 * products)
            products = products - is_parent
        return products * squared_norms.clamp(min=0.01).rsqrt()

    def _encode_sources(self, terms: Sequence[Term], use_cache: bool = False) -> Tensor:
        """Return zero-padded vectors of shape (terms, source steps, dimensions).

        The last step before the padding is the mean of the term's names.
        """
        rows = []
        for term in terms:
            names, row = EncoderInput.from_item(term).names, []
            if self.options.lemmas and len(names) > 1:
                row += [EncoderInput((name,)) for name in names[:MAX_LEMMAS]]
            if self.options.pointer:
                head_words = [words[-1] for words in map(str.split, names) if len(words) > 1]
                row += [
                    EncoderInput((head,))
                    for head in list(dict.fromkeys(head_words))[:MAX_HEAD_WORDS]
                ]
            if self.options.definition and term.definition:
                row.append(EncoderInput((" ".join(re.findall(r"\w+", term.definition)),)))
            rows.append([*row, EncoderInput(names)])
        step_count = 1 + MAX_LEMMAS * self.options.lemmas + self.options.definition
        step_count += MAX_HEAD_WORDS * self.options.pointer
        vectors = self.graph.encode_texts([text for row in rows for text in row], use_cache)
        sources = vectors.new_zeros(len(rows), step_count, vectors.shape[1])
        sources[torch.arange(step_count) < torch.tensor([[len(row)] for row in rows])] = (
            self.graph.standardize_vectors(vectors)
        )
        return sources

    def _get_category(self, concept_index: int) -> str:
        """Return the concept's lexname or, if it has none, its branch below the root."""
        concept = self.graph.taxonomy.sorted_concepts[concept_index]
        return concept.category or self.graph.taxonomy.path(concept.id)[:2][-1]


def _combine_lookahead_scores(end_scores: Tensor, subtree_scores: Tensor) -> Tensor:
    """Put `end_scores` in column 0, which is `END_TOKEN` in a sampled vocabulary too."""
    return torch.cat([end_scores[:, None], subtree_scores[:, 1:]], dim=1)


class ReversedHypo2PathModel(Hypo2PathModel):
    is_reversed = True

    def compute_scores(self, inputs: Tensor) -> Tensor:
        is_constrained = self.options.decoding == "constrained"
        return (
            self.compute_validation_scores(inputs)
            if is_constrained
            else super().compute_scores(inputs)
        )

    def compute_validation_scores(self, inputs: Tensor) -> Tensor:
        """Score only the first token: under constrained decoding, each has a valid completion."""
        decode_step, state = self.create_decoder(inputs)
        start_tokens = self.move_to_model(torch.full((len(inputs),), END_TOKEN))
        log_probabilities, _ = decode_step(start_tokens, state)
        return self.scatter_scores(log_probabilities[:, 1:].exp(), self.token_concepts)


class _Generator(PathDecodingMethod):
    version = "2"

    @classmethod
    def uses_definitions(cls, options: GeneratorOptions) -> bool:
        return options.definition


class Hypo2Path(_Generator):
    """Generates the path from the root down to the parent."""

    options_class, model_class = Hypo2PathOptions, Hypo2PathModel


class Hypo2PathRev(_Generator):
    """Generates the path from the parent up to the root."""

    options_class, model_class = GeneratorOptions, ReversedHypo2PathModel
    reason = "the start of a generated path"


@dataclass(frozen=True)
class Hypo2HyperOptions(GeneratorOptions):
    length: int = 1


class Hypo2Hyper(Hypo2PathRev):
    """Generates the parent alone."""

    options_class = Hypo2HyperOptions
    reason = "the generated parent"
