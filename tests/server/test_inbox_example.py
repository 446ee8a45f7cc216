"""examples/inbox_app, as a visitor uses it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

APP = Path(__file__).parents[2] / "examples/inbox_app/app.py"
MARKUP = '<img src=x onerror="document.title=1"> <b>bold</b> {post} {{ 7 * 7 }}'


@pytest.fixture
def url(tmp_path):
    command = [sys.executable, APP, "--digest", "2s"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_comment_reaches_the_bell_and_the_digest_until_mail_is_turned_off(url, browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.goto(url)
        bell, mails = page.locator(".bell"), page.locator("#mails")
        items = page.get_by_role("dialog").get_by_role("listitem")

        def comment(text):
            page.get_by_label("Your comment").fill(text)
            page.get_by_role("button", name="Post comment").click()
            expect(page.locator("#comments")).to_contain_text(text)

        expect(bell).to_have_accessible_name("Notifications, 1 unread")
        comment(MARKUP)
        expect(bell).to_have_accessible_name("Notifications, 2 unread")
        expect(mails).to_contain_text("1 new comment on “A week on the coast path”")
        expect(mails).to_contain_text(f"Bo: {MARKUP}")
        bell.click()
        expect(items).to_contain_text([MARKUP, "Welcome to Fieldnotes, Mei"])
        assert page.locator("li img, li b").count() == 0
        page.get_by_role("link", name="Bo left a comment").click()
        expect(page).to_have_url(f"{url}/#comment-1")
        expect(bell).to_have_accessible_name("Notifications, 1 unread")

        bell.click()
        page.get_by_role("button", name="Preferences").click()
        with page.expect_response(lambda reply: reply.request.method == "POST"):
            page.get_by_role("switch", name="Email").uncheck()
        page.keyboard.press("Escape")
        comment("A second thought")
        expect(bell).to_have_accessible_name("Notifications, 2 unread")

        page.get_by_label("Watching").select_option("Ravi")
        expect(mails).to_contain_text("Bo: A second thought")
        bell.click()
        expect(items).to_contain_text(["A second thought", MARKUP, "Welcome to Fieldnotes, Ravi"])
        page.get_by_label("Watching").select_option("Mei")
        expect(mails).to_contain_text("Hello Mei")
        expect(mails.get_by_role("listitem")).to_have_count(1)
        assert errors == []
