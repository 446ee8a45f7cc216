"""Sessions, forms and headers, below the browser."""

import re

import aiohttp
import pytest
from fastapi import FastAPI

from reach.server import create_app
from reach.server.listening import listening
from tests.server.conftest import Served

PAGES = ("/", "/messages", "/review", "/review/all", "/review/selected", "/cancel")
PAGES += ("/templates", "/templates/preview")


@pytest.fixture
async def http():
    jar = aiohttp.CookieJar(unsafe=True)  # accept cookies from an IP address
    async with aiohttp.ClientSession(cookie_jar=jar) as session:
        yield session


async def form_token(http, url):
    return re.search(r'name="csrf" value="(\w+)"', await (await http.get(url)).text())[1]


async def sign_in(http, url, **fields):
    fields |= {"csrf": await form_token(http, f"{url}/sign-in"), "key": Served.admin_key}
    return await http.post(f"{url}/sign-in", data=fields, allow_redirects=False)


async def test_no_page_or_decision_is_open_without_a_session(server, http, message_in):
    queue_id = message_in(server, "unknown")
    [name] = (await sign_in(http, server.url)).cookies
    http.cookie_jar.clear()
    forged = {name: "a" * 32 + ".AAAA.AAAA"}
    for path in (*PAGES, f"/messages/{queue_id}"):
        assert (await http.get(server.url + path, cookies=forged)).url.path == "/sign-in"
    decision = {"action": "sent", "message": f"{queue_id}@1", "csrf": "a" * 32}
    reply = await http.post(f"{server.url}/review", data=decision, cookies=forged)
    assert "nothing was done" in await reply.text()
    assert server.entry(queue_id)["status"] == "unknown"


async def test_a_decision_needs_the_sessions_token_and_our_own_page(server, http, message_in):
    queue_id = message_in(server, "unknown")
    assert (await http.post(f"{server.url}/sign-in", data={"key": server.admin_key})).status == 403
    await sign_in(http, server.url)
    url, token = f"{server.url}/review", await form_token(http, server.url)
    decision = {"action": "sent", "message": f"{queue_id}@{server.entry(queue_id)['updated_at']}"}
    for csrf, site in (("", "same-origin"), ("0" * 32, "same-origin"), (token, "same-site")):
        reply = await http.post(
            url, data=decision | {"csrf": csrf}, headers={"Sec-Fetch-Site": site}
        )
        assert (reply.status, server.entry(queue_id)["status"]) == (403, "unknown")
    assert (await http.post(url, data=decision | {"csrf": token})).status == 200
    assert server.entry(queue_id)["status"] == "sent"
    assert (await http.get(f"{server.url}/v1/stats")).status == 401  # the API takes no cookie


async def test_signing_in_leads_only_to_our_own_pages(server, http):
    for wanted in ("//example.com", "/\\example.com", "https://example.com", "/a\r\nb: c"):
        assert (await sign_in(http, server.url, next=wanted)).headers["Location"] == "/"


async def test_replicas_share_a_session_until_its_key_is_removed(start_server, http):
    first = start_server()
    http.headers["X-Forwarded-Host"] = "reach.example"  # as their load balancer says
    await sign_in(http, first.url)
    other_key = "another-key-for-the-tests"
    for keys, page in (([other_key, Served.admin_key], "/"), ([other_key], "/sign-in")):
        assert (await http.get(start_server(server={"admin_keys": keys}).url)).url.path == page


