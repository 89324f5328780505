"""The sampled softmax, which scores a batch's targets and only a sample of the other classes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class ClassSample(NamedTuple):
    classes: Tensor
    corrections: Tensor
    """The value to add to each class's logit, which keeps the softmax's denominator unbiased."""
    target_indices: Tensor
    """The index of each target in `classes`."""


def sample_classes(targets: Tensor, class_count: int, sample_count: int) -> ClassSample:
    """Return the distinct `targets` and `sample_count` other classes.

    If `class_count` is at most twice `sample_count`, every class is returned.
    """
    device = targets.device
    if class_count <= 2 * sample_count:
        classes = torch.arange(class_count, device=device)
        return ClassSample(classes, torch.zeros(class_count, device=device), targets)
    target_classes, target_indices = torch.unique(targets, return_inverse=True)
    other_classes = torch.randperm(class_count, device=device)
    other_classes = other_classes[~torch.isin(other_classes, target_classes)]
    classes = torch.cat([target_classes, other_classes[:sample_count]])
    corrections = torch.zeros(len(classes), device=device)
    corrections[len(target_classes) :] = math.log(max(len(other_classes) / sample_count, 1))
    return ClassSample(classes, corrections, target_indices)
