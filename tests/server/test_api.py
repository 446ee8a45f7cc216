import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

MESSAGE = {"provider": "webhook", "to": "private-recipient", "body": "private-content"}
LATER = MESSAGE | {"send_at": "2099-01-01T00:00:00Z"}
SENT_ONCE = 'reach_attempts_total{outcome="sent",provider="webhook"} 1.0'


def test_a_message_is_delivered_once_counted_and_sigterm_ends_cleanly(server, wait_until):
    request = ("POST", "/v1/messages", MESSAGE, server.send_key, {"Idempotency-Key": "a"})
    status, receipt = server.call(*request)
    assert status == 202
    assert server.call(*request) == (202, receipt | {"duplicate": True})
    wait_until(lambda: SENT_ONCE in server.call("GET", "/metrics")[1])
    path = f"/v1/messages/{receipt['queue_id']}"
    wait_until(lambda: server.call("GET", path)[1]["status"] == "sent")
    assert server.call("POST", f"{path}/cancel")[0] == 409
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert "private" not in server.log.read_text()


def test_keys_sizes_and_bad_input_are_refused_without_an_echo(server):
    huge = {"Content-Length": str(10**9)}
    assert server.call("POST", "/v1/messages", key="wrong", headers=huge)[0] == 401
    assert server.call("POST", "/v1/messages", headers=huge)[0] == 413
    assert server.call("POST", "/v1/templates/preview", iter([b" " * (2**20 + 1)]))[0] == 413
    for path in ("/v1/messages", "/v1/stats", "/metrics"):
        assert server.call("GET", path, key=None)[0] == 401
        assert server.call("GET", path, key=server.send_key)[0] == 403
    assert server.call("GET", "/readyz", key=None)[0] == 200
    for body in (
        "[" * 100_000,
        MESSAGE | {"body": "\ud800"},
        MESSAGE | {"connection": 1},
        MESSAGE | {"attachments": ["private.pdf"]},
        {"template": "welcome", "vars": {"name": "\ud800"}},
    ):
        for path in ("/v1/messages", "/v1/templates/preview"):
            status, reply = server.call("POST", path, body)
            assert status in (400, 422)
            assert "private" not in reply["error"]["message"]


def test_a_batch_answers_for_each_message(server):
    status, reply = server.call("POST", "/v1/messages/batch", {"messages": [1, LATER, {}]})
    assert (status, ["error" in r for r in reply["results"]]) == (207, [True, False, True])
    (entry,) = server.call("GET", "/v1/messages?status=pending")[1]["messages"]
    assert server.call("POST", f"/v1/messages/{entry['queue_id']}/cancel")[0] == 200


def test_every_accepted_message_survives_a_kill(server, make_client, server_config):
    with ThreadPoolExecutor(16) as pool:
        calls = [pool.submit(server.call, "POST", "/v1/messages", LATER) for _ in range(300)]
        calls[100].result()
        server.process.kill()
    accepted = [call.result()[1]["queue_id"] for call in calls if not call.exception()]
    queue = make_client(server_config).queue
    assert accepted
    assert all(queue.get(queue_id).unwrap() for queue_id in accepted)


def test_a_worker_serves_metrics_behind_a_key_made_for_the_run(start_server):
    worker = start_server(("worker", "--metrics-port", "0"), server={})
    key = worker.log.read_text().split("for this run: ")[1].split()[0]
    assert worker.call("GET", "/metrics")[0] == 401
    assert "reach_database_up 1.0" in worker.call("GET", "/metrics", key=key)[1]


def test_schemathesis_finds_no_server_error(server, tmp_path):
    options = ["-c", "not_a_server_error", "--seed", "1", "-n", "10", "--phases", "fuzzing"]
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()", "run"]
    key = ["-H", f"Authorization: Bearer {server.admin_key}"]
    arguments = [*command, f"{server.url}/openapi.json", *options, *key]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
