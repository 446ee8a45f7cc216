"""In the sandbox, inboxes fill and digests close as in production."""

from datetime import timedelta

import pytest

import reach
from reach.testing import Sandbox
from tests.support.people import ANN, notify


@pytest.fixture
def sandbox(people_settings, tmp_path):
    with Sandbox(
        people_settings(None) | {"database": "sqlite:///never.db"}, f"sqlite:///{tmp_path}/q.db"
    ) as entered:
        yield entered


def test_the_inbox_fills_and_reading_withdraws_the_mail(sandbox, smtp_receiver):
    inbox = sandbox.client.inbox
    seen = notify(sandbox.client, "unless_seen", ANN)[0]
    notify(sandbox.client, "unless_seen", text="Unseen")
    assert (inbox.unread_count("ann").unwrap(), sandbox.drain()) == (0, {"sent": 2})
    inbox.mark_read("ann", [seen.queue_id]).unwrap()
    assert sandbox.advance(timedelta(minutes=5)) == {"sent": 1}
    assert [(each.provider, each.body) for each in sandbox.sent][1:] == [
        ("inbox", "Unseen"),
        ("email", "Unseen"),
    ]
    assert smtp_receiver.mails == []


@pytest.mark.parametrize("how", ["unreachable", "timeout", "crash_while_sending"])
def test_an_inbox_that_fails_stores_its_item_once(sandbox, how):
    sandbox.fail(how, provider="inbox")
    notify(sandbox.client, "both", ANN)
    sandbox.drain()
    assert sandbox.client.inbox.list("ann").unwrap() == []
    sandbox.advance(timedelta(hours=1))
    assert len(sandbox.client.inbox.list("ann").unwrap()) == 1


def test_a_digest_closes_when_the_clock_moves(sandbox, http_receiver):
    for text in "ab":
        notify(sandbox.client, "hourly", ANN, text=text)
    assert (sandbox.advance(timedelta(minutes=59)), sandbox.advance(timedelta(minutes=1))) == (
        {},
        {"sent": 1},
    )
    [digest] = sandbox.sent
    assert (digest.body, digest.vars["total"], http_receiver.requests) == ("a b ", 2, [])


def test_check_finds_a_missing_template(people_settings, sqlite_database):
    for template, ok in (("gone", False), ("mail", True)):
        config = people_settings(sqlite_database, steps=[{"template": template}])
        [line] = [c for c in reach.Reach(config).check().unwrap() if c.name == "notifications"]
        assert (line.ok, "'gone'" in line.detail) == (ok, not ok)
