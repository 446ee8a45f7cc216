"""A recipient list: the time against `csv` and `executemany`, and the command's peak memory."""

import contextlib
import csv
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reach

TEMPLATE = {
    "name": "news",
    "provider": "email",
    "subject": "News for {name}",
    "body": "Hello {name}, your {plan} plan has new features. Your code is {code}.",
}
# Nothing is delivered, so nothing listens.
PROVIDER = {"name": "email", "type": "smtp", "host": "127.0.0.1", "from": "news@example.com"}


def write_list(path, count):
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("email", "name", "plan", "code"))
        writer.writerows(
            (f"user{n}@example.com", f"User {n}", "team", f"{n:07}") for n in range(count)
        )


def settings(directory):
    database = f"sqlite:///{directory}/queue.db"
    return {"database": database, "providers": [PROVIDER], "templates": [TEMPLATE]}


def baseline_seconds(path):
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(sqlite3.connect(f"{directory}/plain.db")) as database,
        open(path, newline="") as file,
    ):
        database.execute("CREATE TABLE people (email, name, plan, code)")
        started = time.perf_counter()
        database.executemany("INSERT INTO people VALUES (?, ?, ?, ?)", csv.reader(file))
        database.commit()
        return time.perf_counter() - started


def reach_seconds(path, count):
    with (
        tempfile.TemporaryDirectory() as directory,
        reach.Reach(settings(directory), worker=False) as client,
    ):
        started = time.perf_counter()
        report = client.enqueue_file(path, template="news").unwrap()
        seconds = time.perf_counter() - started
    if report.queued != count:
        raise RuntimeError(f"{report.queued} of {count} rows were queued")
    return seconds


def peak_megabytes(path):
    """Of the real `reach bulk`, so that its imports count."""
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "reach.json")
        config.write_text(json.dumps(settings(directory)))
        arguments = ["bulk", path, "--template", "news", "--yes", "--json", "--config", config]
        command = [sys.executable, "-m", "reach", *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("`reach bulk` failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def recipient_list(lab):
    yield "Measure", "Reach", "`csv` and `executemany`", "Ratio"
    with tempfile.TemporaryDirectory() as directory:
        path, count = Path(directory, "people.csv"), lab.scaled(100_000)
        write_list(path, count)
        pairs = [(reach_seconds(path, count), baseline_seconds(path)) for _ in range(lab.pairs)]
        ours, plain = map(statistics.median, zip(*pairs, strict=True))
        yield f"Queue {count:,} rows", f"{ours:.2f} s", f"{plain:.3f} s", f"{ours / plain:.1f}"
        write_list(path, count := lab.scaled(1_000_000))
        yield f"Peak memory, {count:,} rows", f"{peak_megabytes(path):.0f} MB", "", ""


TABLES = {"bulk": recipient_list}
