"""Build a first taxonomy from a flat list of terms."""
