"""Who takes which message, and how many."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from tests.support.http_receiver import HOLD, Reply
from tests.support.shortcuts import (
    LOG,
    PAST_ANY_BACKOFF,
    counts,
    drain,
    enqueue,
    enqueue_numbered,
    entry,
    numbers_received,
    state,
    stored,
    wait_for_counts,
    wait_for_status,
)

NO_SCAN_SOON = {"scan_interval_ms": 3_600_000}


def test_a_message_is_processing_until_its_content_is_about_to_leave(
    node, database, smtp_receiver, make_proxy, clock, wait_until
):
    proxy = make_proxy(smtp_receiver.port)
    proxy.black_hole()
    smtp_receiver.script_data(HOLD)
    client = node(database, email={"port": proxy.port})
    queue_id = enqueue(client, "email")
    assert state(client, queue_id) == ("pending", 0)
    client.worker.start().unwrap()
    wait_until(lambda: proxy.accepted)
    assert state(client, queue_id) == ("processing", 1)
    assert stored(database, queue_id).locked_until == clock.now_ms() + 60_000
    proxy.heal()
    wait_until(lambda: smtp_receiver.mails)
    assert state(client, queue_id) == ("sending", 1)
    smtp_receiver.release()
    wait_for_status(client, queue_id, "sent")


def test_sending_is_committed_before_the_call(node, database, http_receiver):
    seen = []

    def look_at_the_row(request):
        seen.append(stored(database, request.json["idempotencyKey"]).status)
        return Reply()

    http_receiver.default = look_at_the_row
    client = node(database, webhook={"idempotent": True})
    enqueue_numbered(client, 5)
    drain(client)
    assert seen == ["sending"] * 5


def test_a_worker_claims_only_what_it_can_start_and_a_slow_provider_holds_up_no_other(
    node, database, http_receiver, wait_until
):
    http_receiver.default = HOLD
    client = node(database, webhook={"concurrency": 3})
    enqueue_numbered(client, 10)
    client.worker.start().unwrap()
    wait_until(lambda: len(http_receiver.requests) == 3)
    wait_for_status(client, enqueue(client, "email"), "sent")
    assert counts(client) == {"sending": 3, "pending": 7, "sent": 1}
    http_receiver.release()
    wait_for_counts(client, sent=11)
    assert http_receiver.most_in_flight == 3


def test_rounds_follow_each_other_at_once_while_work_is_due(node, sqlite_database, http_receiver):
    never = NO_SCAN_SOON | {"poll_interval_ms": 3_600_000}
    client = node(sqlite_database, webhook={"concurrency": 150}, worker=never)
    enqueue_numbered(client, 350)
    client.worker.start().unwrap()
    wait_for_counts(client, sent=350)
    assert numbers_received(http_receiver) == list(range(350))


def test_a_round_takes_at_most_a_hundred(node, sqlite_database, http_receiver):
    http_receiver.default = HOLD
    client = node(sqlite_database, webhook={"concurrency": 130})
    enqueue_numbered(client, 130)
    client.worker.start().unwrap()
    wait_for_counts(client, sending=130)
    rounds = sqlite_database.execute(f"SELECT count(*) FROM {LOG} GROUP BY lease_token")
    http_receiver.release()
    assert max(size for (size,) in rounds) <= 100


def test_failing_messages_are_tried_once_a_drain_and_hold_up_nobody(
    node, sqlite_database, http_receiver
):
    http_receiver.default = lambda request: Reply(503 if int(request.json["body"]) < 120 else 200)
    client = node(sqlite_database, webhook={"idempotent": True, "pause_after": 0})
    enqueue_numbered(client, 130)
    assert drain(client) == {"retry": 120, "sent": 10}
    assert numbers_received(http_receiver) == list(range(130))


def test_the_longest_due_goes_first(node, database, http_receiver, clock):
    client = node(database, webhook={"concurrency": 1})
    for number in range(8):
        enqueue(client, body=str(number))
        clock.advance(timedelta(seconds=1))
    drain(client)
    assert [request.json["body"] for request in http_receiver.requests] == list("01234567")


def test_competing_workers_deliver_each_message_once(real_time_node, database, http_receiver):
    workers = [real_time_node(database, webhook={"concurrency": 4}) for _ in range(4)]
    enqueue_numbered(workers[0], 200)
    with ThreadPoolExecutor(4) as pool:
        assert sum(done.get("sent", 0) for done in pool.map(drain, workers)) == 200
    assert numbers_received(http_receiver) == list(range(200))


def test_new_work_from_another_node_does_not_wait_for_the_scan(real_time_node, database):
    worker, producer = real_time_node(database, worker=NO_SCAN_SOON), real_time_node(database)
    worker.worker.start().unwrap()
    for _ in range(2):  # the second comes after the scan at start
        wait_for_status(producer, enqueue(producer), "sent")


def test_provider_names_are_matched_exactly(node, database, http_receiver):
    names = ["hook", "Hook", "hook "]
    providers = [http_receiver.provider(n, headers={"X-Name": f"<{n}>"}) for n in names]
    client = node(database, providers=providers, templates=[])
    for name in names:
        enqueue(client, name, body=f"<{name}>")
    assert drain(client) == {"sent": 3}
    assert all(r.headers["X-Name"] == r.json["body"] for r in http_receiver.requests)


def test_a_message_that_no_worker_serves_spends_its_attempts_and_dies(node, database, clock):
    queue_id = enqueue(node(database, queue={"max_attempts": 2}))
    stranger = node(database, webhook=False)
    clock.advance(PAST_ANY_BACKOFF)
    drain(stranger)
    drain(stranger)
    assert state(stranger, queue_id) == ("pending", 1)
    assert entry(stranger, queue_id).next_attempt_at == clock.now_ms() + 60_000
    clock.advance(timedelta(seconds=60))
    drain(stranger)
    dead = entry(stranger, queue_id)
    assert (dead.status, dead.attempt_count, dead.maybe_delivered) == ("dead", 2, False)
    assert "provider" in dead.last_failure


def test_a_node_without_the_provider_leaves_its_messages_to_a_live_worker(
    node, database, http_receiver, clock, wait_until
):
    http_receiver.default = HOLD
    busy = node(database, webhook={"concurrency": 1}, queue={"max_attempts": 1})
    enqueue_numbered(busy, 3)
    busy.worker.start().unwrap()
    wait_until(lambda: http_receiver.requests and busy.queue.overview().unwrap().workers)
    clock.advance(timedelta(seconds=30))
    assert drain(node(database, webhook=False)) == {}
    assert counts(busy) == {"sending": 1, "pending": 2}
    http_receiver.release()
    wait_for_counts(busy, sent=3)


def test_a_worker_that_has_gone_no_longer_counts_as_serving(node, sqlite_database, clock):
    gone = node(sqlite_database, queue={"max_attempts": 1})
    gone.worker.start().unwrap()
    wait_for_status(gone, enqueue(gone), "sent")
    gone.worker.stop().unwrap()
    queue_id = enqueue(gone)
    clock.advance(PAST_ANY_BACKOFF)
    drain(node(sqlite_database, webhook=False))
    assert state(gone, queue_id) == ("dead", 1)
