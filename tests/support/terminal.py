"""A shell as a reader of the docs uses it: each command starts where the last one left off."""

import re
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path


def missing_lines(expected, output):
    """The lines of `expected` that `output` lacks. Spacing is ignored, and `…` matches any text."""
    lines = [" ".join(line.split()) for line in output.splitlines()]

    def is_shown(wanted):
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        return any(re.fullmatch(pattern, line) for line in lines)

    return [line for line in expected.splitlines() if not is_shown(line)]


class RunningCommand:
    def __init__(self, command, directory, environment):
        descriptor, self._log = tempfile.mkstemp(suffix=".log", dir=directory)
        with open(descriptor, "wb") as log:
            self.process = subprocess.Popen(
                ["sh", "-c", f"exec {command}"],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A test run that was started in the background would pass on an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def output(self):
        return Path(self._log).read_text("utf-8", "replace")

    def has_ended(self):
        return self.process.poll() is not None

    def interrupt(self):
        """Press Ctrl-C, and give the exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


class Terminal:
    def __init__(self, directory, environment):
        self.directory = directory
        self._environment = environment
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self._started:
            command.process.kill()
            command.process.wait()

    def run(self, script):
        """Run lines that must all succeed, keep their `cd` and variables, and give their output."""
        with tempfile.NamedTemporaryFile("r") as variables:
            done = subprocess.run(
                ["sh", "-ec", f"{script}\nexport PWD\nenv -0 > {shlex.quote(variables.name)}"],
                cwd=self.directory,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
            pairs = variables.read().split("\0")[:-1]
        self._environment = dict(pair.split("=", 1) for pair in pairs)
        self.directory = Path(self._environment["PWD"])
        return done.stdout

    def start(self, command):
        self._started.append(RunningCommand(command, self.directory, self._environment))
        return self._started[-1]
