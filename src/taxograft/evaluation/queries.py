"""Select the terms to evaluate on, and the taxonomy that does not reveal their parents."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from taxograft.errors import TaxograftError
from taxograft.formats.stated_positions import strip_stated_position
from taxograft.taxonomy import Query, Taxonomy, normalize_label
from taxograft.taxonomy.splits import find_additions, find_query_concepts, hold_out_leaves

logger = logging.getLogger(__name__)

# In a random sample of concepts, fewer than this share are under another one by chance.
MIN_NESTED_SHARE = 0.05


def select_queries(
    taxonomy: Taxonomy, test: Sequence[Query] | None, against: Taxonomy | None, seed: int
) -> tuple[str, Taxonomy, Sequence[Query]]:
    """Return the source of the queries, the taxonomy to fit on, and the queries."""
    if test is not None and against is not None:
        raise TaxograftError("Give test terms or a later release, not both.")
    if test is not None:
        query_source, taxonomy, queries = "test", _remove_test_concepts(taxonomy, test), test
        # A parent or path column of a test term would reveal its answer.
        queries = [replace(query, term=strip_stated_position(query.term)) for query in queries]
        empty_message = "There are no test terms."
    elif against is not None:
        query_source, queries = "release", find_additions(taxonomy, against)
        empty_message = (
            "The later release adds no term under a concept of this one. Give the older first."
        )
    else:
        query_source, (taxonomy, queries) = "held-out", hold_out_leaves(taxonomy, seed)
        empty_message = "No concept has a parent, so none can be held out. Give test terms instead."
    if not queries:
        raise TaxograftError(empty_message)
    term_ids = {query.term.id for query in queries}
    if unanswerable_count := sum(
        bool(q.parents) and not any(id in taxonomy or id in term_ids for id in q.parents)
        for q in queries
    ):
        logger.warning(
            "%d of %d terms have no expected parent in the taxonomy and count as incorrect.",
            unanswerable_count,
            len(queries),
        )
    return query_source, taxonomy, queries


def has_nested_queries(taxonomy: Taxonomy, queries: Sequence[Query]) -> bool:
    """Whether the queries come in families, as the additions of a release do."""
    new_ids = {query.term.id for query in queries} - taxonomy.keys()
    nested_count = sum(not new_ids.isdisjoint(query.parents) for query in queries)
    return nested_count >= MIN_NESTED_SHARE * len(queries)


def remove_test_items(examples: Sequence[Query], test: Sequence[Query]) -> Sequence[Query]:
    """Remove the examples that have a test item's title, since they would leak its category."""
    titles = {normalize_label(query.term.label) for query in test}
    kept = [query for query in examples if normalize_label(query.term.label) not in titles]
    if not kept:
        raise TaxograftError("Every example is a test item. Give other items as the examples.")
    if leaked_count := len(examples) - len(kept):
        logger.warning("Leaving out %d example(s) that are test items.", leaked_count)
    return kept


def _remove_test_concepts(taxonomy: Taxonomy, test: Sequence[Query]) -> Taxonomy:
    """Remove the test terms from `taxonomy`, where they would leak the expected parents."""
    leaked_ids = {id for query in test for id in find_query_concepts(taxonomy, query)}
    if not leaked_ids:
        return taxonomy
    logger.warning(
        "Removing %d test term(s) and their descendants from the taxonomy.", len(leaked_ids)
    )
    if not (remaining_taxonomy := taxonomy.without(leaked_ids)):
        raise TaxograftError("The test terms are the taxonomy's roots, so no concept remains.")
    return remaining_taxonomy
