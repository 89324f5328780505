"""Measures a method's accuracy and calibration, and analyses its errors."""

from taxograft.evaluation.evaluator import Evaluation, evaluate
from taxograft.evaluation.metrics import Scores

__all__ = ["Evaluation", "Scores", "evaluate"]
