"""Keeps rendered rows on disk between the check and the queueing.

So memory stays flat, and what was checked is what is queued, whatever happens to the file.
"""

import marshal
from collections.abc import Iterator
from typing import IO, Any

from reach.model.errors import config_error
from reach.model.message import Attachment
from reach.storage.messages.inserting.new_rows import NewRow

# Each commit rewrites much of the indexes of dedupe keys and of recipients.
_ROWS_PER_COMMIT = 25_000
_BYTES_PER_COMMIT = 5 * 1024 * 1024
_ROWS_PER_WRITE = 500


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lengths: list[tuple[int, int]] = []
        """Of each write: in the file, and of its messages' content."""
        # Flat, five values to a row: a tuple for each would keep the garbage collector busy.
        self._chunk: list[Any] = []
        self._chunk_bytes = 0
        self._files: dict[tuple[Attachment, ...], int] = {}
        """Each set of the template's attachments that some row has, with its number."""

    def add(self, line: int, row: NewRow) -> None:
        files = self._files.setdefault(row.files, len(self._files))
        self._chunk += (line, row.columns, row.size, files, row.expires_in_ms)
        self._chunk_bytes += row.size
        if len(self._chunk) >= 5 * _ROWS_PER_WRITE or self._chunk_bytes >= _BYTES_PER_COMMIT // 4:
            self._flush()

    def chunks(self, left_out: bytearray) -> Iterator[list[NewRow]]:
        """A commit's worth at a time, without the rows whose line is marked in `left_out`."""
        self._flush()
        self._file.seek(0)
        files = list(self._files)
        rows: list[NewRow] = []
        room = _BYTES_PER_COMMIT
        for length, content_bytes in self._lengths:
            values = iter(marshal.loads(self._file.read(length)))
            rows += [
                NewRow(columns["queue_id"], columns, size, files[number], expires_in_ms)
                for line, columns, size, number, expires_in_ms in zip(*[values] * 5, strict=True)
                if not left_out[line]
            ]
            room -= content_bytes
            if len(rows) >= _ROWS_PER_COMMIT or room <= 0:
                yield rows
                rows, room = [], _BYTES_PER_COMMIT
        yield rows

    def _flush(self) -> None:
        try:
            self._lengths.append((self._file.write(marshal.dumps(self._chunk)), self._chunk_bytes))
            self._file.flush()
        except OSError as error:
            raise config_error(
                f"Cannot keep the rendered messages in the temporary directory: {error.strerror}. "
                "Make room there, or set TMPDIR."
            ) from None
        self._chunk, self._chunk_bytes = [], 0
