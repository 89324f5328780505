"""Align the hierarchy that terms bring with them to the taxonomy.

Each node either duplicates a concept, or is new and has a nearest existing ancestor. A network
scores these hypotheses in rounds, and each round sees the last one's results for the node's parent,
siblings and children.
"""
