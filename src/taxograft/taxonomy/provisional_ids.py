"""Provisional ids such as new:1, which name a term until it is added to the taxonomy."""

import re
from collections.abc import Container, Iterator
from itertools import count

_PROVISIONAL_ID = re.compile(r"new:\d+", re.IGNORECASE)


def is_provisional_id(id: object) -> bool:
    return isinstance(id, str) and _PROVISIONAL_ID.fullmatch(id) is not None


def generate_provisional_ids(*used_ids: Container[str]) -> Iterator[str]:
    """Yield new:1, new:2 and so on, skipping the ids in any of the containers."""
    candidates = (f"new:{number}" for number in count(1))
    return (id for id in candidates if not any(id in ids for ids in used_ids))
