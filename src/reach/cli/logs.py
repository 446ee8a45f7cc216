"""The library's log, shown on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from reach.cli.output import printable


class _OneLineFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@contextmanager
def logging_to_stderr(*, quiet: bool = False, stamped: bool = False) -> Iterator[None]:
    handler = logging.StreamHandler()
    stamp = "%(asctime)s %(levelname)-7s " if stamped else ""
    handler.setFormatter(_OneLineFormatter(f"{stamp}%(message)s"))
    library = logging.getLogger("reach")
    level = library.level
    library.setLevel(logging.WARNING if quiet else logging.INFO)
    library.addHandler(handler)
    try:
        yield
    finally:
        library.removeHandler(handler)
        library.setLevel(level)
