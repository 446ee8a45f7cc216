"""The published columns, and rows that somebody damaged."""

import json
import stat
import time
from pathlib import Path

import pytest
import sqlalchemy as sa

from reach import ErrorCode
from tests.support.shortcuts import (
    LOG,
    PAST_ANY_BACKOFF,
    drain,
    enqueue,
    entry,
    error_of,
    overwrite,
    stored,
)

TIMES = ("created_at", "updated_at", "locked_until", "next_attempt_at")


def test_times_are_bigint_unix_milliseconds(real_time_node, database):
    client = real_time_node(database)
    before = time.time() * 1000
    row = stored(database, enqueue(client, vars={"a": 1}, extra={"b": 2}))
    for moment in (row.created_at, row.updated_at, row.next_attempt_at):
        assert before - 2 <= moment <= time.time() * 1000 + 2
    assert (json.loads(row.vars_json), json.loads(row.extra_json)) == ({"a": 1}, {"b": 2})
    with database.engine().connect() as connection:
        types = {
            column["name"]: column["type"] for column in sa.inspect(connection).get_columns(LOG)
        }
    assert all(isinstance(types[name], sa.BigInteger) for name in TIMES)


def test_a_sqlite_file_is_in_wal_mode_and_readable_by_its_owner_only(node, sqlite_database):
    enqueue(node(sqlite_database))
    path = Path(sqlite_database.name)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.glob("queue.db*")}
    assert modes.keys() >= {"queue.db", "queue.db-wal"} and set(modes.values()) == {0o600}
    assert sqlite_database.execute("PRAGMA journal_mode") == [("wal",)]


def test_the_largest_safe_integer_is_read_exactly(node, database):
    client = node(database)
    queue_id = enqueue(client)
    overwrite(database, queue_id, next_attempt_at=2**53 - 1)
    assert entry(client, queue_id).next_attempt_at == 2**53 - 1


def test_a_number_out_of_range_is_reported_not_rounded(node, database):
    client = node(database)
    queue_id, healthy = enqueue(client), enqueue(client)
    original = stored(database, queue_id)
    values = [-1, 2**53, *([1.5, "soon"] if database.kind == "sqlite" else [])]
    damage = [(column, value) for column in TIMES for value in values]
    for column, value in [*damage, ("attempt_count", -1)]:
        overwrite(database, queue_id, **{column: value})
        assert column in error_of(client.queue.get(queue_id), ErrorCode.SEND_FAILED).message
        error_of(client.queue.list(), ErrorCode.SEND_FAILED)
        assert entry(client, healthy).status == "pending"
        overwrite(database, queue_id, **{column: getattr(original, column)})


def test_damaged_rows_hold_up_no_others(node, database, http_receiver, clock):
    damage = [
        {"attempt_count": -5},
        {"attempt_count": 2**31 - 1},
        {"next_attempt_at": -1},
        {"created_at": 2**53},
        {"updated_at": 2**63 - 1},
        {"status": "sending", "locked_until": -1},
        {"status": "processing", "locked_until": 1, "updated_at": 2**63 - 1},
        {"status": "nonsense"},
    ]
    if database.kind == "sqlite":
        damage += [{"attempt_count": 0.5}, {"max_attempts": "many"}, {"body": b"\xff"}]
    client = node(database, webhook={"concurrency": 2})
    for columns in damage:
        overwrite(database, enqueue(client, body="Damaged"), **columns)
    clock.advance(PAST_ANY_BACKOFF)
    healthy = [enqueue(client) for _ in range(3)]
    abandoned = enqueue(client)
    overwrite(database, abandoned, status="sending", locked_until=2, attempt_count=1)
    drain(client)
    assert [entry(client, queue_id).status for queue_id in healthy] == ["sent"] * 3
    assert entry(client, abandoned).status == "unknown"


@pytest.mark.parametrize(
    "neighbour", ["small", "large", "x''", "x'00'", "1.5", "9e999", "-9e999", "CAST(x'ff' AS TEXT)"]
)
def test_a_claim_on_sqlite_reads_text_exactly_whatever_is_beside_it(
    node, sqlite_database, http_receiver, neighbour
):
    client = node(sqlite_database)
    bodies = ['"quoted" \\ \t\x01\x7f\u2028 李 🎉', '{"a": [1]}', "null", "12", "1.5"]
    bodies += ["é" * 70_000] * (neighbour == "large")
    for body in bodies:
        enqueue(client, body=body)
    if is_damaged := neighbour not in ("small", "large"):
        sqlite_database.execute(
            f"UPDATE {LOG} SET max_attempts = {neighbour} WHERE queue_id = '{enqueue(client)}'"
        )
    assert drain(client) == {"sent": len(bodies)} | ({"dead": 1} if is_damaged else {})
    assert sorted(request.json["body"] for request in http_receiver.requests) == sorted(bodies)


@pytest.mark.parametrize("column", ["vars_json", "extra_json"])
def test_invalid_stored_json_is_dead_and_never_sent(node, database, http_receiver, column):
    client = node(database)
    queue_ids = []
    for text in ("{broken", "[1]", "[" * 100_000):
        queue_ids.append(enqueue(client))
        overwrite(database, queue_ids[-1], **{column: text})
    enqueue(client, body="Healthy")
    assert drain(client) == {"dead": 3, "sent": 1}
    assert [request.json["body"] for request in http_receiver.requests] == ["Healthy"]
    assert not any(entry(client, queue_id).maybe_delivered for queue_id in queue_ids)
