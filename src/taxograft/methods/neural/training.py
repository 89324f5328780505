"""The training loop of every neural method, with seeding, early stopping and checkpoints."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxograft.methods.base import MethodState, TrainingConfig
from taxograft.methods.neural.model import NeuralModel

logger = logging.getLogger(__name__)

# An epoch repeats the examples of a small taxonomy until it has run this many steps.
MIN_STEPS_PER_EPOCH = 8
AVERAGING_WINDOW_STEPS = 100
CHECKPOINT_SECONDS = 20


def train_model(
    model: NeuralModel, training: TrainingConfig, compute_metric: Callable[[], float] | None
) -> None:
    """Train `model` and keep its best epoch by `compute_metric`, or its last if that is None."""
    resources, options = model.graph.resources, model.options
    run, checkpoint_key = _TrainingRun(model), f"{training.cache_key}-checkpoint"
    if training.cache_key and (checkpoint := resources.cache.load_arrays(checkpoint_key)):
        run.load_checkpoint(checkpoint)
        logger.info("Resuming an interrupted training after epoch %d.", run.epoch)
    last_checkpoint_time = time.monotonic()
    while run.epoch < min(options.epochs, run.best_epoch + options.patience):
        run.epoch += 1
        # Seeding each epoch makes a resumed run equal to an uninterrupted one.
        torch.manual_seed(int(np.random.default_rng([training.seed, run.epoch]).integers(2**62)))
        # PyTorch warns unless these checks are explicitly enabled or disabled.
        with torch.sparse.check_sparse_tensor_invariants(False):
            run.train_epoch()
        run.validate_epoch(compute_metric)
        logger.debug(
            "Epoch %d: best validation score %.4f, in epoch %d.",
            run.epoch,
            run.best_score,
            run.best_epoch,
        )
        if training.cache_key and time.monotonic() - last_checkpoint_time >= CHECKPOINT_SECONDS:
            resources.cache.store_arrays(checkpoint_key, run.get_checkpoint())
            last_checkpoint_time = time.monotonic()
        resources.progress("Training", run.epoch, options.epochs)
    resources.progress("Training", options.epochs, options.epochs)
    model.load_stored_tensors(run.best_weights)
    torch.manual_seed(training.seed)
    model.finalize_training()
    resources.cache.delete_arrays(checkpoint_key)


class _TrainingRun:
    """The optimizers, counters and weight snapshots of a training run."""

    def __init__(self, model: NeuralModel) -> None:
        self.model, self.optimizers = model, model.create_optimizers()
        self.epoch, self.step_count, self.best_epoch, self.best_score = 0, 0, 0, -1.0
        self.best_weights: dict[str, Tensor] = {}
        self.average_weights = (
            _clone_weights(model.collect_stored_tensors()) if model.options.averaging else {}
        )

    def train_epoch(self) -> None:
        self.model.train()
        weights = self.model.collect_stored_tensors()
        min_step_count = self.step_count + MIN_STEPS_PER_EPOCH
        while self.step_count < min_step_count:
            for batch in self.model.sample_batches():
                self.model.zero_grad()
                self.model.compute_gradients(batch)
                for optimizer in self.optimizers:
                    optimizer.step()
                self.step_count += 1
                for name, average in self.average_weights.items():
                    average.lerp_(
                        weights[name], max(1 / AVERAGING_WINDOW_STEPS, 9 / (self.step_count + 8))
                    )

    @torch.no_grad()
    def validate_epoch(self, compute_metric: Callable[[], float] | None) -> None:
        """Score the averaged weights, and record them if they are the best so far."""
        self.model.eval()
        latest_weights = _clone_weights(self.model.collect_stored_tensors())
        self.model.load_stored_tensors(latest_weights | self.average_weights)
        score = compute_metric() if compute_metric else self.epoch
        # An equal score counts as progress: early on, many epochs may all score 0.
        if score >= self.best_score:
            self.best_epoch, self.best_score = self.epoch, score
            self.best_weights = _clone_weights(self.model.collect_stored_tensors())
        self.model.load_stored_tensors(latest_weights)

    def get_checkpoint(self) -> MethodState:
        """Return the run's state as arrays with keys of the form "group/name"."""
        groups = {
            "now": self.model.collect_stored_tensors(),
            "best": self.best_weights,
            "average": self.average_weights,
        }
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for parameter_index, values in optimizer.state_dict()["state"].items():
                groups[f"{optimizer_index} {parameter_index}"] = values
        arrays = {
            f"{group}/{name}": torch.as_tensor(value).cpu().numpy()
            for group, values in groups.items()
            for name, value in values.items()
        }
        return arrays | {
            "run/": np.array([self.epoch, self.step_count, self.best_epoch, self.best_score], float)
        }

    def load_checkpoint(self, state: MethodState) -> None:
        groups: dict[str, dict[str, Any]] = {}
        for key, array in state.items():
            group, _, name = key.partition("/")
            # Only an optimizer's step count is an integer.
            groups.setdefault(group, {})[name] = (
                array.item() if array.dtype.kind == "i" else torch.tensor(array)
            )
        *counters, self.best_score = groups.pop("run")[""].tolist()
        self.epoch, self.step_count, self.best_epoch = map(int, counters)
        self.best_weights = groups.pop("best")
        self.average_weights = {
            name: self.model.move_to_model(w) for name, w in groups.pop("average", {}).items()
        }
        self.model.load_stored_tensors(groups.pop("now"))
        for optimizer_index, optimizer in enumerate(self.optimizers):
            parameter_states = {
                int(group.split()[1]): values
                for group, values in groups.items()
                if group.split()[0] == str(optimizer_index)
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": parameter_states})


def _clone_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: weight.clone() for name, weight in weights.items()}
