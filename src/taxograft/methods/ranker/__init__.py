"""The default method, which retrieves candidate parents and scores them. See docs/ranker.md.

A node is a concept's index in the taxonomy's canonical order, or the virtual root, which follows
the last concept and represents the top level. A view is one similarity measure between terms and
concepts. A span is the portion of a text that a vector encodes.
"""
