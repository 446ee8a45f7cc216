from datetime import date, timedelta

import pytest

from reach import ErrorCode, Recipient
from tests.support.people import digests_received, dumped, notify
from tests.support.shortcuts import counts, drain, error_of


def test_save_changes_only_what_it_is_given(people_node, database):
    people = people_node(database).recipients
    whole = {
        "email": "Cy <cy@example.com>",
        "phone": "+1 415 555 0123",
        "locale": "zh-CN",
        "timezone": "Asia/Shanghai",
        "vars": {"name": "梅 😀", "tags": [1]},
        "addresses": {"telegram": "-100"},
    }
    assert people.save(42, **whole).unwrap() == Recipient("42", **whole)
    people.save("42", email=None, phone=" ", vars={"on": date(2027, 1, 5), "n": 1}).unwrap()
    people.save("42", vars={"on": "2027-01-05", "n": True}, addresses={"telegram": 7}).unwrap()
    saved = people.get(42).unwrap()
    assert (saved.email, saved.phone, saved.locale) == (None, None, "zh-CN")
    assert saved.vars["n"] is True and saved.addresses == {"telegram": "7"}
    assert people.list(to="cy@example.com").unwrap() == []
    assert people.get("nobody").unwrap() is None
    assert "42" not in repr(saved)


def test_ids_are_exact_and_paged_in_order(people_node, database):
    people, ids = people_node(database).recipients, ["Ann", "ann ", "änn", "梅"]
    assert all(people.save_many({"id": key, "email": "ANN@example.com"} for key in ids).unwrap())
    first = people.list(limit=3).unwrap()
    rest = people.list(after=first[-1].id).unwrap()
    assert [each.id for each in first + rest] == sorted([*ids, "ann", "ben"])
    sharing = people.list(to="ann@example.com", after="Ann", limit=3).unwrap()
    assert [each.id for each in sharing] == ["ann", "ann ", "änn"]


def test_each_of_many_has_its_own_result(people_node, database):
    people = people_node(database).recipients
    given = [{"id": n, "locale": "de"} for n in range(600)] + [{"id": 599, "phone": "+14155550123"}]
    results = people.save_many([{"id": "bad", "email": "x"}, "ann", *given]).unwrap()
    assert [bool(each) for each in results] == [False, False] + [True] * 601
    assert people.get(599).unwrap() == Recipient("599", phone="+14155550123", locale="de")
    error_of(people.save_many({"id": "ann"}), ErrorCode.INVALID_ARGUMENT)


def test_concurrent_saves_lose_no_field(people_node, database, race):
    clients = [people_node(database) for _ in range(3)]
    fields = {"email": "cy@example.com", "locale": "de", "timezone": "UTC"}
    for key in range(5):
        changes = zip(clients, fields.items(), strict=True)
        assert all(
            race(*(lambda c=c, f=f, k=key: c.recipients.save(k, **dict([f])) for c, f in changes))
        )
        assert clients[0].recipients.get(key).unwrap() == Recipient(str(key), **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"id": "a" * 191}, "190"),
        ({"id": "a\n"}, "printable"),
        ({"id": 1.5}, "whole number"),
        ({"email": "a@example.com, b@example.com"}, "email:"),
        ({"phone": 14155550123}, "phone:"),
        ({"phone": "call me"}, "phone:"),
        ({"timezone": "CEST"}, "IANA"),
        ({"locale": 5}, "locale"),
        ({"vars": {"a": "x" * 100_001}}, "100,000"),
        ({"vars": {"a": "\0"}}, "NUL"),
        ({"addresses": ["a"]}, "addresses"),
        ({"addresses": {"chat": "a\nb"}}, "one line"),
        ({"name": "Ann"}, "vars"),
    ],
)
def test_a_bad_field_is_refused(people_node, sqlite_database, fields, words):
    result = people_node(sqlite_database).recipients.save(**{"id": "cy"} | fields)
    assert words in result.error.message


def test_remove_erases_by_id_and_never_by_address(people_node, database, clock, http_receiver):
    client, key = people_node(database), "impostor"
    client.recipients.save(key, email="ann@example.com", addresses={"webhook": "ann-hook"}).unwrap()
    client.preferences.set(key, "tips", enabled=True).unwrap()
    client.send(provider="inbox", to=key, body="private").unwrap()
    for to, text in ((key, "private"), ("ann", "hers")):
        for name in ("both", "unless_seen", "catch_up"):
            notify(client, name, to, text=text)
    drain(client)
    report = client.recipients.remove(key, actor="support").unwrap()
    assert (report.erased, report.cancelled) == (7, 2)
    assert key not in dumped(database) and "private" not in dumped(database)
    assert client.recipients.remove(key).unwrap().erased == 0
    assert client.inbox.unread_count("ann").unwrap() == 3
    clock.advance(timedelta(hours=1))
    assert drain(client) == {"sent": 2}
    assert digests_received(http_receiver) == [["hers"]]


def test_remove_finds_an_inbox_whose_messages_were_purged(people_node, database, clock):
    client = people_node(database)
    notify(client, "both", text="private")
    drain(client)
    clock.advance(timedelta(seconds=1))
    client.queue.purge(timedelta(0)).unwrap()
    assert counts(client) == {} and client.inbox.unread_count("ann").unwrap() == 1
    client.recipients.remove("ann").unwrap()
    assert "private" not in dumped(database) and "ann@" not in dumped(database)


def test_erasing_an_address_takes_it_off_recipients_and_digests(people_node, database):
    client = people_node(database)
    client.recipients.save("ben", addresses={"webhook": "Ann@Example.com", "chat": "c"}).unwrap()
    notify(client, "hourly", "ben", text="private")
    client.queue.erase("ann@example.com").unwrap()
    assert "ann@example" not in dumped(database).lower() and "private" not in dumped(database)
    ben = client.recipients.get("ben").unwrap()
    assert (ben.email, ben.addresses) == ("ben@example.com", {"chat": "c"})
    assert client.recipients.get("ann").unwrap().addresses == {"webhook": "ann-hook"}
