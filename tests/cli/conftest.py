"""A directory with a configuration and receivers, and two ways to run the command in it."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from reach.cli import app

WELCOME = {
    "name": "welcome",
    "provider": "email",
    "subject": "Welcome, {userName}",
    "body": "Hello {userName}",
}


class Command:
    """Runs `reach` in this process."""

    def __call__(self, *arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def error(self, *arguments):
        return self.json(*arguments, status=1)["error"]

    def enqueue(self, *arguments, to="ops"):
        message = ("--to", to, "--provider", "webhook", "--body", "Disk full")
        return self.json("send", *message, "--queue", *arguments)["queue_id"]

    def status_of(self, queue_id):
        return self.json("queue", "get", queue_id)["status"]


@pytest.fixture(autouse=True)
def plain_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("REACH_CONFIG", "REACH_ENV", "NODE_ENV", "HAI_CORE_ENV", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli():
    return Command()


@pytest.fixture
def http(http_receiver):
    return http_receiver


@pytest.fixture
def smtp(smtp_receiver):
    return smtp_receiver


@pytest.fixture
def configure(tmp_path, monkeypatch, http, smtp):
    """Writes the file that `$REACH_CONFIG` names. `configure(**sections)` writes it again."""
    path = tmp_path / "settings.json"
    monkeypatch.setenv("REACH_CONFIG", str(path))

    def write(**sections):
        config = {
            "database": "sqlite:///reach.db",
            "providers": [smtp.provider(), http.provider()],
            "templates": [WELCOME],
        }
        path.write_text(json.dumps(config | sections))
        return path

    write()
    return write


@pytest.fixture
def spawn():
    """`spawn(*arguments)` starts `reach` as a process, which does not outlive the test."""
    processes = []

    def start(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        processes.append(subprocess.Popen([sys.executable, "-m", "reach", *arguments], **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
