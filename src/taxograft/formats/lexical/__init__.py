"""Wordnets and dictionaries."""
