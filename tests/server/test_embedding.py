import json
import subprocess
import sys

import aiohttp
from fastapi import FastAPI

from reach.server import create_app
from reach.server.listening import listening

TRACED = """
import json, sys, reach
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

provider = TracerProvider()
lines = export.ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(export.SimpleSpanProcessor(lines))
trace.set_tracer_provider(provider)
with reach.Reach(json.loads(sys.argv[1]), worker=False) as client:
    with trace.get_tracer("app").start_as_current_span("request"):
        client.enqueue(provider="webhook", to="private", body="private").unwrap()
    client.worker.drain().unwrap()
"""


async def test_a_mounted_app_opens_itself_and_still_needs_a_key(server_config):
    outer, inner = FastAPI(), create_app(server_config)
    outer.mount("/v1", inner)
    key = {"Authorization": f"Bearer {server_config['server']['admin_keys'][0]}"}
    async with listening(outer, "127.0.0.1", 0) as url, aiohttp.ClientSession(url) as session:
        assert (await session.get("/v1/v1/stats")).status == 401
        assert (await session.get("/v1/v1/stats", headers=key)).status == 200
    async with inner.router.lifespan_context(inner):  # closes the client
        pass


def test_keys_are_masked_in_the_snapshot(server_config, make_client):
    assert make_client(server_config).config["server"]["admin_keys"] == ["***"]


def test_spans_join_a_request_to_its_delivery_and_hold_no_content(server_config):
    command = [sys.executable, "-c", TRACED, json.dumps(server_config)]
    output = subprocess.check_output(command, text=True)
    spans = {span["name"]: span for span in map(json.loads, output.splitlines())}
    assert spans["reach.enqueue"]["parent_id"] == spans["request"]["context"]["span_id"]
    assert spans["reach.deliver"]["parent_id"] == spans["reach.enqueue"]["context"]["span_id"]
    assert spans["reach.deliver"]["attributes"]["reach.outcome"] == "sent"
    assert "private" not in output
