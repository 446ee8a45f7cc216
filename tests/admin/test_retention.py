from datetime import timedelta
from pathlib import Path

from reach import Attachment, ErrorCode
from tests.support.crowd import insert_rows
from tests.support.http_receiver import DROP, Reply
from tests.support.people import notify
from tests.support.shortcuts import counts, drain, enqueue, error_of, wait_for_counts

WORD = "opensesame"
SECRET = {"to": f"{WORD}@example.com", "body": WORD, "subject": WORD, "vars": {"code": WORD}}
SECRET |= {"sensitive": True}


def test_every_ending_erases_a_sensitive_message_its_chain_and_its_files(
    node, database, clock, http_receiver, smtp_receiver
):
    client = node(database)
    mail = SECRET | {"cc": f"cc-{WORD}@example.com", "headers": {"X-Code": WORD}}
    mail |= {"attachments": [Attachment(f"{WORD}.txt", WORD.encode() * 5000)]}
    mail |= {"fallback": [{"provider": "email", "to": f"2{WORD}@example.com"}]}
    smtp_receiver.refuse[SECRET["to"]] = "550 No such user"
    http_receiver.script(DROP)
    enqueue(client, "email", **mail)
    enqueue(client, "email", **mail, expires_in=timedelta(seconds=1))
    client.queue.cancel(enqueue(client, "email", **mail)).unwrap()
    unknown = enqueue(client, **SECRET)
    clock.advance(timedelta(seconds=1))
    assert drain(client) == {"dead": 1, "sent": 1, "discarded": 1, "unknown": 1}
    assert WORD in str(database.dump())
    client.queue.resolve_unknown(unknown, status="sent").unwrap()
    client.send(provider="webhook", **SECRET).unwrap()
    assert counts(client) == {"dead": 1, "sent": 3, "discarded": 2}
    dump = database.dump()
    assert WORD not in str(dump)
    assert [rows for table, rows in dump.items() if "attachment" in table] == [[]]
    client.close().unwrap()
    if database.kind == "sqlite":
        path = Path(database.name)
        files = path.parent.glob(f"{path.name}*")
        assert WORD.encode() not in b"".join(file.read_bytes() for file in files)


def test_a_steps_sensitive_template_makes_the_chain_sensitive(node, sqlite_database):
    template = {"name": "code", "provider": "webhook", "body": "{code}", "sensitive": True}
    client = node(sqlite_database, templates=[template])
    enqueue(client, vars={"code": WORD}, fallback=[{"template": "code", "to": "mei"}])
    assert drain(client) == {"sent": 1}
    assert WORD not in str(sqlite_database.dump())


def test_purge_removes_old_finished_rows_and_nothing_else(node, database, clock, http_receiver):
    client = node(database, webhook={"trust_refusals": True})
    for reply in (DROP, Reply(400)):
        http_receiver.script(reply)
        enqueue(client)
        drain(client)
    client.queue.cancel(enqueue(client)).unwrap()
    insert_rows(database, "old", 600, "sent", "webhook")
    [(newest,)] = database.execute("SELECT max(updated_at) FROM hai_reach_send_log")
    clock.advance(timedelta(days=31, milliseconds=max(0, newest - clock.now_ms())))
    client.queue.cancel(enqueue(client)).unwrap()
    error_of(client.queue.purge(), ErrorCode.INVALID_ARGUMENT)
    assert client.queue.purge(timedelta(days=30)).unwrap() == 601
    assert counts(client) == {"unknown": 1, "dead": 1, "discarded": 1}

    clock.advance(timedelta(days=2))
    node(database, queue={"retention_days": 1}).worker.start().unwrap()
    wait_for_counts(client, unknown=1, dead=1)


def test_purge_applies_the_retention_of_inboxes_and_digests(people_node, sqlite_database, clock):
    client = people_node(sqlite_database)
    notify(client, "catch_up")
    clock.advance(timedelta(hours=1))
    client.worker.drain().unwrap()
    clock.advance(timedelta(days=90))
    assert client.queue.purge(timedelta(days=365)).unwrap() == 0
    left = sqlite_database.dump()
    assert not any(left[f"hai_reach_{name}"] for name in ("inbox_item", "digest", "digest_event"))
