import uuid
from datetime import timedelta

import pytest
import sqlalchemy as sa

import reach
from reach import ErrorCode
from reach._util.clock import from_millis
from tests.support.http_receiver import Reply
from tests.support.people import ANN, BELL, COMMENT, HOOK, MAIL, notify, skipped
from tests.support.shortcuts import counts, drain, entry, error_of, stored


def test_one_call_tells_a_person_on_each_channel(people_node, database, smtp_receiver):
    client = people_node(database)
    bell, mail = notify(client, "both", options={"batch": "b"})
    assert (bell.recipient, bell.template, mail.template) == ("ann", "bell", "mail")
    assert (entry(client, mail.queue_id).topic, entry(client, mail.queue_id).batch) == (
        "comments",
        "b",
    )
    assert drain(client) == {"sent": 2}
    [item] = client.inbox.list("ann").unwrap()
    assert (item.id, item.subject, item.body) == (bell.queue_id, "Bo commented", "Nice")
    assert (item.url, item.read_at) == ("https://example.com/posts/7", None)
    [received] = smtp_receiver.mails
    assert received.message["To"] == "ann@example.com"
    assert "https://example.com/reach/u/" in received.message["List-Unsubscribe"]


def test_a_failing_channel_holds_up_no_other(people_node, sqlite_database, http_receiver):
    steps = [{"template": "hook"}, {"template": "bell"}, {"template": "mail"}]
    client = people_node(sqlite_database, steps=steps, webhook={"trust_refusals": True})
    http_receiver.script(Reply(400))
    notify(client, "own")
    assert drain(client) == {"sent": 2, "dead": 1}


def test_steps_have_the_persons_locale_zone_and_variables(people_node, sqlite_database, clock):
    greeting = HOOK | {"body": "Hi {name}: {text}", "locales": {"de": {"body": "Hallo {name}"}}}
    dnd = {"enabled": True, "strategy": "delay", "start": "20:00", "end": "07:00"}
    client = people_node(
        sqlite_database,
        steps=[{"template": "hook"}],
        templates=[greeting],
        dnd=dnd | {"timezone": "UTC"},
    )
    client.recipients.save("ann", locale="de-AT", timezone="Asia/Tokyo", vars={"name": "Ann"})
    client.recipients.save("ben", vars={"name": "Ben", "text": "loses to the call's"})
    results = notify(client, "own", ["ann", "ben"])
    bodies = [stored(sqlite_database, each.queue_id).body for each in results]
    assert bodies == ["Hallo Ann", "Hi Ben: Nice"]
    assert drain(client) == {"sent": 1}  # it is 21:00 in Tokyo
    clock.advance(timedelta(hours=10))
    assert drain(client) == {"sent": 1}


def test_each_reason_to_skip_is_reported(people_node, database):
    client = people_node(database)
    client.recipients.save("cy").unwrap()
    client.preferences.set("ann", "comments", "inbox", enabled=False).unwrap()
    client.suppressions.add("Ben@example.com", "comments", "unsubscribed").unwrap()
    results = notify(client, "both", ["ann", "ben", "cy", "nobody"])
    assert skipped(results) == [
        *("preference", None),
        *(None, "suppressed"),
        *(None, "no_address"),
        *("unknown_recipient", "unknown_recipient"),
    ]
    assert all((each.queue_id is None) == bool(each.skipped) for each in results)
    assert drain(client) == {"sent": 3}
    assert skipped(notify(client, "both", "nobody")) == ["unknown_recipient"] * 2


def test_for_one_recipient_a_missing_variable_stores_nothing(people_node, database):
    client = people_node(database, templates=[MAIL | {"body": "{name}"}])
    before = database.dump()
    for to in ("ann", {"id": "new", "email": "new@example.com"}, ANN | {"locale": "de"}):
        error = error_of(client.notify("both", to, COMMENT), ErrorCode.TEMPLATE_RENDER_FAILED)
        assert "name" in error.message
    assert database.dump() == before


def test_among_many_a_bad_recipient_stops_no_other(people_node, database):
    client = people_node(database, templates=[MAIL | {"body": "{name}"}])
    named = {"vars": {"name": "N"}}
    people = [
        "ann",
        {"id": 5, "email": "five@example.com", **named},
        {"id": "zone", "timezone": "Mars/Base"},
        {"email": "no-id@example.com"},
        None,
        {"id": "odd", "addresses": {"email": "not an address"}, **named},
    ]
    results = notify(client, "both", iter(people))
    assert [(each.recipient, each.skipped) for each in results[1::2]] == [
        ("ann", "render_failed"),
        ("5", None),
        ("zone", "unknown_recipient"),
        ("", "unknown_recipient"),
        ("", "unknown_recipient"),
        ("odd", "no_address"),
    ]
    assert "name" in results[0].problem and "timezone" in results[4].problem
    assert drain(client) == {"sent": 3}
    assert client.inbox.unread_count("ann").unwrap() == 0, "none of her steps, so she can be retold"