async def test_odd_requests_get_a_page_that_says_why_under_the_same_policy(server, http):
    await sign_in(http, server.url)
    token = await form_token(http, server.url)
    assert (await http.get(f"{server.url}/other")).content_type == "application/json"
    http.headers["Accept"] = "text/html"
    assert (await http.get(f"{server.url}/v1/other")).content_type == "application/json"
    for status, path, form in (
        (200, "/messages?page=99999999999999999999", None),
        (200, "/review?page=-1&status=%00&count=x", None),
        (400, "/messages?status=other", None),
        (400, "/messages?provider=%00", None),
        (404, "/messages/other", None),
        (404, "/messages?id=00000000-0000-7000-8000-000000000000", None),
        (404, "/templates?name=other", None),
        (400, "/messages?after=other", None),
        (404, "/review?before=00000000-0000-7000-8000-000000000000", None),
        (400, "/review/all", None),
        (400, "/review/all", {"action": "dismiss"}),
        (200, "/review/all", {"action": "dismiss", "until": "9" * 16, "count": "1"}),
        (400, "/cancel", None),
        (400, "/providers", {"action": "other"}),
        (404, "/other", None),
        (405, "/sign-out", None),
        (413, "/review", {"action": "x" * 1_100_000}),
        (400, "/review", {"action": "other"}),
        (400, "/review", {"action": "sent", "message": "other@1"}),
        (413, "/review", {"action": "x" * 300_000}),
    ):
        data = form and form | {"csrf": token}
        reply = await http.request("POST" if form else "GET", server.url + path, data=data)
        assert (reply.status, reply.content_type) == (status, "text/html"), path
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy


async def test_a_prefix_from_a_proxy_is_used_only_if_it_is_a_plain_path(server, http):
    for prefix, used in (("/a/b.c/", "/a/b.c"), ("//example.com", ""), ("/..", ""), ("a", "")):
        headers = {"X-Forwarded-Prefix": prefix}
        reply = await http.get(server.url, headers=headers, allow_redirects=False)
        assert reply.headers["Location"] == f"{used}/sign-in"


async def test_a_slash_typed_after_a_page_leads_to_it_under_the_prefix(server, http):
    headers = {"X-Forwarded-Prefix": "/reach"}
    for typed, page in (("/review/", "/review"), ("/messages/a%20b/?x=1", "/messages/a%20b?x=1")):
        reply = await http.get(server.url + typed, headers=headers, allow_redirects=False)
        assert reply.headers["Location"] == f"/reach{page}"


async def test_so_does_a_slash_after_a_route_and_the_method_stays(server, http):
    headers = {"X-Forwarded-Prefix": "/reach", "Authorization": f"Bearer {server.admin_key}"}
    reply = await http.post(f"{server.url}/v1/messages/", headers=headers, allow_redirects=False)
    assert (reply.status, reply.headers["Location"]) == (307, "/reach/v1/messages")
    for nowhere in ("/v1/nothing/", "//example.com/", "//"):
        reply = await http.get(server.url + nowhere, headers=headers, allow_redirects=False)
        assert reply.status == 404


async def test_so_does_a_slash_of_a_route_that_the_caller_added(
    server_config, make_async_client, http
):
    app = create_app(await make_async_client(server_config))
    app.get("/v1/mine/")(lambda: "mine")
    headers = {"X-Forwarded-Prefix": "/reach", "Authorization": f"Bearer {Served.admin_key}"}
    async with listening(app, "127.0.0.1", 0) as url:
        assert await (await http.get(f"{url}/v1/mine/", headers=headers)).json() == "mine"
        reply = await http.get(f"{url}/v1/mine", headers=headers, allow_redirects=False)
        assert (reply.status, reply.headers["Location"]) == (307, "/reach/v1/mine/")


async def test_a_name_that_a_history_cannot_hold_is_refused(server, http):
    for name, status in (("x" * 61, 400), ("a\0b", 400), ("Zoë 李", 303)):
        assert (await sign_in(http, server.url, name=name)).status == status


async def test_a_mounted_dashboard_stays_under_its_prefix(make_async_client, server_config, http):
    outer = FastAPI()
    outer.mount("/reach", create_app(await make_async_client(server_config)))
    async with listening(outer, "127.0.0.1", 0) as url:
        reply = await sign_in(http, f"{url}/reach")
        assert [cookie["path"] for cookie in reply.cookies.values()] == ["/reach"]
        page = await (await http.get(url + reply.headers["Location"])).text()
        for link in re.findall(r'(?:href|src)="(/[^"]*)"', page):
            assert (await http.get(url + link, allow_redirects=False)).status == 200, link
        assert "Overview" in page
