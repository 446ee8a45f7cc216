"""Queue ids."""

import functools
import os
import time

_IDS_PER_DRAW = 128
_VARIANTS = str.maketrans("0123456789abcdef", "89ab" * 4)
_random_endings: list[str] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random_endings.clear)


def new_queue_id() -> str:
    """A version 7 UUID: it sorts by time, so new rows stay together in every index."""
    millis, nanos = divmod(time.time_ns(), 1_000_000)
    while True:
        try:
            return f"{_prefix(millis)}{nanos >> 8:03x}-{_random_endings.pop()}"
        except IndexError:
            _random_endings.extend(_draw_endings())


def _draw_endings() -> list[str]:
    """Many at once, since asking the system costs more than the rest of an id."""
    noise = os.urandom(8 * _IDS_PER_DRAW).hex()
    variants = noise[::16].translate(_VARIANTS)
    return [
        f"{variant}{noise[at + 1 : at + 4]}-{noise[at + 4 : at + 16]}"
        for variant, at in zip(variants, range(0, len(noise), 16), strict=True)
    ]


@functools.lru_cache(maxsize=1)
def _prefix(millis: int) -> str:
    return f"{millis >> 16:08x}-{millis & 0xFFFF:04x}-7"
