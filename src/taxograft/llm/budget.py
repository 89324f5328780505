"""A limit on the tokens that concurrent requests may use together."""

import math
from threading import Condition


class TokenBudget:
    """A request reserves its worst case before it is sent, and settles its usage afterwards."""

    def __init__(self, limit: int | None) -> None:
        self._available = math.inf if limit is None else limit
        self._reservation_count = 0
        self._condition = Condition()

    def reserve_tokens(self, minimum: int, maximum: int) -> int | None:
        """Reserve up to `maximum` tokens, or return None if fewer than `minimum` are left."""
        with self._condition:
            # Open requests usually return most of their reservations.
            self._condition.wait_for(
                lambda: self._available >= maximum or not self._reservation_count
            )
            if self._available < minimum:
                return None
            reserved = int(min(self._available, maximum))
            self._available -= reserved
            self._reservation_count += 1
            return reserved

    def settle_tokens(self, reserved: int, used: int) -> None:
        with self._condition:
            self._available += reserved - used
            self._reservation_count -= 1
            self._condition.notify_all()
