"""What other tables' operations ask of inbox items, or do to them."""

from typing import Any

import sqlalchemy as sa

from reach.storage.drivers.base import Transaction
from reach.storage.schema import inbox
from reach.storage.sql.statement import Expression, Sql, Statement

item = inbox.c

BATCH = 500


def is_read(item_id: Expression) -> Expression:
    # A scalar subquery, since a planner may answer EXISTS by hashing the whole table.
    read_at = sa.select(item.read_at).where(item.item_id == item_id).correlate_except(inbox)
    return read_at.scalar_subquery().is_not(None)


def select_items(index: str, *columns: Any) -> Any:
    return sa.select(*columns).with_hint(inbox, f"FORCE INDEX ({index})", "mysql")


@Statement
def _select_read(sql: Sql) -> Any:
    wanted = select_items("PRIMARY", item.item_id).where(sql.one_of(item.item_id, "ids"))
    return wanted.where(item.read_at.is_not(None))


@Statement
def _select_of_recipient(sql: Sql) -> Any:
    theirs = select_items("hai_reach_inbox_by_state", item.item_id)
    return theirs.where(item.recipient_id == sql.text("recipient")).limit(BATCH)


_delete = Statement(lambda sql: sa.delete(inbox).where(sql.one_of(item.item_id, "ids")))


async def read_among(transaction: Transaction, ids: list[str]) -> set[str]:
    """Those of the items that have been read."""
    return set(await transaction.column(_select_read, ids=ids)) if ids else set()


async def delete_items(transaction: Transaction, ids: list[str]) -> int:
    return await transaction.count(_delete, ids=ids) if ids else 0


async def delete_some_items_of(transaction: Transaction, recipient: str) -> int:
    ids = await transaction.column(_select_of_recipient, recipient=recipient)
    await delete_items(transaction, ids)
    return len(ids)
