"""`reach init`, `check`, `db` and `templates`."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from reach import ErrorCode
from reach.config import load_config
from tests.cli.conftest import WELCOME
from tests.support.smtp_receiver import SmtpReceiver


@pytest.mark.parametrize("option", [[], ["--config", "配置 1.toml"]])
def test_the_steps_that_init_prints_deliver_a_message(cli, option):
    steps = cli("init", *option).stdout.splitlines()[1:]
    cli("check", *option)
    for step in steps:
        cli(*shlex.split(step)[1:])
    assert cli.json("queue", "stats", *option)["sent"] == 1


def test_the_commented_settings_of_init_load_once_uncommented(cli, monkeypatch):
    cli("init")
    path = Path("reach.toml")
    path.write_text(re.sub(r"^# (?=\[|\w+ = )", "", path.read_text(), flags=re.MULTILINE))
    monkeypatch.setenv("SMTP_PASSWORD", "secret")
    config = load_config(path)
    assert [provider.type for provider in config.providers] == ["console", "smtp", "api"]
    assert config.dnd.enabled


def test_a_send_through_the_starters_provider_says_that_nothing_was_delivered(cli):
    cli("init")
    assert "delivered nothing" in cli("send", "--to=a", "--provider=console", "--body=b").stderr


def test_init_never_overwrites(cli):
    Path("reach.toml").write_text("mine")
    assert "already exists" in cli("init", status=1).stderr
    assert Path("reach.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("path", "cause"), [("absent/reach.toml", "No such file"), ("reach.yaml", "ends in .toml")]
)
def test_init_says_why_it_cannot_write(cli, path, cause):
    assert cause in cli.error("init", "--config", path)["message"]
    assert not list(Path().iterdir())


def test_check_tries_every_part_and_sends_nothing(cli, configure, smtp, http):
    lines = cli.json("check")
    assert {line["kind"] for line in lines} == {"config", "database", "provider"}
    assert all(line["ok"] for line in lines)
    assert smtp.connections == 1
    assert smtp.mails == http.requests == []


def test_check_fails_when_one_line_does(cli, configure, http):
    with SmtpReceiver(tls="starttls", auth=("shop", "right")) as strict:
        configure(providers=[strict.provider(**{"pass": "CANARY"}), http.provider()])
        lines = cli.json("check", status=1)
        output = cli("check", status=1).output
    assert [line["name"] for line in lines if not line["ok"]] == ["email"]
    assert re.search(r"FAILED +provider +email", output)
    assert "CANARY" not in output


def test_check_names_the_broken_key(cli, configure):
    configure(queue={"max_attempts": 0})
    assert "queue.max_attempts" in cli("check", status=1).output


def test_db_status_creates_no_tables_and_upgrade_does(cli, configure):
    assert cli.json("db", "status")["state"] == "empty"
    assert "empty" in cli("db", "status").stdout
    upgraded = cli.json("db", "upgrade")
    assert (upgraded["state"], upgraded["version"]) == ("current", upgraded["expected_version"])
    assert cli.json("db", "status") == cli.json("db", "upgrade") == upgraded


def test_a_foreign_table_is_reported_and_left_alone(cli, configure):
    with closing(sqlite3.connect("reach.db")) as database:
        database.execute("CREATE TABLE hai_reach_send_log (mine TEXT)")
        assert cli.json("db", "status")["state"] == "foreign"
        assert cli.error("db", "upgrade")["code"] == ErrorCode.CONFIG_ERROR
        assert len(database.execute("PRAGMA table_info(hai_reach_send_log)").fetchall()) == 1


def test_templates_are_listed(cli, configure):
    assert re.search(r"welcome +email .*Welcome, \{userName\}", cli("templates", "list").stdout)
    [template] = cli.json("templates", "list")
    assert WELCOME.items() <= template.items()


def test_render_shows_every_part_in_the_locale(cli, configure):
    chinese = {"subject": "欢迎", "body": "你好 {userName}", "html": "<p>{userName}</p>"}
    configure(templates=[WELCOME | {"locales": {"zh": chinese}}])
    arguments = ("templates", "render", "welcome", "--var", "userName=A&B", "--locale", "zh-CN")
    assert cli(*arguments).stdout == "Subject: 欢迎\n\n你好 A&B\n\nHTML:\n<p>A&amp;B</p>\n"
    assert cli.json(*arguments) == {"subject": "欢迎", "body": "你好 A&B", "html": "<p>A&amp;B</p>"}


def test_render_names_the_missing_variable(cli, configure):
    error = cli.error("templates", "render", "welcome")
    assert error["code"] == ErrorCode.TEMPLATE_RENDER_FAILED
    assert "userName" in error["message"]
