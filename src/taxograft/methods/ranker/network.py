"""A small multilayer perceptron that scores candidates, trained with a listwise softmax loss."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from taxograft.methods.arrays import BoolArray, FloatArray
from taxograft.methods.ranker.columns import Features
from taxograft.utils.progress import ProgressCallback, ignore_progress

HIDDEN_LAYER_SIZES = (96, 32)
DEFAULT_BATCH_SIZE = 32


class TrainingExamples(NamedTuple):
    """Labelled candidate lists.

    `features` has shape (terms, candidates, features). Each candidate contributes one class per
    network output, so both masks have shape (terms, candidates * outputs).
    """

    features: FloatArray
    candidate_mask: BoolArray
    """False for padding and for classes that do not apply."""
    target_mask: BoolArray
    """True for the correct classes."""


@dataclass(frozen=True)
class ScoringNetwork:
    """The input is standardized as `(features - feature_means) * feature_scales`."""

    feature_means: FloatArray
    feature_scales: FloatArray
    weights: list[FloatArray]
    """Alternating weight matrices and biases. The hidden layers use ReLU."""
    feature_names: tuple[str, ...] = ()
    """The input columns, in order."""

    @classmethod
    def initialize_weights(
        cls, examples: TrainingExamples, rng: np.random.Generator
    ) -> "ScoringNetwork":
        """Return an untrained network whose sizes and standardization match `examples`."""
        rows = rng.permutation(len(examples.target_mask))[:4000]
        sample = examples.features[rows].reshape(-1, examples.features.shape[2])
        sample = sample[sample.any(axis=1)].astype(np.float64)  # Drop the padding.
        arrays = [sample.mean(axis=0), 1 / (sample.std(axis=0) + 0.1)]
        output_count = examples.target_mask.shape[1] // examples.features.shape[1]
        for fan_in, fan_out in pairwise((sample.shape[1], *HIDDEN_LAYER_SIZES, output_count)):
            arrays += [rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), np.zeros(fan_out)]
        means, scales, *weights = (array.astype(np.float32) for array in arrays)
        return cls(means, scales, weights)

    def score_features(self, features: Features) -> FloatArray:
        """Return the logits for the columns of `features` that the network was trained on."""
        return self.compute_logits(features.select_columns(self.feature_names))

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Map (terms, candidates, features) to logits of shape (terms, candidates * outputs)."""
        # BLAS rounding depends on the batch, so the input stays 3-D: one product for each term.
        return self._compute_activations(features)[-1].reshape(len(features), -1)

    def interpolate_weights(
        self, other: "ScoringNetwork", other_fraction: float
    ) -> "ScoringNetwork":
        """Return a weighted average with `other`, the network that this one was trained from."""
        pairs = zip(self.weights, other.weights, strict=True)
        return replace(self, weights=[a + other_fraction * (b - a) for a, b in pairs])

    def train_copy(
        self,
        examples: TrainingExamples,
        step_count: int,
        learning_rate: float,
        regularization_strength: float,
        rng: np.random.Generator,
        progress: ProgressCallback = ignore_progress,
        batch_size: int = DEFAULT_BATCH_SIZE,
    ) -> "ScoringNetwork":
        """Return a copy trained with Adam, with weight decay towards this network's weights.

        The learning rate warms up for 20 steps and then decays linearly.
        """
        network = replace(self, weights=[w.copy() for w in self.weights])
        first_moments, second_moments = ([np.zeros_like(w) for w in self.weights] for _ in range(2))
        example_count = len(examples.target_mask)
        epoch_count = step_count * batch_size // example_count + 1
        order = np.concatenate([rng.permutation(example_count) for _ in range(epoch_count)])
        for step in range(1, step_count + 1):
            rows = order[(step - 1) * batch_size : step * batch_size]
            gradients = network.compute_gradients(
                TrainingExamples(*(array[rows] for array in examples))
            )
            step_size = learning_rate * min(step / 20, 1 - (step - 1) / step_count)
            bias_correction = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for weight, initial_weight, gradient, first_moment, second_moment in zip(
                network.weights, self.weights, gradients, first_moments, second_moments, strict=True
            ):
                first_moment += 0.1 * (gradient - first_moment)
                second_moment += 0.01 * (gradient * gradient - second_moment)
                update = bias_correction * first_moment / (np.sqrt(second_moment) + 1e-6)
                weight -= step_size * (update + regularization_strength * (weight - initial_weight))
            progress("Learning", step, step_count)
        return network

    def calibrate_temperature(self, examples: TrainingExamples) -> "ScoringNetwork":
        """Return a copy with the logit scale that minimizes the top candidate's Brier score."""
        logits = np.where(examples.candidate_mask, self.compute_logits(examples.features), -1e4)
        is_correct = examples.target_mask[np.arange(len(logits)), logits.argmax(axis=1)]

        def compute_loss(factor: float) -> float:
            probabilities = compute_probabilities(factor * logits, examples.candidate_mask)
            top_probabilities = probabilities.max(axis=1)
            # The log penalty keeps the factor near 1 when there are few examples.
            return float(np.square(top_probabilities - is_correct).sum() + np.log(factor) ** 2)

        return self.scale_logits(min(np.geomspace(0.4, 2.5, 41).tolist(), key=compute_loss))

    def scale_logits(self, factor: float) -> "ScoringNetwork":
        """Return a copy whose logits are multiplied by `factor`."""
        return replace(self, weights=[*self.weights[:-2], *(factor * w for w in self.weights[-2:])])

    def compute_gradients(self, examples: TrainingExamples) -> list[FloatArray]:
        """Return the gradients of the mean of -log P(any correct class), aligned with `weights`.

        For a list without a correct class, the target is the implicit "none" class.
        """
        rows = examples.features.reshape(-1, len(self.feature_means))
        *inputs, logits = self._compute_activations(rows)
        logits = logits.reshape(examples.target_mask.shape)
        targets = compute_probabilities(logits, examples.target_mask, none_logit=-1e4)
        delta = (compute_probabilities(logits, examples.candidate_mask) - targets) / len(logits)
        delta = delta.reshape(len(inputs[0]), -1)
        delta[np.abs(delta) < 1e-9] = 0  # Their products would be subnormal, which is slow.
        gradients: list[FloatArray] = []
        for layer in reversed(range(len(inputs))):
            gradients[:0] = [inputs[layer].T @ delta, delta.sum(axis=0)]
            if layer:
                delta = np.dot(delta, self.weights[2 * layer].T) * (inputs[layer] > 0)
        return gradients

    def _compute_activations(self, features: FloatArray) -> list[FloatArray]:
        """Return the standardized input, followed by the output of each layer."""
        activations: list[FloatArray] = [features - self.feature_means]
        activations[0] *= self.feature_scales
        for weight, bias in zip(self.weights[::2], self.weights[1::2], strict=True):
            output = activations[-1] @ weight
            output += bias
            is_last = weight is self.weights[-2]
            activations.append(output if is_last else np.maximum(output, 0, out=output))
        return activations


def compute_probabilities(
    logits: FloatArray, mask: BoolArray, none_logit: float = 0.0
) -> FloatArray:
    """Return the row-wise softmax over the classes in `mask` and an implicit "none" class."""
    logits = np.where(mask, logits, -np.inf)
    max_logits = np.maximum(logits.max(axis=1, keepdims=True), none_logit)
    exponentials = np.exp(logits - max_logits)
    totals = exponentials.sum(axis=1, keepdims=True) + np.exp(none_logit - max_logits)
    softmax: FloatArray = exponentials / totals
    return softmax
