"""Whatever arrives during one commit forms the next, so there is no timer to wait for."""

import asyncio
import functools
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from reach.storage.errors import StorageError, closed_meanwhile

Item = TypeVar("Item")
Answer = TypeVar("Answer")

MAX_GROUP_ITEMS = 1000
MAX_GROUP_BYTES = 2 * 1024 * 1024
_CROWD = 32


class GroupCommit(Generic[Item, Answer]):
    """`write` may answer an item with a future, which the next group does not wait for.

    With `overlaps`, a crowd need not wait for the commit under way: a second one runs beside it.
    """

    def __init__(
        self,
        write: Callable[[list[Item]], Awaitable[Sequence[Answer | asyncio.Future[Answer]]]],
        *,
        overlaps: bool = False,
    ) -> None:
        self._write = write
        self._most_writers = 2 if overlaps else 1
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Item, asyncio.Future[Answer], int]] = deque()
        self._committing = 0
        self._writers: set[asyncio.Task[None]] = set()

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Answer]:
        future = self._loop.create_future()
        self._waiting.append((item, future, size))
        if not self._writers or (
            len(self._waiting) >= _CROWD // 2 and len(self._writers) < self._most_writers
        ):
            self._writers.add(self._loop.create_task(self._write_all()))
        return future

    async def close(self, seconds: float) -> None:
        """Let what was submitted finish, and fail whatever takes longer than `seconds`."""
        if writers := [*self._writers]:
            await asyncio.wait(writers, timeout=seconds)
            for writer in writers:
                writer.cancel()
            await asyncio.wait(writers)

    async def _write_all(self) -> None:
        group: list[tuple[Item, asyncio.Future[Answer]]] = []
        # A crowd that moves as one leaves the database and this process idle in turn. In two
        # halves, each prepares its next items while the other's are committed.
        crowded = len(self._waiting) >= _CROWD and not self._committing
        most = min(len(self._waiting) // 2, MAX_GROUP_ITEMS) if crowded else MAX_GROUP_ITEMS
        try:
            while self._waiting:
                if group := self._next_group(most):
                    self._committing += 1
                    try:
                        await self._commit(group)
                    finally:
                        self._committing -= 1
                most = MAX_GROUP_ITEMS
        except asyncio.CancelledError:
            cut_off = closed_meanwhile(in_doubt=True)
            _fail([future for _, future in group] + [item[1] for item in self._waiting], cut_off)
            self._waiting.clear()
            raise
        finally:
            self._writers.discard(asyncio.current_task())

    def _next_group(self, most: int) -> list[tuple[Item, asyncio.Future[Answer]]]:
        group: list[tuple[Item, asyncio.Future[Answer]]] = []
        room = MAX_GROUP_BYTES
        while self._waiting and len(group) < most:
            room -= self._waiting[0][2]
            if room < 0 and group:
                break
            item, future, _ = self._waiting.popleft()
            if not future.cancelled():
                group.append((item, future))
        return group

    async def _commit(self, group: list[tuple[Item, asyncio.Future[Answer]]]) -> None:
        try:
            answers = await self._write([item for item, _ in group])
        except Exception as error:
            shared = isinstance(error, StorageError) and error.affects_everyone
            if shared or len(group) == 1:
                _fail([future for _, future in group], error)
            else:
                # One bad item must not fail its neighbours.
                await self._commit(group[: len(group) // 2])
                await self._commit(group[len(group) // 2 :])
        else:
            for (_, future), answer in zip(group, answers, strict=True):
                if isinstance(answer, asyncio.Future):
                    answer.add_done_callback(functools.partial(_pass_on, future))
                elif not future.done():
                    future.set_result(answer)


def _pass_on(future: asyncio.Future[Answer], answer: asyncio.Future[Answer]) -> None:
    if error := answer.exception():
        _fail([future], error)
    elif not future.done():
        future.set_result(answer.result())


def _fail(futures: list[asyncio.Future[Answer]], error: BaseException) -> None:
    for future in futures:
        if not future.done():
            future.set_exception(error)
