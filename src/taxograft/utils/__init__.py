"""General utilities, which are independent of taxonomies."""
