"""Word-based similarity and mentions."""
