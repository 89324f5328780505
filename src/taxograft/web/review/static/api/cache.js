// A cache of term details. Terms are prefetched, so that the next one is displayed without delay.

import { getJson } from "./client.js";
import { getExpectedVersion } from "./store.js";

const MAX_CACHED_TERMS = 50;

const cacheEntries = new Map();
let requestCount = 0;

// The key includes the version, so that the previous version is still cached after an undo.
const getCacheKey = (id, version = getExpectedVersion(id)) => `${id} ${version}`;

/** Returns the term as it was last fetched. Its suggestions may be stale. */
export const getCachedTerm = (id) => cacheEntries.get(getCacheKey(id))?.term;
export const evictTerm = (id) => cacheEntries.delete(getCacheKey(id));

/** Fetches term `id` into the cache, and evicts the oldest entry if the cache is full. */
export async function fetchTerm(id) {
  const requestNumber = ++requestCount;
  const term = await getJson("term", { id });
  const key = getCacheKey(id, term.version);
  // Responses can arrive out of order, and an older one must not replace a newer one.
  if (cacheEntries.get(key)?.requestNumber > requestNumber) return;
  cacheEntries.delete(key);
  cacheEntries.set(key, { term, requestNumber });
  if (cacheEntries.size > MAX_CACHED_TERMS) cacheEntries.delete(cacheEntries.keys().next().value);
}

/**
 * Fetches the `ids` that are uncached or in `changedIds`. Failures are ignored, because a term is
 * fetched again when it becomes the current term.
 */
export function prefetchTerms(ids, changedIds) {
  for (const id of new Set(ids)) {
    if (id && (!getCachedTerm(id) || changedIds.has(id))) fetchTerm(id).catch(() => {});
  }
}
