"""Which batches there are, and how far each has come."""

from reach import Batch, ErrorCode
from tests.support.crowd import insert_rows
from tests.support.shortcuts import LOG, drain, enqueue, error_of, overwrite

LINKS = {"base_url": "https://example.com", "secrets": ["s" * 32]}


def test_batches_are_listed_by_name_a_page_at_a_time(node, database):
    client = node(database)
    assert client.queue.batches().unwrap() == []
    ids = [enqueue(client, batch=name) for name in ("b", "十月", "a", "b", "B", None)]
    overwrite(database, ids[0], created_at=7)
    first = client.queue.batches(limit=2).unwrap()
    assert [each.name for each in first] == ["B", "a"]
    rest = client.queue.batches(after="a").unwrap()
    assert (rest[0], [each.name for each in rest]) == (Batch("b", 7), ["b", "十月"])
    error_of(client.queue.batches(limit=0), ErrorCode.INVALID_ARGUMENT)


def test_progress_counts_only_the_batchs_own_bounces_and_unsubscribes(
    node, database, smtp_receiver
):
    client = node(database, topics=[{"name": "news"}, {"name": "offers"}], links=LINKS)
    for to, batch, reply in (
        ("gone", "may", "550 5.1.1 No such user"),
        ("blocked", "may", "550 5.7.1 Blocked by policy"),
        ("gone", "june", "550 5.1.1 No such user"),
        ("late", "may", "250 OK"),
    ):
        smtp_receiver.script_rcpt(reply)
        last = enqueue(client, "email", to=f"{to}@example.com", batch=batch)
        drain(client)
    overwrite(database, last, delivery="bounced")
    enqueue(client, batch="may")
    for to, batch in (("a", "may"), ("b", "may"), ("c", "june"), ("d", None)):
        token = client.unsubscribes.url(to, "news", batch=batch).unwrap().rpartition("/")[2]
        client.unsubscribes.add(token).unwrap()
        if to == "a":
            client.unsubscribes.add(token, "offers").unwrap()

    progress = client.queue.batch_progress("may").unwrap()
    assert progress.counts == client.queue.stats(batch="may").unwrap()
    assert progress.deliveries == client.queue.deliveries(batch="may").unwrap()
    assert (progress.counts["dead"], progress.bounced, progress.unsubscribed) == (2, 2, 2)
    assert not any(client.queue.batch_progress("other").unwrap().counts.values())
    error_of(client.queue.batch_progress(""), ErrorCode.INVALID_ARGUMENT)


def test_a_batch_of_several_stretches_is_counted_whole(node, database, monkeypatch):
    monkeypatch.setattr("reach.storage.stats.batches.STRETCH", 7)
    client = node(database)
    insert_rows(database, "a", 21, "sent", "webhook")
    insert_rows(database, "b", 9, "dead", "webhook")
    database.execute(f"UPDATE {LOG} SET batch = 'may'")
    counts = client.queue.batch_progress("may").unwrap().counts
    assert (counts["sent"], counts["dead"]) == (21, 9)


def test_messages_are_listed_by_their_recipients_id(people_node, database):
    client = people_node(database)
    comment = {"author": "Bo", "text": "Nice", "post": "7"}
    steps = client.notify("both", ["ann", "ben"], comment).unwrap()
    enqueue(client, "email", to="ann@example.com")

    def listed(**filters):
        return {each.queue_id for each in client.queue.list(**filters).unwrap()}

    anns = {step.queue_id for step in steps if step.recipient == "ann"}
    assert (listed(recipient="ann"), len(anns)) == (anns, 2)
    assert len(listed(recipient="ann", to="ann@example.com") & anns) == 1
    assert listed(recipient="ben", to="ann@example.com") == listed(recipient=7) == set()
    error_of(client.queue.list(recipient=" "), ErrorCode.INVALID_RECIPIENT)
