"""The generators' output layer, and the lookahead that guides generation from the root."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxograft.methods.neural.model import StoredComponents

_MIN_PROBABILITY = 1e-12


class OutputLayer(nn.Module):
    """Scores tokens by a linear layer, plus gated similarities between the term and each token.

    Most parents have one or two examples. The similarities and the projection of the tokens'
    embeddings let these rare parents share parameters.
    """

    def __init__(
        self,
        hidden_size: int,
        vocabulary_size: int,
        tied_dimensions: int,
        gate_keys: Sequence[str],
    ) -> None:
        """`tied_dimensions` is 0 for no projection. `gate_keys` has a stored key per similarity."""
        super().__init__()
        self.linear = nn.Linear(hidden_size, vocabulary_size)
        self.projection = (
            nn.Linear(tied_dimensions, hidden_size, bias=False) if tied_dimensions else None
        )
        self._gate_keys = gate_keys
        gates = [nn.Linear(hidden_size, 1) for _ in gate_keys]
        for gate in gates:
            nn.init.ones_(gate.bias)
        self.gates = nn.ModuleList(gates)

    def get_stored_components(self) -> StoredComponents:
        components: StoredComponents = {"output": self.linear}
        if self.projection:
            components["tie"] = self.projection
        return components | dict(zip(self._gate_keys, self.gates, strict=True))

    def compute_weights(self, tokens: Tensor | slice, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights and biases of `tokens`, whose embeddings are `vectors`."""
        weight = self.linear.weight[tokens]
        if self.projection:
            weight = weight + self.projection(vectors)
        return weight, self.linear.bias[tokens]

    def forward(
        self,
        states: Tensor,
        weights: tuple[Tensor, Tensor],
        similarities: Sequence[Tensor],
        term_indices: Tensor | slice,
    ) -> Tensor:
        """Return (states, tokens) logits. `term_indices` maps states to rows of `similarities`."""
        logits = functional.linear(states, *weights)
        for gate, similarity in zip(self.gates, similarities, strict=True):
            logits = logits.addcmul(gate(states), similarity[term_indices])
        return logits


class Lookahead(nn.Module):
    """Scores a token by the probability that the parent is that token or one of its descendants.

    Without it, a choice near the root cannot use a term's similarity to a concept far below.
    """

    descendants: Tensor
    descendant_offsets: Tensor

    def __init__(self, output: OutputLayer, paths: Sequence[Sequence[int]]) -> None:
        """`paths` are the token sequences from a root to each training parent."""
        super().__init__()
        self.output = output
        self.hidden = nn.Linear(output.linear.in_features, output.linear.in_features)
        pairs = torch.tensor(sorted({(token, path[-1]) for path in paths for token in path}))
        tokens, descendants = pairs.T.contiguous()
        offsets = torch.searchsorted(tokens, torch.arange(output.linear.out_features))
        self.register_buffer("descendants", descendants, persistent=False)
        self.register_buffer("descendant_offsets", offsets, persistent=False)

    def get_stored_components(self) -> StoredComponents:
        components = self.output.get_stored_components() | {"hidden": self.hidden}
        return {f"lookahead.{key}": component for key, component in components.items()}

    def forward(
        self, term_states: Tensor, vectors: Tensor, similarities: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return (terms, tokens) log-probabilities of being the parent, and of being on its path.

        `vectors` and `similarities` cover the whole vocabulary.
        """
        weights = self.output.compute_weights(slice(None), vectors)
        states = torch.tanh(self.hidden(term_states))
        parent_scores = self.output(states, weights, similarities, slice(None)).log_softmax(dim=1)
        subtree_probabilities = functional.embedding_bag(
            self.descendants,
            parent_scores.exp().T.contiguous(),
            self.descendant_offsets,
            mode="sum",
        )
        return parent_scores, (subtree_probabilities.T + _MIN_PROBABILITY).log().contiguous()
