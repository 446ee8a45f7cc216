import json
import signal
import socket
import subprocess
import sys

import pytest

from tests.cli.test_send import HOOK, MAIL, quiet_now
from tests.support.http_receiver import DROP, HOLD

NOTHING = {"sent": 0, "retry": 0, "unknown": 0, "dead": 0, "discarded": 0}


def read_until(stream, text):
    assert any(text in line for line in stream), f"the worker ended without saying {text!r}"


def test_drain_counts_each_outcome_whatever_worker_enabled_says(cli, configure, http, smtp):
    configure(worker={"enabled": False})
    http.script(DROP)
    smtp.script_rcpt("451 Later", "550 No such user")
    for message in (HOOK, HOOK, MAIL, MAIL):
        cli(*message, "--queue")
    assert cli.json("worker", "--drain") == NOTHING | dict.fromkeys(
        ["sent", "retry", "unknown", "dead"], 1
    )
    assert cli("worker", "--drain").stdout == "0 sent, 0 retry, 0 unknown, 0 dead, 0 discarded\n"


def test_the_worker_logs_each_message_and_no_content(cli, configure):
    queue_id = cli.enqueue("--body", "CANARY", to="CANARY")
    log = cli("worker", "--drain").stderr
    assert queue_id in log
    assert "CANARY" not in log


def test_quiet_logs_only_trouble(cli, configure, http):
    cli.enqueue()
    assert cli("worker", "--drain", "--quiet").stderr == ""
    http.script(DROP)
    in_doubt = cli.enqueue()
    assert in_doubt in cli("worker", "--drain", "--quiet").stderr


@pytest.mark.parametrize("options", [[], ["--drain"]])
def test_a_worker_without_a_database_says_that_it_needs_one(cli, configure, options):
    configure(database=None)
    assert "database" in cli("worker", *options, status=1).stderr


def test_a_running_worker_delivers_what_is_queued_later(cli, configure, spawn, wait_until):
    configure(worker={"enabled": False})
    worker = spawn("worker")
    read_until(worker.stderr, "Waiting for messages")
    queue_id = cli.enqueue()
    wait_until(lambda: cli.status_of(queue_id) == "sent", interval=0.2)
    assert worker.poll() is None


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
@pytest.mark.parametrize("options", [[], ["--drain", "--json"]], ids=["forever", "drain"])
def test_a_signal_lets_the_delivery_in_flight_finish(
    cli, configure, http, spawn, wait_until, stop, options
):
    configure(providers=[http.provider(timeout=120_000)], templates=[])
    http.script(HOLD)
    queue_id = cli.enqueue()
    worker = spawn("worker", *options)
    wait_until(lambda: http.requests)

    worker.send_signal(stop)
    read_until(worker.stderr, "Stopping")
    worker.send_signal(stop)
    assert cli.status_of(queue_id) == "sending"
    http.release()

    output, log = worker.communicate()
    assert (worker.returncode, cli.status_of(queue_id)) == (0, "sent")
    assert "Traceback" not in log
    if options:
        assert json.loads(output) == NOTHING | {"sent": 1}


def test_a_delivery_that_outlasts_the_grace_period_does_not_hold_the_worker(
    cli, configure, http, spawn, wait_until
):
    providers = [http.provider(timeout=600_000)]
    configure(providers=providers, templates=[], worker={"shutdown_grace_ms": 100})
    http.script(HOLD)
    queue_id = cli.enqueue()
    worker = spawn("worker", "--drain")
    wait_until(lambda: http.requests)
    worker.terminate()
    assert "Traceback" not in worker.communicate()[1]
    assert worker.returncode == 0
    assert cli.status_of(queue_id) in ("sending", "unknown")


def test_a_signal_stops_a_worker_that_is_waiting_for_its_database(configure, spawn):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(database=f"postgresql://reach@127.0.0.1:{silent.getsockname()[1]}/reach")
        worker = spawn("worker", "--drain", "--json")
        with silent.accept()[0]:
            worker.terminate()
            output, log = worker.communicate()
    assert (worker.returncode, json.loads(output), log) == (0, NOTHING, "")


def test_the_commands_work_on_each_database_server(cli, configure, server_database):
    configure(database=server_database.url)
    cli("check")
    queue_id = cli.enqueue()
    assert cli.json("worker", "--drain") == NOTHING | {"sent": 1}
    assert cli.status_of(queue_id) == "sent"


DRAIN_FIVE_HOURS_LATER = """
import datetime, os, reach
later = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=5)
with reach.Reach(os.environ["REACH_CONFIG"], worker=False, clock=reach.Clock(at=later)) as client:
    client.worker.drain().unwrap()
"""


@pytest.mark.parametrize("ending", ["the window passes", "the window is turned off"])
def test_a_message_deferred_in_one_process_is_delivered_once_by_another(
    cli, configure, smtp, spawn, ending
):
    configure(dnd=quiet_now())
    receipt = json.loads(spawn(*MAIL, "--json").communicate()[0])
    assert receipt["deferred"] is True
    assert cli.json("worker", "--drain") == NOTHING
    assert smtp.mails == []

    for _ in range(2):
        if ending == "the window passes":
            subprocess.run([sys.executable, "-c", DRAIN_FIVE_HOURS_LATER], check=True)
        else:
            configure()
            assert spawn("worker", "--drain").wait() == 0
        assert [mail.subject for mail in smtp.mails] == ["Welcome, Mei"]
    entry = cli.json("queue", "get", receipt["queue_id"])
    assert (entry["status"], entry["attempt_count"]) == ("sent", 1)
