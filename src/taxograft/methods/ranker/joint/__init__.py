"""Rank existing concepts and the other terms of a batch together. See docs/ranker.md.

Here the nodes continue after the virtual root, with one for each term of the batch. A term's
candidates are its best existing parents, followed by its likeliest parents in the batch.
"""
