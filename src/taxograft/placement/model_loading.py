"""Fit a method, or load a saved model and check that it matches the taxonomy and the encoder."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from taxograft.encoders import Encoder, EncoderSource, load_encoder
from taxograft.encoders.device import CPU, check_device
from taxograft.encoders.hub import BASELINE_ENCODER, DEFAULT_ENCODER, LARGE_ENCODER
from taxograft.encoders.language import load_encoder_for_language
from taxograft.errors import ModelError, TaxograftError
from taxograft.llm.settings import LlmSettings
from taxograft.methods import (
    CLASSIFIER_METHOD,
    Method,
    MethodResources,
    TrainingConfig,
    fit_or_restore_method,
    get_method_class,
)
from taxograft.methods.metadata import ModelMetadata
from taxograft.methods.persistence import read_metadata, read_weights
from taxograft.taxonomy import Edge, Query, Taxonomy
from taxograft.taxonomy.graph import READER_VERSION, READING_WITHOUT_OVERRIDES
from taxograft.taxonomy.splits import find_query_concepts
from taxograft.utils.cache import Cache
from taxograft.utils.progress import ProgressCallback, ignore_progress

logger = logging.getLogger(__name__)

_METHOD_BY_EFFORT = {"fast": "ranker", "thorough": "thorough"}
# With the effort "thorough", the classifier concatenates these encoders for an English taxonomy.
_THOROUGH_ITEM_ENCODERS = (DEFAULT_ENCODER, LARGE_ENCODER)


class PlacerSettings(TypedDict, total=False):
    """The keyword arguments of `Placer`, which documents them."""

    effort: str | None
    method: str | None
    options: Mapping[str, object]
    model: str | PathLike[str] | None
    encoder: EncoderSource
    language: str | None
    names_only: bool
    seed: int
    valid: Sequence[Query]
    edges: Sequence[Edge] | None
    cache: str | PathLike[str] | None
    progress: ProgressCallback
    device: str
    llm: str | LlmSettings | None
    examples: Any


class FittedModel(NamedTuple):
    method: Method
    resources: MethodResources
    metadata: ModelMetadata
    visible_taxonomy: Taxonomy
    """The part of the taxonomy that the method was fitted on."""
    taxonomy: Taxonomy
    """The whole taxonomy. For a saved model, it is as the model's reader version read it."""


def prepare_model(taxonomy: Taxonomy, settings: PlacerSettings) -> FittedModel:
    """Load the saved model that `settings` names, or else fit a method."""
    if unknown := sorted(settings.keys() - PlacerSettings.__annotations__.keys()):
        raise TypeError(f"Placer got an unexpected keyword argument {unknown[0]!r}.")
    check_device(settings.get("device", CPU))
    method_name = _select_method(settings.get("method"), settings.get("effort"))
    model_directory = settings.get("model")
    if settings.get("examples") is not None and (
        model_directory or method_name != CLASSIFIER_METHOD
    ):
        raise TaxograftError("Examples apply only to classifying items, without a saved model.")
    if model_directory is not None:
        return _load_saved_model(taxonomy, Path(model_directory), method_name, settings)
    return _fit_model(taxonomy, method_name or "ranker", settings)


def _select_method(method_name: str | None, effort: str | None) -> str | None:
    if effort is None:
        return method_name
    if effort not in _METHOD_BY_EFFORT:
        raise TaxograftError(f"effort must be {' or '.join(_METHOD_BY_EFFORT)}, not {effort!r}.")
    if method_name == CLASSIFIER_METHOD:
        return method_name
    if effort != "fast" and method_name not in (None, *_METHOD_BY_EFFORT.values()):
        raise TaxograftError(f"Only the default method has a thorough effort, not {method_name}.")
    return _METHOD_BY_EFFORT[effort] if effort != "fast" or method_name is None else method_name


