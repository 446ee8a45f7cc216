"""What holds for every subcommand."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from reach import ErrorCode
from tests.cli.conftest import WELCOME

SOME_ID = "0b0e7d0c-3f0a-4c55-9c53-5d3c1f6f2a11"
COMMANDS = [
    "check",
    "send --to ops --provider webhook --body hi",
    "notify comment --to ann",
    "recipients list",
    "recipients import people.csv",
    "worker",
    "worker --drain",
    f"queue get {SOME_ID}",
    "queue list",
    "queue stats",
    f"queue resolve {SOME_ID} --status sent",
    f"queue requeue {SOME_ID}",
    f"queue cancel {SOME_ID}",
    "queue purge --older-than 1d",
    "templates list",
    "templates render welcome",
    "db status",
    "db upgrade",
]


def modules_imported_by(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "reach", *arguments.split()]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "reach.cli" in imported
    return imported


def test_help_loads_neither_pydantic_nor_the_database_layer():
    assert not modules_imported_by("--help") & {"pydantic", "sqlalchemy", "reach.client"}


@pytest.mark.parametrize(
    "arguments",
    ["send --help", "queue list --help", "recipients set-preference --help", "--version"],
)
def test_a_subcommands_help_does_not_load_the_database_layer(arguments):
    # Typer itself may load pydantic here, to read an option's value.
    assert not modules_imported_by(arguments) & {"sqlalchemy", "httptools", "reach.client"}


def test_version_is_that_of_the_installed_package(cli):
    assert cli("--version").stdout == f"reach {version('reach-notify')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_without_a_configuration_a_command_points_to_init(cli, command):
    result = cli(*command.split(), status=1)
    assert "reach init" in result.stderr
    assert result.stdout == ""
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", COMMANDS[1:])
def test_a_broken_configuration_is_one_json_error_naming_file_and_key(cli, command):
    Path("other.toml").write_text("[queue]\nmax_atempts = 3\n")
    error = cli.error(*command.split(), "--config", "other.toml")
    assert set(error) == {"code", "message"}
    assert error["code"] == ErrorCode.CONFIG_ERROR
    assert "other.toml" in error["message"]
    assert "max_atempts" in error["message"]


def test_the_option_wins_over_the_variable_and_the_variable_over_the_default(cli, monkeypatch):
    for name in ("reach", "variable", "option"):
        Path(f"{name}.toml").write_text(
            '[[providers]]\nname = "log"\ntype = "console"\n'
            f'[[templates]]\nname = "which"\nprovider = "log"\nbody = "{name}"\n'
        )
    assert cli("templates", "render", "which").stdout == "reach\n"
    monkeypatch.setenv("REACH_CONFIG", "variable.toml")
    assert cli("templates", "render", "which").stdout == "variable\n"
    assert cli("templates", "render", "which", "--config", "option.toml").stdout == "option\n"


@pytest.mark.parametrize(
    "command",
    [
        "sned",
        "send --body hi",
        "queue list --status lost",
        f"queue resolve {SOME_ID} --status dead",
        "queue cancel",
        f"queue cancel {SOME_ID} --batch news",
        "queue purge --older-than 30",
        "queue get",
        "bulk",
    ],
)
def test_wrong_usage_exits_with_2(cli, command):
    assert "Usage" in cli(*command.split(), status=2).stderr


def test_only_the_worker_command_delivers(cli, configure, http):
    queue_id = cli.enqueue()
    for command in ("check", "queue list", "queue stats", "templates list", "db upgrade"):
        cli(*command.split())
    assert cli.json("queue", "get", queue_id)["attempt_count"] == 0
    assert http.requests == []


def test_stored_text_is_neither_markup_nor_a_terminal_control(cli, configure):
    text = "[bold]a[/nothing] :smile: \x1b[2J\x9b\r\u202eb"
    shown = r"[bold]a[/nothing] :smile: \x1b[2J\x9b\r\u202eb"
    configure(templates=[WELCOME | {"subject": text, "body": f"{text}\nsecond line"}])
    assert shown in cli("templates", "list").stdout
    assert f"{shown}\nsecond line" in cli("templates", "render", "welcome").stdout
    assert cli.json("templates", "render", "welcome")["body"] == f"{text}\nsecond line"
    assert shown in cli("init", "--config", text, status=1).stderr


def test_a_reader_that_has_gone_ends_the_command_quietly(configure, spawn):
    for arguments in (["queue", "stats"], ["queue", "stats", "--json"]):
        reader, writer = os.pipe()
        os.close(reader)
        process = spawn(*arguments, stdout=writer)
        os.close(writer)
        assert process.communicate()[1] == ""


def test_a_terminal_without_unicode_gets_escapes(configure, spawn):
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    process = spawn("templates", "render", "welcome", "--var", "userName=梅", env=environment)
    assert r"Hello \u6885" in process.communicate()[0]
    assert process.returncode == 0
