"""The registry of parent-ranking methods. Each method is imported on first use."""

from dataclasses import replace
from importlib import import_module

from taxograft.encoders import EncoderInput
from taxograft.encoders.device import CPU
from taxograft.errors import MissingExtraError, TaxograftError
from taxograft.methods.base import (
    Assessment,
    IncrementalMethod,
    Method,
    MethodResources,
    Suggestion,
    TrainingConfig,
)
from taxograft.taxonomy import Taxonomy
from taxograft.utils.cache import compute_content_key

__all__ = [
    "CLASSIFIER_METHOD",
    "METHODS",
    "Assessment",
    "IncrementalMethod",
    "Method",
    "MethodResources",
    "Suggestion",
    "TrainingConfig",
    "fit_or_restore_method",
    "get_method_class",
]

METHODS = {
    "ranker": "ranker.method:Ranker",
    "thorough": "thorough.method:Thorough",
    "nearest-concept": "nearest:NearestConcept",
    "nearest-sibling": "nearest:NearestSibling",
    "closest-vector": "nearest:ClosestVector",
    "closest-cohyponym": "nearest:ClosestCohyponym",
    "hypo2path": "neural.generator:Hypo2Path",
    "hypo2path-rev": "neural.generator:Hypo2PathRev",
    "hypo2hyper": "neural.generator:Hypo2Hyper",
    "path-encoder": "neural.path_encoder:PathEncoder",
    "transe": "neural.transe:TransE",
    "m3gm": "neural.m3gm:M3GM",
    "crim": "neural.crim:Crim",
    "text2edges": "neural.text2edges:Text2Edges",
    "recurrent-projection": "neural.recurrent:RecurrentProjection",
}
"""Maps each method name to "module:class", relative to this package."""
CLASSIFIER_METHOD = "classifier"
"""The method that files items. It is not in `METHODS`, since it does not place concepts."""


def get_method_class(name: str) -> type[Method]:
    """Import and return the class that `METHODS` registers under `name`."""
    locations = {**METHODS, CLASSIFIER_METHOD: "classifier.method:ItemClassifier"}
    if name not in locations:
        raise TaxograftError(f"There is no method {name!r}. Choose from: {', '.join(METHODS)}.")
    module_name, _, class_name = locations[name].partition(":")
    try:
        method_class: type[Method] = getattr(import_module(f"{__name__}.{module_name}"), class_name)
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "transformers"):
            raise
        raise MissingExtraError(f"The method {name}", "torch") from error
    return method_class


def fit_or_restore_method(
    method_class: type[Method],
    taxonomy: Taxonomy,
    resources: MethodResources,
    training: TrainingConfig,
) -> Method:
    """Restore the fitted method from the cache, or fit it and cache its state."""
    cache_key = compute_content_key(
        method_class.__name__,
        method_class.version,
        training.options.get_training_values(),
        resources.encoder.key,
        taxonomy.fingerprint,
        [concept.category for concept in taxonomy.sorted_concepts],
        training.seed,
        [
            (EncoderInput.from_item(q.term), q.term.relation, q.parents)
            for q in training.validation_queries
        ],
        None if training.edges is None else sorted(training.edges),
    )
    if training.examples:
        examples = [(EncoderInput.from_item(q.term), q.parents) for q in training.examples]
        cache_key = compute_content_key(cache_key, examples)
    if resources.device != CPU:  # A GPU generates different random numbers from the same seed.
        cache_key = compute_content_key(cache_key, "gpu")
    if (state := resources.cache.load_arrays(cache_key)) is not None:
        return method_class.from_state(taxonomy, resources, training.options, state)
    method = method_class.fit(taxonomy, resources, replace(training, cache_key=cache_key))
    resources.cache.store_arrays(cache_key, method.get_state())
    return method