def _fit_model(taxonomy: Taxonomy, method_name: str, settings: PlacerSettings) -> FittedModel:
    cache, device = Cache(settings.get("cache")), settings.get("device", CPU)
    seed, edges = settings.get("seed", 0), settings.get("edges")
    method_class = get_method_class(method_name)
    options = method_class.options_class().replace_values(settings.get("options") or {})
    names_only = settings.get("names_only") or not method_class.uses_definitions(options)
    visible_taxonomy = _restrict_taxonomy(taxonomy, edges, names_only)
    examples: Sequence[Query] = ()
    if (example_source := settings.get("examples")) is not None:
        from taxograft.placement.examples import convert_examples

        examples = convert_examples(example_source, visible_taxonomy)
    encoder = _select_encoder(visible_taxonomy, method_name, settings, cache)
    provided_queries = settings.get("valid", ())

    def is_leaked(query: Query) -> bool:
        ids = () if method_name == CLASSIFIER_METHOD else find_query_concepts(taxonomy, query)
        return any(id in visible_taxonomy and visible_taxonomy[id].parents for id in ids)

    queries = [query for query in provided_queries if not is_leaked(query)]
    if leaked_count := len(provided_queries) - len(queries):
        message = "Leaving out %d validation term(s) that the taxonomy has already."
        logger.warning(message, leaked_count)
    if names_only:
        queries, examples = _strip_definitions(queries), _strip_definitions(examples)
    resources = MethodResources(encoder, cache, settings.get("progress", ignore_progress), device)
    metadata = ModelMetadata(
        method=method_name,
        options=asdict(options),
        names_only=names_only,
        seed=seed,
        encoders=list(encoder.sources),
        encoder_settings=list(encoder.source_settings),
        encoder_key=encoder.key,
        taxonomy_fingerprint=visible_taxonomy.fingerprint,
        reader_version=READER_VERSION,
        edges=None if edges is None else [list(edge) for edge in edges],
        device=device,
    )
    training = TrainingConfig(seed, queries, edges, options, examples=examples)
    method = fit_or_restore_method(method_class, visible_taxonomy, resources, training)
    return FittedModel(method, resources, metadata, visible_taxonomy, taxonomy)


def _select_encoder(
    taxonomy: Taxonomy, method_name: str, settings: PlacerSettings, cache: Cache
) -> Encoder:
    device = settings.get("device", CPU)
    if source := settings.get("encoder"):
        return load_encoder(source, device=device, cache=cache)
    is_default_method = method_name in (*_METHOD_BY_EFFORT.values(), CLASSIFIER_METHOD)
    english_encoder = DEFAULT_ENCODER if is_default_method else BASELINE_ENCODER
    encoder = load_encoder_for_language(
        taxonomy, settings.get("language"), cache, device, english_encoder
    )
    if method_name == CLASSIFIER_METHOD and settings.get("effort") == "thorough":
        if list(encoder.sources) == [DEFAULT_ENCODER]:
            return load_encoder(_THOROUGH_ITEM_ENCODERS, device=device, cache=cache)
        logger.info("The effort thorough has no larger encoder for this language.")
    return encoder


def _strip_definitions(queries: Sequence[Query]) -> list[Query]:
    return [replace(query, term=replace(query.term, definition="")) for query in queries]


def _load_model_encoder(
    metadata: ModelMetadata, source: EncoderSource, device: str, cache: Cache
) -> Encoder:
    settings = metadata.encoder_settings
    load_source = partial(
        load_encoder, device=device, training_device=metadata.device, cache=cache, settings=settings
    )
    if isinstance(source, Encoder) and source.key != metadata.encoder_key and source.sources:
        source = source.sources  # The same files may match with the model's own settings.
    if source:
        return load_source(source)
    try:
        # A saved model is untrusted input, so an encoder that it names is never downloaded.
        return load_source(metadata.encoders, download=False)
    except ModelError as error:
        names = " and ".join(metadata.encoders)
        message = f"The model's encoder, {names}, is not on this machine. Give it as --encoder."
        raise ModelError(message) from error


