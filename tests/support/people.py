"""A configuration with notifications, whose mail and webhooks go to the loopback receivers."""

import json

import pytest

BELL = {
    "name": "bell",
    "provider": "inbox",
    "subject": "{author} commented",
    "body": "{text}",
    "extra": {"url": "https://example.com/posts/{post}"},
}
MAIL = {"name": "mail", "provider": "email", "subject": "{author} commented", "body": "{text}"}
HOOK = {"name": "hook", "provider": "webhook", "body": "{text}"}
SUMMARY = {
    "name": "summary",
    "provider": "webhook",
    "engine": "jinja",
    "subject": "{{ total }} on {{ post }}",
    "body": "{% for event in events %}{{ event.text }} {% endfor %}",
}
NOTIFICATIONS = {
    "both": [{"template": "bell"}, {"template": "mail"}],
    "unless_seen": [{"template": "bell"}, {"template": "mail", "delay": "5m", "unless_seen": True}],
    "hourly": [{"template": "summary", "digest": "1h", "digest_key": "{post}"}],
    "daily": [{"template": "summary", "digest": {"at": "08:00"}}],
    "catch_up": [
        {"template": "bell"},
        {"template": "summary", "digest": "1h", "unless_seen": True},
    ],
}
COMMENT = {"author": "Bo", "text": "Nice", "post": "7"}
ANN = {"id": "ann", "email": "ann@example.com", "addresses": {"webhook": "ann-hook"}}
BEN = {"id": "ben", "email": "ben@example.com", "addresses": {"webhook": "ben-hook"}}


@pytest.fixture
def people_settings(settings):
    """`steps` adds the notification `own`, and `templates` adds or replaces templates."""

    def build(database, *, steps=None, templates=(), **sections):
        named = NOTIFICATIONS | ({"own": steps} if steps else {})
        defaults = {
            "topics": [
                {"name": "comments", "title": "Comments"},
                {"name": "tips", "default": False},
                {"name": "security", "required": True},
            ],
            "links": {"base_url": "https://example.com/reach", "secrets": ["s" * 32]},
            "notifications": [
                {"name": name, "topic": "comments", "steps": steps} for name, steps in named.items()
            ],
            "templates": [
                *{t["name"]: t for t in (BELL, MAIL, HOOK, SUMMARY, *templates)}.values()
            ],
        }
        config = settings(database, **defaults | sections)
        config["providers"].append({"name": "inbox", "type": "inbox"})
        return config

    return build


@pytest.fixture
def people_node(make_client, people_settings, clock):
    """A client on the test's clock, with Ann and Ben saved."""

    def make(*args, on_event=None, **kwargs):
        client = make_client(people_settings(*args, **kwargs), clock=clock, on_event=on_event)
        assert all(client.recipients.save_many([ANN, BEN]).unwrap())
        return client

    return make


def notify(client, name, to="ann", options=None, **variables):
    return client.notify(name, to, COMMENT | variables, **options or {}).unwrap()


def skipped(results):
    return [each.skipped for each in results]


def digests_received(http_receiver):
    """The texts of each digest's events."""
    return [request.json["body"].split() for request in http_receiver.requests]


def dumped(database):
    return json.dumps(database.dump(), default=str)
