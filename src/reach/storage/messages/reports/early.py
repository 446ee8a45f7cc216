"""Keeps reports that overtook their message, until it turns up or an hour has passed."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from reach.storage.drivers.base import Row, Transaction
from reach.storage.messages.reports.changes import StoredReport
from reach.storage.schema import early_reports
from reach.storage.sql.json_text import read_json, to_json
from reach.storage.sql.statement import Sql, Statement

BATCH = 500
_FIRST_LOOK_MS = 1000
_KEPT_MS = 3_600_000

_early = early_reports.c

_select_by_key = Statement(
    lambda sql: sa.select(early_reports).where(sql.one_of(_early.report_key, "keys"))
)


@Statement
def _select_due(sql: Sql) -> Any:
    due = sa.select(early_reports).where(_early.next_look_at <= sql.now + sql.integer("ahead_ms"))
    return due.order_by(_early.next_look_at).limit(BATCH)


def _is_one_of(sql: Sql) -> Any:
    return sql.one_of(_early.report_key, "keys") & sql.one_of(
        _early.content_hash + "", "content_hashes"
    )


_delete = Statement(lambda sql: sa.delete(early_reports).where(_is_one_of(sql)))


@Statement
def _put_off(sql: Sql) -> Any:
    waited = sql.now - _early.received_at
    later = sql.now + sa.case((waited > _FIRST_LOOK_MS, waited), else_=_FIRST_LOOK_MS)
    return sa.update(early_reports).where(_is_one_of(sql)).values(next_look_at=later)


def key_of(report: StoredReport) -> str | None:
    return report.queue_id or report.message_id


async def keep(transaction: Transaction, reports: Sequence[StoredReport]) -> None:
    now = await transaction.now()
    texts = {to_json(asdict(report)): report for report in reports}
    rows = [
        {
            "report_key": key_of(report),
            "content_hash": hashlib.sha256(text.encode()).hexdigest()[:32],
            "provider": report.provider,
            "report_json": text,
            "received_at": now,
            "next_look_at": now + _FIRST_LOOK_MS,
        }
        for text, report in sorted(texts.items())
    ]
    await transaction.insert_unless_present(early_reports, rows)


async def waiting_for(transaction: Transaction, keys: list[str]) -> Sequence[Row]:
    return await transaction.rows(_select_by_key, keys=keys)


async def due(transaction: Transaction, *, all_fresh: bool) -> Sequence[Row]:
    """`all_fresh` takes also those that have just come in."""
    return await transaction.rows(_select_due, ahead_ms=_FIRST_LOOK_MS * all_fresh)


def read(row: Row) -> StoredReport:
    return StoredReport(**read_json(row["report_json"], dict))


async def close_or_put_off(transaction: Transaction, rows: Sequence[Row], found: set[str]) -> None:
    """`found` has the content hashes of those whose message has turned up."""
    oldest = await transaction.now() - _KEPT_MS
    done = [row for row in rows if row["content_hash"] in found or row["received_at"] < oldest]
    closed = {row["content_hash"] for row in done}
    rest = [row for row in rows if row["content_hash"] not in closed]
    for statement, group in ((_delete, done), (_put_off, rest)):
        if group:
            keys, content_hashes = (
                [row["report_key"] for row in group],
                [row["content_hash"] for row in group],
            )
            await transaction.count(statement, keys=keys, content_hashes=content_hashes)
