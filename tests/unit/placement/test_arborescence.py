"""The best cycle-free choice of parents."""

import itertools
import random

import pytest

from taxograft.placement.arborescence import select_acyclic_parents


def is_acyclic(parents):
    def reaches_root(term):
        for _ in parents:
            term = parents.get(term)
        return term not in parents

    return all(map(reaches_root, parents))


def test_cycle_is_broken_where_least_weight_is_lost():
    # Keeping the strongest link, from "a" to "b", would give a total of only 0.6.
    weights = {"a": {"b": 0.55, "root": 0.45}, "b": {"a": 0.5, "root": 0.05}}
    assert select_acyclic_parents(weights) == {"a": "root", "b": "a"}


@pytest.mark.parametrize("seed", range(60))
def test_selection_equals_exhaustive_search(seed):
    rng, terms = random.Random(seed), "abcdef"
    weights = {
        term: {None: 0.2 * rng.random()} | {p: rng.random() for p in rng.sample(terms, 3)}
        for term in terms
    }

    def sum_weights(parents):
        return sum(weights[term][parents[term]] for term in terms)

    choices = (dict(zip(terms, c, strict=True)) for c in itertools.product(*weights.values()))
    expected_total = max(sum_weights(parents) for parents in choices if is_acyclic(parents))
    selected = select_acyclic_parents(weights)
    assert is_acyclic(selected) and sum_weights(selected) == pytest.approx(expected_total)


def test_long_cycle_needs_no_recursion():
    weights = {str(i): {str((i + 1) % 5000): 0.9, None: 0.1 * (i == 7)} for i in range(5000)}
    assert [t for t, parent in select_acyclic_parents(weights).items() if parent is None] == ["7"]
