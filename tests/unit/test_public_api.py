"""The package's lazy exports."""

import taxograft


def test_every_public_name_resolves():
    assert [getattr(taxograft, name).__name__ for name in taxograft.__all__] == taxograft.__all__
