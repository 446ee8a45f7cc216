"""Lets a transaction fail with `LockBusyError` instead of waiting for another's rows."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

import sqlalchemy as sa

from reach.storage.drivers.base import T, Transaction
from reach.storage.sql.statement import Sql, Statement

_set_lock_timeout = Statement(
    lambda sql: sa.select(sa.func.set_config("lock_timeout", sql.text("span"), sa.true()))
)


@functools.cache
def _lock_now(table: sa.Table) -> Statement:
    def build(sql: Sql) -> Any:
        [key] = table.primary_key
        wanted = sa.select(key).with_hint(table, "FORCE INDEX (PRIMARY)", "mysql")
        return wanted.where(sql.one_of(key, "keys")).suffix_with("FOR UPDATE NOWAIT")

    return Statement(build)


async def unless_busy(
    transaction: Transaction, table: sa.Table, keys: list[str], write: Callable[[], Awaitable[T]]
) -> T:
    """Run `write`, which inserts or locks the rows with these keys. Not for SQLite."""
    if transaction.dialect == "mysql":  # which also finds a row that is not committed yet
        await transaction.rows(_lock_now(table), keys=keys)
        return await write()
    await transaction.rows(_set_lock_timeout, span="2ms")
    result = await write()
    await transaction.rows(_set_lock_timeout, span="0")  # the commit queues for NOTIFY's lock
    return result
