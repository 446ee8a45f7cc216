"""A drain ends only once the chores that its own worker has begun are done."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import sqlalchemy as sa

from reach import Attachment
from tests.support.shortcuts import LOG, counts, drain, enqueue, enqueue_numbered, stored

DAY = timedelta(days=1)


def test_it_waits_for_an_erasure_that_is_under_way(node, server_database, clock, wait_until):
    client, files = node(server_database), [Attachment("code.txt", b"123456")]
    queue_id = enqueue(client, "email", attachments=files, sensitive=True, expires_in=DAY)
    server_database.execute(f"UPDATE {LOG} SET status = 'dead', next_attempt_at = NULL")
    clock.advance(2 * DAY)
    unlocked = f"SELECT 1 FROM {LOG} WHERE queue_id = :id FOR UPDATE SKIP LOCKED"
    with ThreadPoolExecutor() as pool:
        with server_database.engine().begin() as obstacle:
            # The chore locks the message, and then has to wait for its file.
            obstacle.execute(sa.text("SELECT 1 FROM hai_reach_attachment FOR UPDATE"))
            client.worker.start().unwrap()
            wait_until(lambda: not server_database.execute(unlocked, {"id": queue_id}))
            draining = pool.submit(drain, client)
            assert not wait([draining], 0.5).done
        draining.result()
    assert stored(server_database, queue_id).body is None


def test_it_purges_even_when_nothing_is_due(node, database, clock, monkeypatch):
    monkeypatch.setattr("reach.storage.messages.cleanup.purge.BATCH", 1)
    client = node(database, queue={"retention_days": 1})
    enqueue_numbered(client, 30)
    assert drain(client) == {"sent": 30}
    clock.advance(2 * DAY)
    assert drain(client) == {}
    assert counts(client) == {}


def test_with_nothing_to_do_it_needs_no_write_lock(node, sqlite_database):
    client = node(sqlite_database)
    with ThreadPoolExecutor() as pool, sqlite_database.engine().connect() as application:
        application.exec_driver_sql("BEGIN IMMEDIATE")
        assert pool.submit(drain, client).result(20) == {}
