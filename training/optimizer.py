"""Train a `ScoringNetwork` with PyTorch, which is several times as fast as NumPy at this size."""

from itertools import pairwise

import numpy as np
import torch

from taxograft.methods.ranker.network import ScoringNetwork, TrainingExamples

LEARNING_RATE = 3e-3


def train_network(
    weighted_sets,
    feature_names,
    hidden_sizes,
    step_count,
    batch_size,
    weight_decay=0.2,
    dropout=0.0,
    seed=0,
):
    """Return a network trained on `(weight, examples)` pairs, with the ranker's listwise loss.

    A weight, for the whole set or for each example, multiplies the probability of being sampled.
    """
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    rows = [(examples, i) for _, examples in weighted_sets for i in range(len(examples.features))]
    weights = np.concatenate([np.full(len(e.features), w, float) for w, e in weighted_sets])
    print(f"Training on {len(rows):,} examples.", flush=True)

    def load_batch(indices):
        selected = [rows[index] for index in indices]
        return TrainingExamples(
            *(torch.from_numpy(np.array([e[field][i] for e, i in selected])) for field in range(3))
        )

    # Systematic sampling uses each example almost exactly in proportion to its weight.
    positions = np.linspace(0, weights.sum(), step_count * batch_size, endpoint=False)
    order = rng.permutation(np.searchsorted(np.cumsum(weights), positions, "right"))
    sample = load_batch(order[:4000])
    values = sample.features.flatten(0, 1).float()
    values = values[values.any(dim=1)]  # Drop the padding.
    means, scales = values.mean(dim=0), 1 / (values.std(dim=0) + 0.1)
    output_count = sample.target_mask.shape[1] // sample.features.shape[1]
    widths = (len(feature_names), *hidden_sizes, output_count)
    layers = torch.nn.ModuleList(torch.nn.Linear(*shape) for shape in pairwise(widths))
    optimizer = torch.optim.AdamW(
        layers.parameters(), LEARNING_RATE, (0.9, 0.99), weight_decay=weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 50, 1 - step / step_count)
    )
    for indices in order.reshape(step_count, batch_size):
        batch = load_batch(indices)
        activations = batch.features.float().sub_(means)
        # Each example keeps or drops a feature for all its candidates, which the softmax compares.
        activations *= torch.dropout(scales.expand(batch_size, 1, -1), dropout, train=True)
        with torch.autocast("cpu", torch.bfloat16):
            for layer in layers[:-1]:
                activations = layer(activations).relu_()
        _compute_loss(layers[-1](activations.float()).flatten(1), batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    arrays = [p.detach().t().contiguous().numpy() for p in layers.parameters()]
    return ScoringNetwork(means.numpy(), scales.numpy(), arrays, tuple(feature_names))


def _compute_loss(logits, batch):
    """Return the mean of -log P(any correct class). The "none" class has the logit 0."""
    logits = torch.nn.functional.pad(logits.masked_fill(~batch.candidate_mask, -1e4), (0, 1))
    target_mask = torch.column_stack([batch.target_mask, ~batch.target_mask.any(dim=1)])
    return (logits.logsumexp(1) - logits.masked_fill(~target_mask, -1e4).logsumexp(1)).mean()