def test_a_dict_saves_the_recipient_and_keeps_what_it_leaves_out(people_node, database):
    client, key = people_node(database), uuid.uuid4()
    notify(client, "both", {"id": "ann", "locale": "fr"})
    notify(client, "both", [{"id": key, "email": "new@example.com"}])
    ann = client.recipients.get("ann").unwrap()
    assert (ann.email, ann.locale) == ("ann@example.com", "fr")
    assert [each.id for each in client.recipients.list(to="New@example.com").unwrap()] == [str(key)]


def test_somebody_who_is_named_twice_is_told_once(people_node, sqlite_database):
    client = people_node(sqlite_database)
    others = [f"unknown-{number}" for number in range(600)]
    results = notify(client, "hourly", ["ann", ANN, *others, "ann", "ben"])
    assert [each.recipient for each in results if each.queue_id] == ["ann", "ben"]


def test_many_recipients_span_several_commits(people_node, database):
    client, ids = people_node(database), [f"p{number}" for number in range(1100)]
    people = ({"id": key, "addresses": {"webhook": key}} for key in ids)
    results = notify(client, "catch_up", people, {"dedupe_key": "k"})
    assert [each.recipient for each in results[::2]] == ids
    again = notify(client, "catch_up", ids, {"dedupe_key": "k"})
    assert [each.queue_id for each in again] == [each.queue_id for each in results]
    assert {each.duplicate for each in again} == {True}
    assert counts(client) == {"pending": 2200}


def test_an_iterable_that_raises_says_how_far_it_got(people_node, sqlite_database):
    def people():
        yield from ({"id": number} for number in range(700))
        raise KeyError("the cursor broke")

    client = people_node(sqlite_database)
    with pytest.raises(KeyError) as raised:
        client.notify("both", people(), COMMENT)
    assert "first 500 recipients" in raised.value.__notes__[0]
    assert counts(client) == {"pending": 500}


def test_the_dedupe_key_holds_for_each_notification_recipient_and_step(people_node, database):
    steps = [{"template": "mail"}, {"template": "mail", "delay": "1d"}]
    client = people_node(database, steps=steps, templates=[MAIL | {"dedupe_key": "post-{post}"}])
    first = notify(client, "own", ["ann", "ben"], {"dedupe_key": "k"})
    first += notify(client, "both", "ann", {"dedupe_key": "k"})
    first += notify(client, "own", "ann", {"dedupe_key": "other"})
    assert len({each.queue_id for each in first}) == 8
    again = notify(client, "own", ["ann", "ben"], {"dedupe_key": "k"}, post="8")
    assert [(e.queue_id, e.duplicate) for e in again] == [(e.queue_id, True) for e in first[:4]]


def test_a_templates_own_key_cannot_displace_another_persons_message(people_node, sqlite_database):
    client = people_node(sqlite_database, templates=[MAIL | {"dedupe_key": "post-{post}"}])
    assert not any(each.duplicate for each in notify(client, "both", ["ann", "ben"]))
    assert [each.duplicate for each in notify(client, "both")] == [False, True]


def test_concurrent_repeats_store_each_step_once(people_node, database, race):
    clients = [people_node(database) for _ in range(3)]
    calls = [
        lambda client=client, to=to: notify(client, "catch_up", to, {"dedupe_key": "k"})
        for client in clients
        for to in (["ann", "ben"], ["ben", "ann"])
    ]
    results = [each for answer in race(*calls) for each in answer]
    assert len({each.queue_id for each in results}) == 4
    assert sum(not each.duplicate for each in results) == 4
    assert counts(clients[0]) == {"pending": 4}


def test_steps_commit_and_roll_back_with_the_callers_work(people_node, database, clock):
    client, engine = people_node(database), database.engine()
    before = database.dump()
    for commits in (False, True):
        with engine.connect() as connection:
            connection.execute(sa.text("SELECT count(*) FROM hai_reach_send_log"))
            client.recipients.save(
                "cy", addresses={"webhook": "cy"}, connection=connection
            ).unwrap()
            options = {"connection": connection, "dedupe_key": "k"}
            people = ["cy", {"id": "dee", "addresses": {"webhook": "dee"}}]
            first = notify(client, "catch_up", people, options)
            assert skipped(first) == [None] * 4 and not any(each.duplicate for each in first)
            assert all(each.duplicate for each in notify(client, "catch_up", people, options))
            (connection.commit if commits else connection.rollback)()
        assert (database.dump() == before) is not commits
    clock.advance(timedelta(hours=1))
    assert drain(client) == {"sent": 4}