def _load_saved_model(
    taxonomy: Taxonomy, directory: Path, method_name: str | None, settings: PlacerSettings
) -> FittedModel:
    stored = read_metadata(directory)
    metadata = stored.metadata
    has_names_only_conflict = settings.get("names_only", False) and not metadata.names_only
    if method_name not in (None, metadata.method) or has_names_only_conflict:
        inputs = "from names only" if metadata.names_only else "with definitions"
        raise TaxograftError(
            f"The model {directory} is {metadata.method}, {inputs}. "
            "Leave out the flags that differ."
        )
    cache, device = Cache(settings.get("cache")), settings.get("device", CPU)
    encoder = _load_model_encoder(metadata, settings.get("encoder"), device, cache)
    resources = MethodResources(encoder, cache, settings.get("progress", ignore_progress), device)
    method_class = get_method_class(metadata.method)
    trained_options = method_class.options_class.from_stored_values(metadata.options)
    options = trained_options.replace_values(settings.get("options") or {})
    if options.get_training_values() != trained_options.get_training_values():
        raise TaxograftError("These options cannot change after training. Train again with them.")
    taxonomy, visible_taxonomy = _find_training_taxonomy(taxonomy, metadata, directory)
    if resources.encoder.key != metadata.encoder_key:
        raise ModelError(
            f"The model {directory} was trained with another encoder: "
            f"{', '.join(metadata.encoders)}. Give that one as --encoder."
        )
    state = read_weights(directory, stored.weights_digest)
    try:
        state = method_class.migrate_state(state, stored.format_version)
        method = method_class.from_state(visible_taxonomy, resources, options, state)
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"tensor {error} is missing" if isinstance(error, KeyError) else error
        raise ModelError(
            f"{directory}: the weights do not match model.json ({cause}). Train it again."
        ) from error
    metadata = replace(metadata, options=asdict(options))
    return FittedModel(method, resources, metadata, visible_taxonomy, taxonomy)


def _find_training_taxonomy(
    taxonomy: Taxonomy, metadata: ModelMetadata, model_directory: Path
) -> tuple[Taxonomy, Taxonomy]:
    """Return the reading of `taxonomy` that matches `metadata`, and its part used in training."""
    edges = None if metadata.edges is None else [Edge(*edge) for edge in metadata.edges]
    reader_versions = [metadata.reader_version]
    if metadata.reader_version < READER_VERSION:
        reader_versions += [READER_VERSION, READING_WITHOUT_OVERRIDES]
    for reader_version in reader_versions:
        with suppress(TaxograftError):  # That version rejects the file, or an edge is missing.
            reading = taxonomy.get_reading(reader_version)
            visible_taxonomy = _restrict_taxonomy(reading, edges, metadata.names_only)
            if visible_taxonomy.fingerprint == metadata.taxonomy_fingerprint:
                if reading.fingerprint != taxonomy.fingerprint:
                    logger.info(
                        "The model %s predates a change to the taxonomy's reader, and uses the "
                        "file as it was read then. Train it again to use all that is read now.",
                        model_directory,
                    )
                return reading, visible_taxonomy
    raise ModelError(
        f"The model {model_directory} was trained on another taxonomy, or on another version of "
        "this one. Train it again."
    )


def _restrict_taxonomy(
    taxonomy: Taxonomy, edges: Sequence[Edge] | None, names_only: bool
) -> Taxonomy:
    """Return only what the method may learn from, which prevents leakage."""
    if edges is not None:
        for child, parent, _ in edges:
            if child not in taxonomy or parent not in taxonomy[child].parents:
                raise TaxograftError(f"The taxonomy has no link from {child} to {parent}.")
        taxonomy = taxonomy.extract_subgraph(edges)
    return taxonomy.strip_definitions() if names_only else taxonomy
