"""A batch's page, in headless Chromium."""

from playwright.sync_api import expect

NAME = "\"'><i id=planted>x</i>/&?"
LATER = "2099-01-01T00:00:00Z"


def test_a_batch_shows_its_progress_and_is_cancelled_with_the_count(
    start_server, open_page, smtp_receiver
):
    links = {"base_url": "https://example.com", "secrets": ["s" * 32]}
    server = start_server(
        providers=[smtp_receiver.provider()], templates=[], topics=[{"name": "news"}], links=links
    )

    def mail(to, **fields):
        fields = {"provider": "email", "topic": "news", "batch": NAME} | fields
        return server.enqueue(to=f"private-{to}@example.com", **fields)

    server.wait_for(mail("a"), "sent")
    smtp_receiver.script_rcpt("550 5.1.1 No such user")
    server.wait_for(mail("gone"), "dead")
    pending = [mail(to, send_at=LATER) for to in "bc"]
    other = mail("d", send_at=LATER, batch="other")
    link = smtp_receiver.mails[0].message["List-Unsubscribe"].strip("<> ")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    path = link.removeprefix(links["base_url"])
    assert server.call("POST", path, "List-Unsubscribe=One-Click", None, form)[0] == 200

    page = open_page(server, "/batches", viewport={"width": 360, "height": 740})
    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(page.get_by_label("Progress")).to_contain_text("2 of 4 messages finished")
    for label in ("Bounced", "Unsubscribed"):
        expect(page.locator(".tile", has_text=label).locator("strong")).to_have_text("1")
    assert "private" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_role("link", name="Cancel what is pending").click()
    expect(page.get_by_role("heading", name="Cancel 2 messages?")).to_be_visible()
    assert not page.locator("#planted").count()
    assert server.entry(pending[0])["status"] == "pending"
    page.get_by_role("button", name="Cancel 2 messages").dblclick()
    expect(page.get_by_role("status")).to_have_text("2 messages cancelled.")
    expect(page.get_by_label("Progress")).to_contain_text("4 of 4 messages finished")
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("Only a pending message")
    statuses = [server.entry(each)["status"] for each in (*pending, other)]
    assert statuses == ["discarded", "discarded", "pending"]

    page.goto(f"{server.url}/batches?name=mistyped")
    expect(page.get_by_role("heading", name="No such batch")).to_be_visible()
