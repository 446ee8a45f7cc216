"""Queue ids."""

import functools
import os
import time

_IDS_PER_DRAW = 128
_VARIANTS = bytes.maketrans(b"0123456789abcdef", b"89ab" * 4)
_random_endings: list[str] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random_endings.clear)


def new_queue_id() -> str:
    """A version 7 UUID: it sorts by time, so new rows stay together in every index."""
    millis, nanos = divmod(time.time_ns(), 1_000_000)
    fraction = hex(0x1000 | nanos >> 8)[3:]  # three digits; the format `:03x` is slow
    while True:
        try:
            return f"{_prefix(millis)}{fraction}-{_random_endings.pop()}"
        except IndexError:
            _random_endings.extend(_draw_endings())


def _draw_endings() -> list[str]:
    """Many at once, since asking the system costs more than the rest of an id."""
    digits = bytearray(os.urandom(9 * _IDS_PER_DRAW).hex(), "ascii")
    # Each 18 digits become "Vxxx-xxxxxxxxxxxx ".
    digits[::18] = digits[::18].translate(_VARIANTS)
    digits[4::18], digits[17::18] = b"-" * _IDS_PER_DRAW, b" " * _IDS_PER_DRAW
    return digits.decode().split()


@functools.lru_cache(maxsize=1)
def _prefix(millis: int) -> str:
    return f"{millis >> 16:08x}-{millis & 0xFFFF:04x}-7"
