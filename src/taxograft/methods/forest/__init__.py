"""Rank the parents of each term of a flat list among the other terms, without a taxonomy."""
