"""`notify` beside applications' open transactions, and on connections that fail."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from reach import ErrorCode
from reach.storage.drivers.server import POOL_SIZE
from tests.support.databases import in_schema
from tests.support.http_receiver import DROP
from tests.support.people import ANN, COMMENT, digests_received, notify
from tests.support.shortcuts import counts, drain, enqueue, error_of
from tests.support.waiting import wait_until

HOUR = timedelta(hours=1)
_WAITING = {
    "postgres": "SELECT count(*) FROM pg_stat_activity"
    " WHERE datname = current_database() AND wait_event_type = 'Lock'",
    "mysql": "SELECT count(*) FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'",
}


def wait_for_waiters(database, count=1):
    sql = _WAITING.get(database.kind, _WAITING["mysql"])
    # InnoDB refreshes that table only once nobody has read it for 0.1 s.
    wait_until(lambda: database.execute(sql)[0][0] >= count, interval=0.15, what="a lock wait")


def test_cancelling_a_batch_spares_an_event_that_joins_its_digest_meanwhile(
    people_node, server_database, clock, http_receiver
):
    client = people_node(server_database)
    notify(client, "hourly", options={"batch": "mistake"}, text="wrong")
    with ThreadPoolExecutor() as pool:
        with server_database.engine().begin() as connection:
            notify(client, "hourly", options={"connection": connection}, text="right")
            cancelling = pool.submit(client.queue.cancel_batch, "mistake")
            wait_for_waiters(server_database)
        assert cancelling.result().unwrap() == 1
    clock.advance(HOUR)
    drain(client)
    assert digests_received(http_receiver) == [["right"]]


def test_an_event_that_may_have_been_told_does_not_count_as_cancelled(
    people_node, database, clock, http_receiver
):
    client = people_node(database, webhook={"idempotent": True})
    notify(client, "hourly", text="right")
    notify(client, "hourly", options={"batch": "mistake"}, text="wrong")
    clock.advance(HOUR)
    http_receiver.script(DROP)
    assert drain(client) == {"retry": 1}
    assert client.queue.cancel_batch("mistake").unwrap() == 0


@pytest.mark.parametrize("held", ["an open digest", "a new digest", "a recipient"])
def test_calls_that_wait_for_a_transaction_hold_up_no_other(
    people_node, server_database, clock, http_receiver, held
):
    client = people_node(server_database)
    if held == "an open digest":
        notify(client, "hourly", text="first")
    to = {"id": "ann", "locale": "de"} if held == "a recipient" else "ann"
    with ThreadPoolExecutor(POOL_SIZE + 1) as pool:
        with server_database.engine().begin() as connection:
            notify(client, "hourly", to, {"connection": connection}, text="held")
            waiting = [
                pool.submit(notify, client, "hourly", to, text=str(n)) for n in range(POOL_SIZE)
            ]
            wait_for_waiters(server_database, 3)
            pool.submit(notify, client, "catch_up", "ben", text="free").result(20)
            assert not any(each.done() for each in waiting)
        assert len({each.result()[0].queue_id for each in waiting}) == 1
    clock.advance(HOUR)
    drain(client)
    told = sorted(text for digest in digests_received(http_receiver) for text in digest)
    first = ["first"] * (held == "an open digest")
    assert told == [*map(str, range(POOL_SIZE)), *first, "free", "held"]


def test_a_transaction_that_opens_the_next_digest_locks_no_other(
    people_node, server_database, clock
):
    client = people_node(server_database)
    notify(client, "catch_up", ["ann", "ben"], {"dedupe_key": "old"})
    clock.advance(HOUR)
    with ThreadPoolExecutor() as pool, server_database.engine().begin() as connection:
        notify(client, "catch_up", ["ann", "ben"], {"connection": connection, "dedupe_key": "new"})
        for post in range(8):  # their keys fall into the gaps on each side of the held ones
            options = {"dedupe_key": str(post)}
            pool.submit(notify, client, "hourly", options=options, post=post).result(20)
        pool.submit(enqueue, client).result(20)
        assert pool.submit(drain, client).result(20) == {"sent": 5}
        assert pool.submit(client.inbox.mark_read, "ann").result(20).unwrap() == 1


def test_a_connection_that_commits_each_statement_cannot_join_a_digest(people_node, database):
    """Its lock on the digest would end before the event is stored, and a worker could slip in."""
    client = people_node(database)
    with database.engine(isolation_level="AUTOCOMMIT").connect() as connection:
        refused = client.notify("catch_up", "ann", COMMENT, connection=connection)
        assert "autocommit" in error_of(refused, ErrorCode.INVALID_ARGUMENT).message
        assert counts(client) == {}
        notify(client, "both", options={"connection": connection})


@pytest.mark.needs_database("postgres")
def test_a_repeatable_read_on_postgres_is_told_to_run_again(
    people_node, new_database, clock, http_receiver
):
    client = people_node(database := new_database("postgres"))
    with database.engine(isolation_level="REPEATABLE READ").connect() as connection:
        connection.execute(sa.text("SELECT 1"))
        notify(client, "hourly", text="a")
        failed = client.notify("hourly", "ann", COMMENT, connection=connection)
        assert "run the transaction again" in failed.error.message
        connection.rollback()
        notify(client, "hourly", options={"connection": connection}, text="b")
        connection.commit()
    clock.advance(HOUR)
    drain(client)
    assert digests_received(http_receiver) == [["a", "b"]]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_schema_in_the_url_serves_a_callers_connection(
    people_node, new_database, pgbouncer, clock, http_receiver, pooled
):
    plain = new_database("postgres")
    database = in_schema(plain, "Our:queue")
    client = people_node(database.through(pgbouncer.port) if pooled else database)
    for round_number in "01":
        notify(client, "catch_up", options={"batch": "b"}, text="a")
        with plain.engine().begin() as connection:
            to = {"id": "ann", "email": f"{round_number}@example.com"}
            options = {"connection": connection, "dedupe_key": round_number}
            for _ in range(2):
                notify(client, "catch_up", to, options, text="b")
            clock.advance(HOUR)
            notify(client, "catch_up", options={"connection": connection}, text="c")
        clock.advance(HOUR)
        drain(client)
    assert sorted(digests_received(http_receiver)) == [["a", "b"]] * 2 + [["c"]] * 2
    assert client.inbox.mark_read("ann").unwrap() == 6


@pytest.mark.parametrize("dedupe_key", [None, "k"])
def test_a_lost_reply_to_the_commit_stores_each_step_once(
    people_node, server_database, make_proxy, clock, http_receiver, dedupe_key
):
    proxy = make_proxy(server_database.port)
    client = people_node(server_database.through(proxy.port))
    proxy.lose_reply_to(b"needle", b"COMMIT")
    results = notify(client, "catch_up", options={"dedupe_key": dedupe_key}, text="needle")
    assert proxy.replies_lost == 1 and not any(each.duplicate for each in results)
    assert {each.queue_id for each in client.queue.list().unwrap()} == {
        each.queue_id for each in results
    }
    clock.advance(HOUR)
    assert drain(client) == {"sent": 2}
    assert digests_received(http_receiver) == [["needle"]]


async def test_an_async_session_joins_a_digest_unless_it_commits_each_statement(
    make_async_client, people_settings, database
):
    client = await make_async_client(people_settings(database))
    drivers = {"sqlite": "sqlite+aiosqlite", "postgres": "postgresql+asyncpg"}
    url = sa.make_url(database.url).set(drivername=drivers.get(database.kind, "mysql+asyncmy"))
    for options, joins in (({"isolation_level": "AUTOCOMMIT"}, False), ({}, True)):
        engine = create_async_engine(url, poolclass=sa.NullPool, **options)
        async with AsyncSession(engine) as session, session.begin():
            result = await client.notify("hourly", ANN, COMMENT, connection=session)
        assert result.success if joins else "autocommit" in result.error.message
    assert len((await client.queue.list()).unwrap()) == 1
