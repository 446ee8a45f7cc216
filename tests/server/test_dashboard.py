"""The dashboard as an operator uses it, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.http_receiver import Reply
from tests.support.servers import Nginx

MARKUP = "\"'><i id=planted>x</i>"
PHONE = {"width": 360, "height": 740}


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def press(page, button):
    page.get_by_role("button", name=button, exact=True).click()


def test_only_an_admin_key_signs_in_and_signing_out_ends_it(server, open_page):
    page = open_page(server, "/messages?status=dead", signed_in=False)
    sign_in(page, server.send_key)
    expect(page.get_by_role("alert")).to_contain_text("not an admin key")
    sign_in(page, server.admin_key)
    expect(page).to_have_url(f"{server.url}/messages?status=dead")

    [cookie] = (each for each in page.context.cookies() if "session" in each["name"])
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert server.admin_key not in cookie["value"]

    press(page, "Sign out")
    page.wait_for_url(f"{server.url}/sign-in")
    page.goto(server.url)
    expect(page.get_by_role("heading")).to_have_text("Sign in to Reach")


def test_the_overview_shows_counts_providers_and_workers_and_refreshes(
    server, open_page, message_in
):
    page = open_page(server)
    expect(page.get_by_role("heading", name="No messages yet")).to_be_visible()
    expect(page.get_by_text("No quiet hours are set")).to_be_visible()
    for status in ("sent", "sent", "dead"):
        message_in(server, status)
    expect(page.locator(".tile.dead strong")).to_have_text("1")
    expect(page.locator(".tile.sent strong")).to_have_text("2")
    expect(page.locator(".chart rect.dead")).to_be_visible()
    expect(page.get_by_role("row", name="webhook Failing")).to_be_visible()
    expect(page.get_by_role("heading", name="Workers 1 live")).to_be_visible()


def test_one_unknown_message_is_resolved_from_its_timeline(
    server, open_page, message_in, http_receiver
):
    queue_id = message_in(server, "unknown")
    page = open_page(server, "/review")
    expect(page.get_by_label("Before you decide")).to_contain_text("Isolate the old worker")
    page.get_by_role("link", name=queue_id).click()
    expect(page.locator(".timeline")).to_contain_text("connection_lost")
    press(page, "Mark as sent")
    page.get_by_label("The service's id").fill("m-17")
    assert server.entry(queue_id)["status"] == "unknown"
    press(page, "Mark 1 message as sent")
    expect(page.get_by_role("status")).to_contain_text("marked as sent")
    entry = server.entry(queue_id)
    assert (entry["status"], entry["message_id"], len(http_receiver.requests)) == (
        "sent",
        "m-17",
        1,
    )


@pytest.mark.parametrize("scripts", [True, False])
def test_a_selection_is_discarded_by_keyboard(server, open_page, message_in, scripts):
    ids = [message_in(server, "unknown") for _ in range(3)]
    page = open_page(server, "/review", java_script_enabled=scripts)
    for queue_id in ids[:2]:
        page.get_by_label(f"Select {queue_id}").press("Space")
    page.get_by_role("button", name="Discard", exact=True).press("Enter")
    page.get_by_role("button", name="Discard 2 messages").press("Enter")
    expect(page.get_by_role("status")).to_have_text("2 messages discarded.")
    assert [server.entry(each)["status"] for each in ids] == ["discarded", "discarded", "unknown"]


def test_dead_messages_are_requeued_and_delivered(server, open_page, message_in):
    ids = [message_in(server, "dead") for _ in range(2)]
    page = open_page(server, "/review", viewport=PHONE)
    page.get_by_label("Select all").check()
    press(page, "Requeue")
    press(page, "Requeue 2 messages")
    expect(page.get_by_role("status")).to_have_text("2 messages requeued.")
    expect(page.get_by_role("heading", name="No dead messages")).to_be_visible()
    for queue_id in ids:
        server.wait_for(queue_id, "sent")


def test_of_two_operators_the_second_is_told_who_decided_and_the_rest_is_done(
    server, open_page, message_in
):
    taken, left = (message_in(server, "unknown") for _ in range(2))
    mei, bo = open_page(server, "/review", signed_in=False), open_page(server, "/review")
    mei.get_by_label("Your name").fill("Mei")
    sign_in(mei, server.admin_key)
    bo.get_by_label("Select all").check()
    press(bo, "Discard")
    mei.get_by_label(f"Select {taken}").check()
    press(mei, "Mark as sent")
    expect(bo.get_by_role("heading")).to_have_text("Discard 2 messages?")
    press(mei, "Mark 1 message as sent")
    expect(mei.get_by_role("status")).to_have_text("1 message marked as sent.")
    press(bo, "Discard 2 messages")
    expect(bo.get_by_role("status")).to_have_text("1 message discarded.")
    expect(bo.get_by_role("alert")).to_contain_text(f"Marked as sent by dashboard:Mei: {taken}")
    assert [server.entry(each)["status"] for each in (taken, left)] == ["sent", "discarded"]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_double_click_decides_once_and_back_moves_no_tick(server, open_page, message_in, scripts):
    ids = [message_in(server, "unknown") for _ in range(4)]
    page = open_page(server, "/review", java_script_enabled=scripts)
    for queue_id in ids[:2]:
        page.get_by_label(f"Select {queue_id}").check()
    press(page, "Resend")
    page.get_by_role("button", name="Resend 2 messages").dblclick()
    expect(page.get_by_role("status")).to_have_text("2 messages resent.")
    expect(page.get_by_role("alert")).to_have_count(0)

    page.go_back()
    expect(page.get_by_role("heading")).to_have_text("Nothing is left to decide here")
    page.go_back()
    expect(page.locator("tbody [type=checkbox]")).to_have_count(2)
    expect(page.locator("[type=checkbox]:checked")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_count(0)
    assert [server.entry(each)["status"] for each in ids[2:]] == ["unknown", "unknown"]
    assert sum(server.call("GET", "/v1/stats")[1].values()) == 6


def test_behind_a_tls_proxy_dashboards_on_other_ports_and_prefixes_are_independent(
    start_server, own_server, open_page, message_in, tmp_path
):
    one, other_key = start_server(), "another-key-for-the-tests"
    two = start_server(database=f"sqlite:///{tmp_path}/two.db", server={"admin_keys": [other_key]})
    proxy = own_server(Nginx, {"/ops/reach": one.port, "/ops/reach/two": two.port})
    queue_id, base = message_in(one, "dead"), f"{proxy.origin}/ops/reach"
    page = open_page(one, signed_in=False, ignore_https_errors=True)
    sites = {base: one.admin_key, f"{base}/two": other_key}
    sites |= {one.url: one.admin_key, two.url: other_key}
    for url, key in sites.items():
        page.goto(f"{url}/messages?status=dead")
        sign_in(page, key)
        expect(page).to_have_url(f"{url}/messages?status=dead")
    press(page, "Sign out")
    page.wait_for_url(f"{two.url}/sign-in")
    for url in [*sites][:3]:
        page.goto(f"{url}/")
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    behind = [each for each in page.context.cookies() if each["path"] != "/"]
    assert {each["secure"] for each in behind} == {True}

    page.goto(f"{base}/")
    press(page, "Pause webhook")
    expect(page.get_by_label("webhook is held")).to_be_visible()
    page.get_by_role("link", name="Review 1").click()
    press(page, "Requeue…")
    page.context.clear_cookies()
    press(page, "Requeue 1 message")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    sign_in(page, one.admin_key)
    press(page, "Requeue 1 message")
    expect(page.get_by_role("status")).to_have_text("1 message requeued.")
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("webhook is held").get_by_role("button").click()
    one.wait_for(queue_id, "sent")
    assert '" 404 ' not in proxy.requests()

    assert page.goto(f"{base}/nowhere").status == 404
    expect(page.get_by_role("heading")).to_have_text("No such page")
    page.get_by_role("link", name="Go to the overview").click()
    expect(page).to_have_url(f"{base}/")


def test_a_message_that_died_again_is_not_requeued_unseen(
    server, open_page, message_in, http_receiver
):
    queue_id = message_in(server, "dead")
    page = open_page(server, f"/messages/{queue_id}")
    http_receiver.script(Reply(400))
    version = {"expected_updated_at": server.entry(queue_id)["updated_at"]}
    server.call("POST", f"/v1/messages/{queue_id}/requeue", version)
    server.wait_for(queue_id, "dead")
    press(page, "Requeue")
    expect(page.get_by_role("alert")).to_contain_text("dead again")
    assert (server.entry(queue_id)["status"], len(http_receiver.requests)) == ("dead", 2)


def test_every_page_keeps_markup_as_text_hides_content_and_fits_a_phone(
    start_server, open_page, message_in, http_receiver, sqlite_database
):
    template = {"name": MARKUP, "provider": MARKUP, "subject": MARKUP, "body": MARKUP}
    server = start_server(
        database=sqlite_database.url,
        providers=[http_receiver.provider(MARKUP, trust_refusals=True)],
        templates=[template],
        dnd={"enabled": True, "start": "01:00", "end": "02:00", "providers": [MARKUP]},
    )
    fields = {"provider": MARKUP, "batch": MARKUP, "subject": "private-subject", "urgent": True}
    ids = [message_in(server, status, **fields) for status in ("unknown", "dead")]
    for table, columns in (("send_log", "last_failure"), ("attempt", "outcome = :m, failure")):
        assignments = f"{columns} = :m, message_id = :m"
        sqlite_database.execute(f"UPDATE hai_reach_{table} SET {assignments}", {"m": MARKUP})

    page = open_page(server, viewport=PHONE)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    server.call("POST", f"/v1/messages/{ids[1]}/dismiss", {"actor": MARKUP, "note": MARKUP})
    ids.append(message_in(server, "dead", **fields))
    lists = ["/", "/messages", "/review", "/review?status=dead", "/templates"]
    lists += [f"/review/all?action=requeue&provider={MARKUP}", f"/messages?batch={MARKUP}"]
    version = server.entry(ids[0])["updated_at"]
    lists += [f"/review/selected?action=sent&message={ids[0]}@{version}"]
    echoes = [f"/messages?provider={MARKUP}x", f"/review?provider={MARKUP}x&done={MARKUP}"]
    for path in (*lists, *echoes, *(f"/messages/{queue_id}" for queue_id in ids)):
        page.goto(server.url + path)
        assert MARKUP in page.locator("main").text_content(), path
        assert not any(frame.locator("#planted").count() for frame in page.frames), path
        assert "private" not in page.content(), path
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
    page.goto(f"{server.url}/sign-in?next={MARKUP}")
    assert page.locator("[name=next]").input_value() == MARKUP
    assert all(url.startswith(server.url) for url in requested)


def test_a_messages_page_names_its_topic(start_server, open_page):
    server = start_server(topics=[{"name": "news"}])
    page = open_page(server, f"/messages/{server.enqueue(topic='news')}")
    expect(page.locator("dt:text-is('Topic') + dd")).to_have_text("news")
