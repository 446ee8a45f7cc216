"""A SQLite connection on a thread of its own, kept safe across forks."""

import asyncio
import contextlib
import os
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from reach.storage.drivers.base import (
    PATIENCE_SECONDS,
    Operation,
    T,
    Transaction,
    run_blocking,
)
from reach.storage.errors import CHECK_SCHEMA, OutOfRoom, StorageError, closed_meanwhile

_Job: TypeAlias = tuple[Operation[Any], asyncio.Future[Any]]

_BUSY_SLICE_SECONDS = 0.05  # short, because SQLite's own waiting backs off and starves
# The write-ahead log holds about 16 MB, which must first fit into the file.
_MAKE_ROOM = (
    "Free 20 MB on that disk, or move the database with its -wal file to a larger one. "
    "Then `reach queue purge --older-than 7d` makes room for new messages inside the file."
)
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another connection keeps the file locked. End its transaction.",
    sqlite3.SQLITE_CANTOPEN: "Check that the file's directory exists and may be written to.",
    sqlite3.SQLITE_FULL: f"The disk is full. {_MAKE_ROOM}",
    sqlite3.SQLITE_IOERR: f"Check the disk and its free space. If it is full: {_MAKE_ROOM}",
    sqlite3.SQLITE_NOTADB: "The path in `database` names a file of another kind.",
    sqlite3.SQLITE_READONLY: "Make the file and its directory writable.",
}


class Session:
    """A thread and its connection. Writes that are waiting together share one commit."""

    def __init__(
        self,
        path: str,
        transaction_on: Callable[[sqlite3.Connection], Transaction],
        *,
        writes: bool,
    ) -> None:
        self.path, self._transaction_on, self._writes = path, transaction_on, writes
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._connection: sqlite3.Connection | None = None
        self._closing = False
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self.in_use = threading.Lock()
        _sessions.add(self)
        threading.Thread(target=self._serve, name="reach-sqlite", daemon=True).start()

    def submit(self, operation: Operation[T]) -> asyncio.Future[T]:
        if self._closing:
            raise closed_meanwhile()
        future = self._loop.create_future()
        self._jobs.put((operation, future))
        return future

    async def close(self) -> None:
        self._closing = True
        self._jobs.put(None)
        await asyncio.shield(self._closed)

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _serve(self) -> None:
        while True:
            waiting = [self._jobs.get()]
            while self._writes and not self._jobs.empty():
                waiting.append(self._jobs.get())
            if jobs := [job for job in waiting if job and not job[1].cancelled()]:
                self._reply([job[1] for job in jobs], self._run([job[0] for job in jobs]))
            if None in waiting:
                with self.in_use:
                    self.disconnect()
                _sessions.discard(self)
                self._reply([self._closed], [None])
                return

    def _reply(self, futures: list[asyncio.Future[Any]], results: list[Any]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended, so nobody is waiting
            self._loop.call_soon_threadsafe(_settle, futures, results)

    def _run(self, operations: list[Operation[Any]]) -> list[Any]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                with self.in_use:
                    return self._transact(operations)
            except Exception as error:
                if _result_code(error) == sqlite3.SQLITE_BUSY:
                    if time.monotonic() < deadline and not self._closing:
                        time.sleep(0.001)
                        continue
                elif _result_code(error) == sqlite3.SQLITE_READONLY:
                    _disconnect_all(self.path)
                elif len(operations) > 1:
                    return [self._run([operation])[0] for operation in operations]
                known = isinstance(error, sqlite3.Error | OSError)
                return [translate(error) if known else error for _ in operations]

    def _connect(self) -> sqlite3.Connection:
        connection = connect(self.path)
        if self._writes:
            # New rows land all over the index of recipients, which is 20 MB for a million.
            connection.execute("PRAGMA cache_size = -32000")
            # Room that was freed on a full disk must go to the file before the log can take it.
            _checkpoint(connection, "PASSIVE")
        return connection

    def _transact(self, operations: list[Operation[Any]]) -> list[Any]:
        connection = self._connection = self._connection or self._connect()
        transaction = self._transaction_on(connection)
        try:
            if self._writes:
                connection.execute("BEGIN IMMEDIATE")
            results = [run_blocking(operation, transaction) for operation in operations]
            if self._writes:
                connection.execute("COMMIT")
        except BaseException as error:
            if _result_code(error) in (None, sqlite3.SQLITE_BUSY):
                connection.rollback()
            else:
                if _is_out_of_room(error):
                    _checkpoint(connection, "TRUNCATE")  # which gives the log's room back
                self.disconnect()
            raise
        return results


def _is_out_of_room(error: BaseException) -> bool:
    """A quota or a limit on the size of files shows as a failed write."""
    return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")


def _checkpoint(connection: sqlite3.Connection, mode: str) -> None:
    """Copy the write-ahead log into the file, if that can be done now."""
    with contextlib.suppress(sqlite3.Error):
        connection.rollback()
        connection.execute(f"PRAGMA wal_checkpoint({mode})")


def _disconnect_all(path: str) -> None:
    """A process's connections share one mapping, which stays read-only while any is open."""
    for session in list(_sessions):
        if session.path == path:
            with session.in_use:
                session.disconnect()


def _settle(futures: list[asyncio.Future[Any]], results: list[Any]) -> None:
    for future, result in zip(futures, results, strict=True):
        if not future.done():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)


def connect(path: str, busy_seconds: float = _BUSY_SLICE_SECONDS) -> sqlite3.Connection:
    # The journal files copy this mode. Opening an existing file here would drop SQLite's locks.
    with _creating, contextlib.suppress(OSError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    connection = sqlite3.connect(
        path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
    )
    try:
        # Damaged text in one row must not fail the whole claim that it is part of.
        connection.text_factory = lambda stored: stored.decode(errors="surrogateescape")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("PRAGMA cache_size = -16000")
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _result_code(error: BaseException) -> int | None:
    extended = getattr(error, "sqlite_errorcode", None)
    return None if extended is None else int(extended) & 0xFF


def translate(error: BaseException) -> StorageError:
    code = _result_code(error) or 0
    return (OutOfRoom if _is_out_of_room(error) else StorageError)(
        getattr(error, "sqlite_errorname", type(error).__name__),
        _ADVICE.get(code, CHECK_SCHEMA),
        transient=code in _ADVICE and code != sqlite3.SQLITE_BUSY,
        in_doubt=getattr(error, "sqlite_errorname", "") == "SQLITE_IOERR_FSYNC",
    )


# A connection that crosses a fork makes the child's SQLite believe that it holds the parent's
# file locks, which can corrupt the file. So they are all closed first, and reopen on use.
_sessions: set[Session] = set()
_creating = threading.Lock()
_forking = threading.Lock()
_paused: list[Session] = []


def _before_fork() -> None:
    _forking.acquire()
    _paused.extend(_sessions)
    for session in _paused:
        session.in_use.acquire()
        session.disconnect()
    _creating.acquire()


def _after_fork() -> None:
    _creating.release()
    while _paused:
        _paused.pop().in_use.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
