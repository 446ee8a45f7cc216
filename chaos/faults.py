"""The faults. Each strikes while work is in flight, and returns once it is over."""

import contextlib
import functools
import signal
import sqlite3
import time

import sqlalchemy as sa

from chaos import people, producer
from chaos.ledger import Fault, Unsubscribe, now
from chaos.nodes import TOKEN_PREFIX
from chaos.receiver import RECEIPT_PREFIX
from chaos.settings import LEASE_SECONDS
from chaos.witness import MESSAGES
from chaos.workload import TOPIC, address_of
from tests.support.waiting import wait_until

_UNSUBSCRIBES = 60
_DAMAGE = (
    "vars_json = '{\"cut'",
    "extra_json = '[]'",
    "envelope_json = '{}'",
    "max_attempts = -1",
    "attachment_count = 2",
)


@contextlib.contextmanager
def striking(cluster, kind, **effects):
    fault = Fault(kind, now(), in_flight=cluster.witness.in_flight(), **effects)
    cluster.ledger.faults.append(fault)
    try:
        yield fault
    finally:
        cluster.tell_receiver("release")
        fault.end = now()


def sigterm(cluster, rng, kind="SIGTERM", clock_shift=0):
    node = cluster.trap(rng.choice(["held", "envelope"]))
    with striking(cluster, kind):
        cluster.signal(node, signal.SIGTERM)
        time.sleep(0.2)
    cluster.reap(node)
    return cluster.fill_workers(clock_shift)


def wrong_clock(cluster, rng):
    (node,) = sigterm(cluster, rng, "Clock an hour off", rng.choice([3600, -3600]))
    wait_until(lambda: cluster.tell_receiver("has_heard_from", node), what=f"{node} to deliver")


def kill(cluster, rng, stage):
    node = cluster.trap(stage)
    with striking(cluster, "kill -9", killed=node):
        if stage == "held":  # the answer goes out, and the worker dies before it can record it
            cluster.freeze(node)
            cluster.tell_receiver("release")
        cluster.signal(node, signal.SIGKILL)
        cluster.reap(node, -signal.SIGKILL)
    cluster.hasten_scan_lock()
    cluster.fill_workers()


def kill_public_app(cluster, rng):
    """Within a few milliseconds of a request's start, so before or after its commit."""

    def reports_in_flight():  # the last request may have ended meanwhile
        began = cluster.tell_receiver("next_report")
        time.sleep(rng.uniform(0, 0.005))
        return began and cluster.tell_receiver("reports_owed")

    with striking(cluster, "kill -9 of the public app") as fault:
        fault.in_flight = wait_until(reports_in_flight, what="a report")
        cluster.kill_public_app()
    cluster.start_public_app()


def kill_notifier(cluster, rng):
    """Within a few milliseconds of a call's start, so before or after its commit."""
    index = rng.randrange(people.NOTIFIERS)
    with striking(cluster, "kill -9 of a notifier") as fault:
        calls = cluster.calls_in_flight
        fault.in_flight = wait_until(lambda: calls[index], interval=0.001, what="a call to notify")
        time.sleep(rng.uniform(0, 0.01))
        cluster.kill_notifier(index)
    cluster.start_notifier(index)


def pause_until_replaced(cluster, rng):
    """The worker wakes, ready to send a mail, just as another is about to send the same one."""
    node = cluster.trap("envelope")
    cluster.trap("held", node)
    with striking(cluster, "SIGSTOP until another worker takes over", paused=node) as fault:
        cluster.freeze(node)
        # With a lock in the sleeper's hands, nobody could take over.
        while not _leaves_no_lock(cluster, node):
            cluster.signal(node, signal.SIGCONT)
            time.sleep(rng.uniform(0.005, 0.05))
            cluster.freeze(node)
        # On SQLite each miss keeps everyone from writing, and a row of them can outlast a lease.
        missed_for_long = now() - fault.start > LEASE_SECONDS / 2
        fault.stalls_database = cluster.backend.name == "sqlite" and missed_for_long

        def taken_over():
            cluster.hasten_scan_lock()
            return cluster.tell_receiver("caught", "envelope")[1] > 1

        try:
            wait_until(taken_over, interval=0.1, what="another worker to take over")
        finally:
            cluster.signal(node, signal.SIGCONT)


def pause_unnoticed(cluster, rng):
    """No scan runs, so the worker wakes to find its tokens in place and its leases over."""
    node = cluster.trap("held")
    kind = "SIGSTOP past the lease, with no scan"
    with cluster.scans_held_off():
        with striking(cluster, kind, paused=node) as fault:
            cluster.freeze(node)
            cluster.tell_receiver("release")
            fault.stalls_database = cluster.backend.name == "sqlite" and _file_is_locked(cluster)
            time.sleep(max(0, fault.start + LEASE_SECONDS + 0.5 - now()))
            cluster.signal(node, signal.SIGCONT)
        time.sleep(0.4)


def _leaves_no_lock(cluster, node):
    if cluster.backend.name == "sqlite":
        return not _file_is_locked(cluster)
    time.sleep(0.05)  # for statements that were on their way
    held = f"SELECT queue_id FROM {MESSAGES} WHERE status = 'processing' AND lease_token LIKE :node"
    lock = f"SELECT 1 FROM {MESSAGES} WHERE queue_id = :id FOR UPDATE SKIP LOCKED"
    rows = cluster.witness.execute(held, node=f"{node}%")
    return all(cluster.witness.execute(lock, id=queue_id) for (queue_id,) in rows)


def _file_is_locked(cluster):
    path, deadline = cluster.backend.direct.name, time.monotonic() + 0.3
    with contextlib.closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as probe:
        while time.monotonic() < deadline:
            with contextlib.suppress(sqlite3.OperationalError):
                probe.execute("BEGIN IMMEDIATE")
                return False
            time.sleep(0.001)
    return True