def test_delays_count_from_send_at_and_expiry_from_the_delay(people_node, database, clock):
    client = people_node(database, templates=[MAIL | {"expires_in": "1m"}])
    now, minute = clock.now_ms(), 60_000
    later = now + 60 * minute
    for send_at, start in ((None, now), (later, later), (now - 60 * minute, now)):
        options = {"send_at": send_at and from_millis(send_at)}
        bell, mail = (
            entry(client, e.queue_id) for e in notify(client, "unless_seen", options=options)
        )
        assert (bell.next_attempt_at, mail.next_attempt_at) == (start, start + 5 * minute)
        assert mail.expires_at == start + 6 * minute


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"name": "bot"}, "both"),
        ({"name": None}, "no notification"),
        ({"to": None}, "to: give"),
        ({"to": b"ann"}, "to: give"),
        ({"to": ""}, "recipient's id"),
        ({"to": True}, "recipient's id"),
        ({"to": {"id": "ann", "mail": "a@example.com"}}, "email"),
        ({"vars": ["a"]}, "vars"),
        ({"vars": {"a": object()}, "to": ["ann"]}, "cannot be stored"),
        ({"dedupe_key": ""}, "dedupe_key"),
        ({"dedupe_key": "\0"}, "dedupe_key"),
        ({"send_at": 300}, "send_at"),
        ({"batch": ""}, "batch"),
        ({"connection": object()}, "connection"),
        ({"name": "hourly", "vars": COMMENT | {"text": "x" * 200_000}}, "100,000"),
        ({"name": "hourly", "vars": {}}, "post"),
    ],
)
def test_a_bad_argument_fails_the_call(people_node, sqlite_database, arguments, words):
    client = people_node(sqlite_database)
    result = client.notify(**{"name": "both", "to": "ann", "vars": COMMENT} | arguments)
    assert words in result.error.message
    assert counts(client) == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"steps": [{"template": "gone"}]}, "no template named 'gone'"),
        ({"topic": "coments"}, "no topic named 'coments'"),
        ({"steps": []}, "steps"),
        ({"name": "both"}, "duplicate name"),
        ({"steps": [{"template": "mail", "unless_seen": True}]}, "type `inbox`"),
        ({"steps": [{"template": "mail", "digest_key": "{post}"}]}, "needs a digest"),
        ({"steps": [{"template": "mail", "digest": "08:00"}]}, '{ at = "08:00" }'),
        ({"steps": [{"template": "mail", "digest": "soon"}]}, "digest"),
        ({"steps": [{"template": "mail", "digest": {"at": "25:00"}}]}, "digest.at"),
        ({"steps": [{"template": "mail", "digest": {"at": "8:00", "days": [1]}}]}, '"mon"'),
        ({"steps": [{"template": "mail", "digest": {"at": "8:00", "days": []}}]}, "days"),
        ({"steps": [{"template": "mail", "dealy": "5m"}]}, "delay"),
        ({"steps": [{"template": "falls", "digest": "1h"}]}, "cannot have a fallback"),
    ],
)
def test_a_notification_that_could_never_work_fails_at_init(
    people_settings, sqlite_database, change, words
):
    falls = MAIL | {"name": "falls", "fallback": [{"provider": "webhook", "to": "x"}]}
    config = people_settings(sqlite_database, templates=[falls])
    config["notifications"].append({"name": "new", "steps": [{"template": "mail"}]} | change)
    error = error_of(reach.Reach(config).init(), ErrorCode.CONFIG_ERROR)
    assert words in error.message and "notifications[5]" in error.message


def test_notifications_and_inboxes_need_a_database(people_settings):
    for config in (people_settings(None), {"providers": [{"name": "in", "type": "inbox"}]}):
        assert "database" in error_of(reach.Reach(config).init(), ErrorCode.CONFIG_ERROR).message


def test_a_stored_template_serves_and_cannot_be_removed(people_node, sqlite_database):
    people_node(sqlite_database).templates.save(BELL | {"name": "stored"}).unwrap()
    client = people_node(sqlite_database, steps=[{"template": "stored"}])
    assert skipped(notify(client, "own")) == [None]
    assert (
        "'own'" in error_of(client.templates.remove("stored"), ErrorCode.INVALID_ARGUMENT).message
    )


def test_the_shown_configuration_can_be_loaded_again(people_node, sqlite_database):
    client = people_node(sqlite_database)
    again = reach.Config.model_validate({"notifications": client.config["notifications"]})
    assert again.notifications == client.current_config().unwrap().notifications
