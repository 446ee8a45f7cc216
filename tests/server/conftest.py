import contextlib
import http.client
import json
import re
import subprocess
import sys

import pytest

from tests.support.waiting import wait_until


class Served:
    """A `reach` process that listens on loopback."""

    admin_key = "admin-key-for-the-tests"
    send_key = "send-key-for-the-tests"

    def __init__(self, process, log):
        self.process, self.log = process, log
        found = wait_until(lambda: re.search(r" on (http://[\d.]+:(\d+))", log.read_text()))
        self.url, self.port = found[1], int(found[2])

    def call(self, method, path, body=None, key=admin_key, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with contextlib.closing(connection):
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, data, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        is_json = "json" in reply.getheader("Content-Type", "")
        return reply.status, json.loads(text) if is_json else text


@pytest.fixture
def server_config(tmp_path, http_receiver):
    return {
        "database": f"sqlite:///{tmp_path}/served.db",
        "providers": [http_receiver.provider()],
        "templates": [{"name": "welcome", "provider": "webhook", "body": "Hello {name}"}],
        "server": {"admin_keys": [Served.admin_key], "send_keys": [Served.send_key]},
    }


@pytest.fixture
def start_server(tmp_path, server_config):
    processes = []

    def start(command=("serve", "--port", "0"), **sections):
        config, log = tmp_path / "served.yaml", tmp_path / f"served-{len(processes)}.log"
        config.write_text(json.dumps(server_config | sections))
        with log.open("w") as output:
            arguments = [sys.executable, "-m", "reach", *command, "--config", config]
            processes.append(subprocess.Popen(arguments, stderr=output))
        return Served(processes[-1], log)

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def server(start_server):
    return start_server()