def restart_database(cluster, rng):
    cluster.wait_for_workers()
    server, crash = cluster.backend.server, rng.random() < 0.5
    cluster.trap("held")
    with striking(cluster, "Database restart", stalls_database=True):
        cluster.witness.disconnect()
        server.kill() if crash else server.stop()
        cluster.tell_receiver("release")
        server.start()
        wait_until(lambda: _answers(cluster.backend.for_nodes), what="the database to be back")


def _answers(database):
    with contextlib.suppress(sa.exc.DBAPIError):
        return database.execute("SELECT 1")
    return False


def cut_connections(cluster, rng):
    cluster.wait_for_workers()
    cluster.trap("held")
    with striking(cluster, "Connections cut"):
        for _ in range(3):
            cluster.backend.proxy.cut()
            time.sleep(rng.uniform(0.01, 0.1))


def lose_commit_replies(cluster, rng):
    """In turn for a claim or begin, a transaction, a result and an enqueue."""
    cluster.wait_for_workers()
    proxy, name = cluster.backend.proxy, cluster.backend.name
    token, result, commit = TOKEN_PREFIX.encode(), RECEIPT_PREFIX.encode(), b"COMMIT"
    # Without a pooler most statements commit by themselves, so it is their own reply that goes.
    ending = [commit] if name == "pgbouncer" else []
    insert = [b"@example.com"] if name == "postgres" else [b"@example.com", commit]

    def loses_reply_to(needles):
        lost = proxy.replies_lost
        proxy.lose_reply_to(*needles)
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: proxy.replies_lost > lost, 0.5, interval=0.005)
        return proxy.replies_lost > lost

    with striking(cluster, "Replies to COMMIT lost") as fault:
        before = proxy.replies_lost
        for needles in [[token, *ending]] * 4 + [[token, commit], [result, *ending], insert]:
            wait_until(functools.partial(loses_reply_to, needles), what="a reply to lose")
        # If the producer cannot reconnect either, it has to report its doubt.
        proxy.refuse()
        loses_reply_to(insert)
        time.sleep(0.1)
        proxy.lose_reply_to()
        proxy.heal()
        fault.in_flight = proxy.replies_lost - before


def stop_redis(cluster, rng):
    cluster.trap("held")
    with striking(cluster, "Redis stopped"):
        cluster.redis.kill()
        cluster.tell_receiver("release")
        time.sleep(0.7)  # two scans
        cluster.redis.start()


def upset_receiver(cluster, rng, kind, answers):
    with striking(cluster, kind) as fault:
        fault.in_flight = cluster.tell_receiver("misbehave", answers)
        wait_until(lambda: not cluster.tell_receiver("misbehaviours_left"), what="messages")


def corrupt_rows(cluster, rng):
    receipts = cluster.enqueue_aside(producer.enqueue_once, "damaged", len(_DAMAGE))
    with striking(cluster, "Corrupt rows") as fault:
        for receipt, damage in zip(receipts, _DAMAGE, strict=True):
            sql = f"UPDATE {MESSAGES} SET {damage}, next_attempt_at = 0 WHERE queue_id = :id"
            cluster.witness.execute(sql, id=receipt.queue_id)
        fault.in_flight = len(receipts)


def unsubscribe(cluster, rng):
    """Half of the messages race with their unsubscribe, and the others come due just after it."""
    receipts = cluster.enqueue_aside(producer.enqueue_once, "unwilling", _UNSUBSCRIBES)
    due = "next_attempt_at = 0 WHERE queue_id = :id"

    def make_due(some):
        for receipt in some:
            cluster.witness.execute(f"UPDATE {MESSAGES} SET {due}", id=receipt.queue_id)

    with cluster.operator() as client, striking(cluster, "Unsubscribes") as fault:
        make_due(receipts[::2])
        for receipt in receipts:
            client.suppressions.add(to := address_of(receipt.name), TOPIC, "unsubscribed").unwrap()
            begun = cluster.witness.beginnings(to)
            cluster.ledger.unsubscribes.append(Unsubscribe(receipt.name, begun))
            fault.in_flight += not begun
        make_due(receipts[1::2])


def refuse_writes(cluster, rng, kind, job):
    cluster.wait_for_workers()
    with striking(cluster, kind) as fault:
        receipts = cluster.enqueue_aside(job, "plain", 4)
        fault.in_flight = sum(not receipt.queue_id for receipt in receipts)
        if [bool(receipt.queue_id) for receipt in receipts] != [False, False, False, True]:
            cluster.ledger.mishaps.append(f"{kind}: enqueue did not fail and then recover")


def faults_for(backend):
    """Every fault that this database can suffer."""
    fault = functools.partial
    everywhere = [
        *(fault(kill, stage=stage) for stage in ("envelope", "dropped", "held")),
        kill_public_app,
        kill_notifier,
        pause_until_replaced,
        pause_unnoticed,
        sigterm,
        wrong_clock,
        stop_redis,
        corrupt_rows,
        unsubscribe,
        fault(upset_receiver, kind="Receiver hangs", answers=["hang"]),
        fault(upset_receiver, kind="Receiver resets or fails", answers=["reset", "500"]),
        fault(upset_receiver, kind="Receiver answers slowly", answers=["slow"]),
    ]
    if backend.server:
        return [*everywhere, restart_database, cut_connections, lose_commit_replies]
    return [
        *everywhere,
        fault(refuse_writes, kind="Full disk", job=producer.enqueue_on_full_disk),
        fault(refuse_writes, kind="Read-only file", job=producer.enqueue_on_read_only_file),
    ]
