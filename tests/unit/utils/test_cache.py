"""Cache hits, eviction, and recovery from corrupt or unwritable cache files."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from taxograft import Placer, Taxonomy
from taxograft.utils.cache import Cache


@pytest.fixture
def fit_and_place(drinks_taxonomy, encoder, tmp_path):
    def fit_and_place(taxonomy=drinks_taxonomy, cache=tmp_path):
        """Return the progress report count of each fitting step, and a term's candidates."""
        step_counts = Counter()

        def record_progress(step, done_count, total_count):
            step_counts[step] += 1

        placer = Placer(taxonomy, encoder=encoder, cache=cache, progress=record_progress)
        return dict(step_counts), placer.place("mocha")[0].candidates

    return fit_and_place


def test_cache_hit_skips_fitting_and_returns_same_candidates(fit_and_place):
    step_counts, candidates = fit_and_place()
    assert {"Encoding", "Learning"} <= step_counts.keys()
    assert fit_and_place() == ({}, candidates)


def test_only_edited_concept_is_encoded_again(fit_and_place, drinks_taxonomy, encoder, monkeypatch):
    fit_and_place()
    calls, encode = [], encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda texts, *_: calls.append(texts) or encode(texts))
    concepts = (replace(c, label="cava") if c.id == "D40" else c for c in drinks_taxonomy.values())
    fit_and_place(Taxonomy(concepts))
    assert [text.names[0] for text in calls[0]] == ["cava"]


def test_full_cache_evicts_least_recently_used_entries(tmp_path, monkeypatch):
    monkeypatch.setattr("taxograft.utils.cache.MAX_CACHE_BYTES", 45_000)
    cache, stale_temporary_path = Cache(tmp_path), tmp_path / ".killed.tmp"
    stale_temporary_path.touch()
    os.utime(stale_temporary_path, (0, 0))
    for index in range(7):
        cache.store_arrays(str(index), {"a": np.full(10_000, index, dtype=np.int8)})
        os.utime(tmp_path / f"{index}.arrays", (index, index))
        assert not cache.load_arrays("0")["a"].any()
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["0", "4", "5", "6"]


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: b"",
        lambda data: b"garbage" * 1000,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9000] + bytes(5000) + data[-4000:],
    ],
)
def test_corrupt_cache_is_rebuilt(fit_and_place, tmp_path, corrupt_bytes):
    _, candidates = fit_and_place()
    for path in tmp_path.iterdir():
        path.write_bytes(corrupt_bytes(path.read_bytes()))
    step_counts, rebuilt_candidates = fit_and_place()
    assert "Learning" in step_counts and rebuilt_candidates == candidates
    assert fit_and_place() == ({}, candidates)


def test_unwritable_cache_does_not_change_results(fit_and_place, write_file):
    assert fit_and_place(cache=write_file("a file", "x")) == fit_and_place()
