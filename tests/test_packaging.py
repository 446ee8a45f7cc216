"""Reach as a user gets it: installed with no extras, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.http_receiver import HttpReceiver

CHECKOUT = Path(__file__).parents[1]
# Pip may have to download every dependency.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*command, cwd):
    hidden = ("PYTHONPATH", "REACH_", "GIT_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that uncommitted changes are tested too."""
    copy = tmp_path / "source"
    shutil.copytree(CHECKOUT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


def built_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = (path for path in source.glob("src/reach/**/*") if path.is_file())
        assert {str(path.relative_to(source / "src")) for path in files} <= {*archive.namelist()}
    return wheel


def git_url(source):
    if not shutil.which("git") and os.environ.get("CI") != "true":
        pytest.skip("git is not installed: apt-get install git")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *settings, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_an_installation_without_extras_delivers_a_message(package, source, tmp_path):
    home = tmp_path / "elsewhere"
    venv.create(home / "venv", symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", home / "venv/bin/python")
    options = ("--no-compile", "-c", CHECKOUT / "constraints.txt")
    run(*pip, "install", *options, package(source), cwd=home)
    shutil.rmtree(source)

    def reach(arguments):
        return json.loads(run(home / "venv/bin/reach", *arguments.split(), "--json", cwd=home))

    reach("init")
    with HttpReceiver() as receiver:
        with open(home / "reach.toml", "a") as config:
            config.write(f'[[providers]]\nname = "hook"\ntype = "api"\nurl = "{receiver.url}"\n')
        reach("send --to mei@example.com --template welcome --var userName=Mei --queue")
        reach("send --to ops --provider hook --body installed --queue")
        assert reach("worker --drain")["sent"] == 2
    assert [request.json["body"] for request in receiver.requests] == ["installed"]


def test_the_demo_shows_an_outage_an_unsubscribe_and_a_settled_unknown(tmp_path):
    output = run(sys.executable, CHECKOUT / "examples/demo.py", cwd=tmp_path)
    for words in (
        "pauses the provider (smtp_421)",
        "20 mails have reached 20 readers",
        "is now unsubscribed",
        "1 is suppressed and 19 arrive",
        "the webhook is unknown (connection_lost)",
        "it is sent and delivered",
        "Copies at the receiver: 1.",
        "The queue: 40 sent, 1 discarded",
    ):
        assert words in output
    assert not list(tmp_path.iterdir())
