"""Programs and data that some tests need, and that pip does not install."""

import os

import pytest


def require_path(path, reason):
    """Return `path`. If it is missing, skip the test with `reason`, or fail it in CI."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path
