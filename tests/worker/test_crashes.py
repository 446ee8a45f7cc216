"""Real worker processes that are killed, paused or wrong about the time."""

import os
import signal

import pytest

from tests.support.http_receiver import HOLD, Reply
from tests.support.shortcuts import (
    counts,
    drain,
    enqueue,
    enqueue_numbered,
    history,
    numbers_received,
    overwrite,
    state,
    wait_for_counts,
)

IDEMPOTENT = {"idempotent": True}


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_killed_worker_leaves_at_most_its_slots_in_doubt(
    worker_process, real_time_node, database, http_receiver, wait_until, idempotent
):
    http_receiver.script(*[Reply()] * 10, *[HOLD] * 3)
    webhook = {"concurrency": 3, "idempotent": idempotent}
    survivor = real_time_node(database, webhook=webhook, queue={"retry_delay_ms": 1000})
    queue_ids = enqueue_numbered(survivor, 30)
    victim = worker_process(database, webhook=webhook)
    wait_until(lambda: len(http_receiver.requests) == 13)
    victim.kill()
    victim.wait()
    assert counts(survivor) == {"sent": 10, "sending": 3, "pending": 17}
    in_doubt = [found.queue_id for found in survivor.queue.list(status="sending").unwrap()]
    for queue_id in in_doubt:
        overwrite(database, queue_id, locked_until=1)

    survivor.worker.start().unwrap()
    wait_for_counts(survivor, **{"sent": 30} if idempotent else {"sent": 27, "unknown": 3})
    repeats = [queue_ids.index(queue_id) for queue_id in in_doubt] if idempotent else []
    assert numbers_received(http_receiver) == sorted([*range(30), *repeats])


def test_a_worker_paused_past_its_lease_changes_nothing_when_it_wakes(
    worker_process, real_time_node, sqlite_database, http_receiver, wait_until
):
    http_receiver.script(HOLD)
    other = real_time_node(sqlite_database)
    queue_id = enqueue(other)
    sleeper = worker_process(sqlite_database)
    wait_until(lambda: http_receiver.requests)
    # Holding the write lock shows that the worker is not paused inside a transaction.
    with sqlite_database.engine().connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        sleeper.send_signal(signal.SIGSTOP)
        os.waitpid(sleeper.pid, os.WUNTRACED)
    overwrite(sqlite_database, queue_id, locked_until=1)
    drain(other)
    http_receiver.release()
    sleeper.send_signal(signal.SIGCONT)
    wait_until(lambda: "accepted_late" in [a.outcome for a in history(other, queue_id)])
    assert state(other, queue_id) == ("unknown", 1) and len(http_receiver.requests) == 1


def test_a_node_whose_clock_is_wrong_goes_by_the_databases(
    script_process, real_time_node, server_database, http_receiver, wait_until
):
    source = """
import sys, time
real, real_ns = time.time, time.time_ns
time.time, time.time_ns = lambda: real() + 3600, lambda: real_ns() + 3600 * 10**9
import reach
with reach.Reach(sys.argv[1], worker=False) as client:
    assert not any(client.worker.drain().unwrap().values())
    client.enqueue(to="mei@example.com", provider="email", body="Due now").unwrap()
"""
    http_receiver.script(HOLD, Reply(503))
    owner = real_time_node(server_database, webhook=IDEMPOTENT, queue={"retry_delay_ms": 600_000})
    enqueue_numbered(owner, 2)
    owner.worker.start().unwrap()
    wait_until(lambda: len(http_receiver.requests) == 2)
    wait_for_counts(owner, sending=1, pending=1)
    assert script_process(source, server_database, webhook=IDEMPOTENT).wait() == 0
    wait_for_counts(owner, sending=1, pending=1, sent=1)
    assert len(http_receiver.requests) == 2
    http_receiver.release()
