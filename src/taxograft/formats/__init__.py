"""Readers and writers for taxonomy files, and readers for the terms to place."""

from taxograft.formats.detection import load
from taxograft.formats.term_records import read_frame_terms
from taxograft.formats.terms import read_queries, read_terms

__all__ = ["load", "read_frame_terms", "read_queries", "read_terms"]
