"""Finds the rows that repeat a recipient."""

import struct
from collections.abc import Iterator

_RECORD = struct.Struct("12sII")


class Repeats:
    """Packed, at 20 bytes a row: a dict of a million rows would take over 150 MB."""

    def __init__(self) -> None:
        self._shares = [bytearray() for _ in range(256)]

    def add(self, dedupe_hash: str, fingerprint: int, line: int) -> None:
        key = bytes.fromhex(dedupe_hash)
        self._shares[key[-1]] += _RECORD.pack(key, fingerprint & 0xFFFFFFFF, line)

    def find(self) -> Iterator[tuple[int, int, bool]]:
        """Each repeat's line, the line that it repeats, and whether their values are the same."""
        while self._shares:
            firsts: dict[bytes, tuple[bytes, int, int]] = {}
            for record in _RECORD.iter_unpack(self._shares.pop()):
                if (first := firsts.setdefault(record[0], record)) is not record:
                    yield record[2], first[2], record[1] == first[1]
