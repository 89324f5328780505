"""Decoding, position-tracking parsers and byte-preserving edits."""
