"""Prepare the placer on first use, and keep it consistent with the taxonomy's current version."""

import asyncio
from collections.abc import Callable
from itertools import count
from threading import Lock
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from mcp.server.mcpserver import Context

from taxograft.mcp.snapshots import Snapshot, SnapshotLoader
from taxograft.methods import IncrementalMethod
from taxograft.placement import Placer, PlacerSettings
from taxograft.placement.requests import MAX_CONCURRENT_REQUESTS
from taxograft.taxonomy import Taxonomy

T = TypeVar("T")

# The method is fitted again once this share of the concepts has been added or removed.
_MAX_ADOPTED_SHARE = 0.1
_PROGRESS_INTERVAL_SECONDS = 1


class ModelRunner:
    """Runs the calls that need the model on worker threads, and reports their progress."""

    def __init__(self, loader: SnapshotLoader, settings: PlacerSettings) -> None:
        self._loader, self._lock = loader, Lock()
        self._settings: PlacerSettings = {**settings, "progress": self._record_progress}
        self._has_saved_model = settings.get("model") is not None
        self._taxonomy: Taxonomy | None = None
        self._placer: Placer | None = None
        self._fitted_ids: set[str] = set()
        self._progress_message = ""
        # Slow calls must not exhaust the default limiter, which the transport also uses.
        self._limiter = CapacityLimiter(MAX_CONCURRENT_REQUESTS)

    async def run_call(self, function: Callable[[Snapshot, Placer], T], context: Context) -> T:
        """Return `function(snapshot, placer)`. If cancelled, it still finishes, for a retry."""

        async def report_progress() -> None:
            # Progress must increase, and each step has its own total, so this counts seconds.
            for seconds in count(_PROGRESS_INTERVAL_SECONDS, _PROGRESS_INTERVAL_SECONDS):
                await asyncio.sleep(_PROGRESS_INTERVAL_SECONDS)
                await context.report_progress(seconds, message=self._progress_message or None)

        reporter = asyncio.create_task(report_progress())
        try:
            return await to_thread.run_sync(
                lambda: function(*self._prepare_placer()),
                abandon_on_cancel=True,
                limiter=self._limiter,
            )
        finally:
            reporter.cancel()

    def _prepare_placer(self) -> tuple[Snapshot, Placer]:
        with self._lock:
            snapshot = self._loader.load_snapshot()
            taxonomy, first_taxonomy = snapshot.taxonomy, self._loader.first_taxonomy
            if self._placer is None and self._has_saved_model and first_taxonomy:
                self._placer = Placer(first_taxonomy, **self._settings)
                self._taxonomy = first_taxonomy
            if self._placer is None or taxonomy is not self._taxonomy:
                self._placer, self._taxonomy = self._update_placer(taxonomy), taxonomy
            return snapshot, self._placer

    def _update_placer(self, taxonomy: Taxonomy) -> Placer:
        if self._placer and isinstance(self._placer.fitted_model.method, IncrementalMethod):
            changed_count = len(self._fitted_ids.symmetric_difference(taxonomy))
            if self._has_saved_model or changed_count <= _MAX_ADOPTED_SHARE * len(taxonomy):
                return self._placer.adopting(taxonomy)
        placer = Placer(taxonomy, **self._settings)
        self._fitted_ids = set(taxonomy)
        return placer

    def _record_progress(self, step: str, done: int, total: int) -> None:
        self._progress_message = f"{step}: {done / total:.0%}" if done < total else ""
