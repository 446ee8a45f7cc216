"""`reach suppressions`, and what the other commands say of suppressed messages."""

import shlex
from pathlib import Path

import pytest

MEI = "mei@example.com"


@pytest.fixture(autouse=True)
def topics(configure):
    template = {"name": "issue", "provider": "email", "subject": "News", "body": "Hi"}
    configure(topics=[{"name": "news"}], templates=[template])


def test_an_address_is_added_checked_listed_and_removed(cli):
    assert cli("suppressions", "check", MEI).stdout == "Not suppressed.\n"
    cli("suppressions", "add", MEI, "--topic", "news", "--reason", "unsubscribed")
    assert "some topics only" in cli("suppressions", "check", MEI).stdout
    assert cli.json("suppressions", "check", MEI, "--topic", "news")["source"] == "cli"
    assert MEI in cli("suppressions", "list", "--reason", "unsubscribed").stdout
    untouched = cli("suppressions", "remove", MEI)
    assert "other records" in untouched.stdout
    assert "--topic" in untouched.stderr
    assert cli.json("suppressions", "remove", MEI, "--topic", "news") == {"removed": 1}
    assert cli.json("suppressions", "list") == []


def test_a_full_page_names_the_option_that_gives_the_next(cli):
    for to in (MEI, "bo@example.com"):
        cli("suppressions", "add", to)
    hint = cli("suppressions", "list", "--limit", "1").stderr
    rest = cli.json("suppressions", "list", *shlex.split(hint.partition("more: ")[2]))
    assert rest == cli.json("suppressions", "list")[1:] != []


def test_an_import_names_bad_rows_and_keeps_the_good_ones(cli):
    Path("list.txt").write_text(f"{MEI}\nnobody\n")
    assert "1 new" in cli("suppressions", "import", "list.txt", "--dry-run", status=1).stdout
    assert cli.json("suppressions", "list") == []
    assert "Line 2: " in cli("suppressions", "import", "list.txt", status=1).stdout
    assert cli("suppressions", "export", "out.csv").stdout == "Wrote 1 record to out.csv.\n"
    assert cli.json("suppressions", "import", "out.csv")["already_listed"] == 1


def test_send_bulk_and_get_say_what_is_suppressed(cli):
    cli("suppressions", "add", MEI, "--topic", "news")
    message = ("--template", "issue", "--topic", "news")
    word, queue_id = cli("send", "--to", MEI, *message, "--queue").stdout.split()
    assert word == "Suppressed"
    assert ["Topic", "news"] in map(str.split, cli("queue", "get", queue_id).stdout.splitlines())
    Path("list.csv").write_text(f"email\n{MEI}\nbo@example.com\n")
    assert "not to be sent: 1 of" in cli("bulk", "list.csv", *message, "--dry-run").stdout
    assert "Queued 1 message " in cli("bulk", "list.csv", *message, "--yes").stdout
