"""Taxonomies with one row per concept: tables, workbooks, path lists and outlines."""
