"""Steps are ordinary messages, so the queue's other features have to agree with them."""

from datetime import timedelta

from tests.support.http_receiver import Reply
from tests.support.people import BELL, SUMMARY, digests_received, notify
from tests.support.shortcuts import PAST_ANY_BACKOFF, counts, drain, entry, overwrite

HOUR = timedelta(hours=1)


def test_an_inbox_message_in_doubt_is_requeued_under_its_id_and_never_copied(people_node, database):
    client = people_node(database, templates=[BELL | {"retry": {"max_attempts": 1}}])
    queue_id = notify(client, "unless_seen")[0].queue_id
    drain(client)
    overwrite(database, queue_id, status="sending", locked_until=1)
    assert drain(client) == {"dead": 1}
    assert not client.queue.resend_unknown(queue_id).success
    client.queue.requeue_dead(queue_id, entry(client, queue_id).updated_at).unwrap()
    assert drain(client) == {"sent": 1}
    assert [item.id for item in client.inbox.list("ann").unwrap()] == [queue_id]


def test_an_empty_digest_as_the_probe_leaves_the_pause_to_the_next(
    people_node, database, clock, http_receiver
):
    client = people_node(database, webhook={"pause_after": 1, "idempotent": True})
    http_receiver.default = Reply(503)
    notify(client, "hourly", text="a")
    clock.advance(HOUR)
    drain(client)
    assert client.providers.list().unwrap()[0].state == "paused"
    notify(client, "catch_up", text="read")
    drain(client)
    client.inbox.mark_read("ann").unwrap()
    http_receiver.default, before = Reply(), len(http_receiver.requests)
    clock.advance(HOUR)
    still_open = notify(client, "hourly", text="b")[0].queue_id
    drain(client)
    drain(client)
    assert notify(client, "hourly", text="c")[0].queue_id == still_open
    clock.advance(PAST_ANY_BACKOFF)
    drain(client)
    assert digests_received(http_receiver)[before:] == [["a"], ["b", "c"]]
    assert counts(client) == {"sent": 3, "discarded": 1}


def test_a_digest_that_quiet_hours_hold_takes_no_more_events(
    people_node, database, clock, http_receiver
):
    quiet = {
        "enabled": True,
        "strategy": "delay",
        "start": "12:30",
        "end": "15:00",
        "timezone": "UTC",
    }
    client = people_node(database, dnd=quiet)
    for text in "ab":
        notify(client, "hourly", text=text)
        clock.advance(HOUR)
        assert "sent" not in drain(client)
    clock.advance(HOUR)
    assert drain(client) == {"sent": 2}
    assert sorted(digests_received(http_receiver)) == [["a"], ["b"]]


def test_a_fallback_that_a_digests_template_gains_later_is_not_used(
    people_node, sqlite_database, clock, http_receiver
):
    client = people_node(sqlite_database)
    later = {"fallback": [{"provider": "email", "to": "x@example.com"}], "fallback_after": "1m"}
    client.templates.save(SUMMARY | later).unwrap()
    notify(client, "hourly", text="a")
    client.providers.pause("webhook").unwrap()
    clock.advance(2 * HOUR)
    drain(client)
    client.providers.resume("webhook").unwrap()
    assert drain(client) == {"sent": 1}
    assert digests_received(http_receiver) == [["a"]]
