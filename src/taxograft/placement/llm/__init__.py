"""Revise the ranker's placements and findings with the answers of the user's LLM."""
