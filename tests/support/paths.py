"""Directories that tests read from."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests" / "data" / "format-1"
FORMAT_2_DIRECTORY = FORMAT_1_DIRECTORY.with_name("format-2")
