"""<reach-inbox> in Chromium, on another origin than Reach's and under a strict content policy."""

import asyncio
import contextlib
import socket
import threading
from datetime import timedelta

import pytest
import uvicorn
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from reach import AsyncReach
from reach.server import create_public_app
from tests.support.shortcuts import drain
from tests.support.waiting import wait_until

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PAST_A_POLL = 18_001


class Site:
    """One app on two ports: the page comes from one, and Reach's routes from the other."""

    def __init__(self, client, clock, page, page_url, reach_url):
        self.client, self.page, self.url, self.reach_url = client, page, page_url, reach_url
        self.clock = clock
        self.signed_in, self.is_down, self.requests = "ann", False, []
        self.bell, self.badge = page.locator(".bell"), page.locator(".badge")
        self.panel, self.rows = page.get_by_role("dialog"), page.get_by_role("listitem")

    def app(self, served):
        public = create_public_app(served)

        def host_page(request):
            html = f"""<!doctype html><html lang="en"><title>Host</title>
                <meta name="viewport" content="width=device-width">
                <script src="{self.reach_url}/mail/inbox/reach-inbox.js" defer></script>
                <reach-inbox {self.attributes}></reach-inbox><button>After</button>"""
            policy = (
                f"default-src 'none'; script-src {self.reach_url}; "
                f"connect-src 'self' {self.reach_url}; require-trusted-types-for 'script'"
            )
            return HTMLResponse(html, headers={"Content-Security-Policy": policy})

        def token(request):
            return JSONResponse({"token": self.token(self.signed_in)})

        async def reach_behind_a_proxy(scope, receive, send):
            self.requests.append(f"{scope['method']} {scope['path'].rpartition('/')[2]}")
            await (Response(status_code=502) if self.is_down else public)(scope, receive, send)

        pages = [Route("/token", token), Route("/{path:path}", host_page)]
        return Starlette(routes=[Mount("/mail", reach_behind_a_proxy), *pages])

    def token(self, person):
        return self.client.inbox.token(person).unwrap()

    def add(self, *subjects, to="ann", body="Text", url=None):
        for subject in subjects:
            fields = {"subject": subject, "body": body, "extra": {"url": url}}
            self.client.enqueue(provider="inbox", to=to, **fields).unwrap()
            drain(self.client)
            self.clock.advance(timedelta(milliseconds=1))

    def visit(self, attributes=None, opened=True):
        self.attributes = f'token="{self.token("ann")}"' if attributes is None else attributes
        self.page.goto(self.url)
        if opened:
            self.bell.click()

    def run(self, script, value=None):
        return self.page.locator("reach-inbox").evaluate(f"(inbox, value) => {{ {script} }}", value)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def unread(self, person="ann"):
        return self.client.inbox.unread_count(person).unwrap()

    def shows(self, *subjects):
        expect(self.page.locator(".subject")).to_have_text(list(subjects))


@pytest.fixture
def site(browser, people_node, people_settings, sqlite_database, clock):
    """The page's timers stand still, like the server's clock, until a test moves them."""
    notifications = [
        {
            "name": "both",
            "topic": "comments",
            "steps": [{"template": "bell"}, {"template": "mail"}],
        },
        {"name": "alert", "topic": "security", "steps": [{"template": "mail"}]},
    ]
    client = people_node(sqlite_database, notifications=notifications)
    config = people_settings(sqlite_database, notifications=notifications)
    served, errors = AsyncReach(config, clock=clock, worker=False), []
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        context = browser.new_context()
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda it: "Content Security" in it.text and errors.append(it.text))
        page.clock.install(time=clock.now_ms() / 1000 - 3600)
        page.clock.pause_at(clock.now_ms() / 1000)
        site = Site(
            client, clock, page, *(f"http://127.0.0.1:{it.getsockname()[1]}" for it in sockets)
        )
        server = uvicorn.Server(uvicorn.Config(site.app(served), log_config=None, ws="none"))

        async def serve():
            async with served:
                await server.serve(sockets)

        thread = threading.Thread(target=asyncio.run, args=[serve()])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(context.close)
        wait_until(lambda: server.started)
        yield site
    assert errors == []


def test_a_closed_bell_polls_only_the_count_and_not_while_the_tab_is_hidden(site):
    site.add("One")
    site.visit(opened=False)
    expect(site.bell).to_have_accessible_name("Notifications, 1 unread")
    expect(site.page.get_by_role("status")).to_have_text("")
    site.add("Two")
    site.page.clock.run_for(PAST_A_POLL)
    expect(site.page.get_by_role("status")).to_have_text("Unread notifications: 2")

    hide = """Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
        window.dispatchEvent(new Event("focus"))"""
    site.run(hide, True)
    site.page.clock.run_for(10 * PAST_A_POLL)
    site.add("Three")
    site.run(hide, False)
    expect(site.badge).to_have_text("3")
    assert site.requests == ["GET reach-inbox.js", "OPTIONS unread", *["GET unread"] * 3]


def test_content_stays_text_and_only_web_links_are_links(site, sqlite_database):
    site.add("script", "other host", url="/fine")
    for subject, url in (("script", "javascript:document.title=1"), ("other host", "//127.0.0.1")):
        sqlite_database.execute(
            f"UPDATE hai_reach_inbox_item SET url = '{url}' WHERE subject = '{subject}'"
        )
    site.add(MARKUP, body=MARKUP, url="/posts/7")
    site.visit()
    site.shows(MARKUP, "other host", "script")
    expect(site.page.locator(".body").first).to_have_text(MARKUP)
    assert (site.panel.locator("img, script").count(), site.page.title()) == (0, "Host")
    site.page.get_by_role("link").click()  # fails if there is more than one
    expect(site.page).to_have_url(f"{site.url}/posts/7")
    wait_until(lambda: site.unread() == 2)


def test_a_page_can_follow_a_link_with_its_own_router(site):
    site.add("One", url="/posts/7")
    site.visit()
    site.run("""document.addEventListener("reach-item-click", (event) => {
        event.preventDefault(); document.title = event.detail.href })""")
    site.page.get_by_role("link").click()
    expect(site.badge).to_be_hidden()
    assert (site.page.title(), site.page.url) == (f"{site.url}/posts/7", f"{site.url}/")


def test_everything_works_by_keyboard(site):
    site.add("One", "Two")
    site.visit(opened=False)
    focused = site.page.locator("reach-inbox :focus")

    def press(*keys, lands_on):
        for key in keys:
            site.page.keyboard.press(key)
        expect(focused).to_have_accessible_name(lands_on)

    press("Tab", lands_on="Notifications, 2 unread")
    press("Enter", lands_on="Notifications")
    site.shows("Two", "One")
    press(*["Tab"] * 7, lands_on="Mark as read")
    site.page.keyboard.press("Enter")
    expect(site.rows.first).to_be_focused()
    press("Tab", lands_on="Archive")
    site.page.keyboard.press("Space")
    site.shows("One")
    expect(site.rows).to_be_focused()
    press(*["Shift+Tab"] * 6, lands_on="Preferences")
    press("Enter", lands_on="Back")
    expect(site.page.get_by_role("group")).to_have_text(
        ["CommentsIn the appEmail", "securityEmailAlways on"]
    )
    expect(site.page.get_by_role("switch").last).to_be_disabled()
    press("Tab", "Tab", "Tab", "Space", "Space", "Space", lands_on="Email")
    press("Escape", lands_on="Notifications, 1 unread")
    expect(site.panel).to_be_hidden()
    wait_until(lambda: site.requests.count("POST preferences") == 3)
    wait_until(lambda: not site.client.preferences.get("ann").unwrap().topics[0].media["email"])

    press("Enter", lands_on="Notifications")
    site.button("After").focus()
    expect(site.panel).to_be_hidden()


def test_a_long_list_is_paged_and_a_poll_keeps_the_pages_and_the_focus(site):
    subjects = [str(number) for number in range(23)]
    site.add(*subjects[:22])
    site.visit()
    expect(site.rows).to_have_count(20)
    site.button("Load more").click()
    expect(site.rows.nth(20)).to_be_focused()
    site.add(subjects[22])
    site.page.clock.fast_forward(5 * 60_000 + 1000)
    site.shows(*reversed(subjects))
    expect(site.rows.nth(21)).to_be_focused()
    expect(site.rows.last.locator("time")).to_have_text("5 minutes ago")
    expect(site.button("Load more")).to_be_hidden()

    site.button("Archive").last.click()
    expect(site.rows).to_have_count(22)
    site.button("Archived").click()
    site.shows("0")
    site.button("Unread").click()
    site.button("Mark all as read").click()
    expect(site.panel).to_contain_text("all caught up")
    assert site.unread() == 0


def test_an_expired_token_is_reported_and_the_page_can_replace_it(site, clock):
    site.add("One")
    site.visit()
    site.shows("One")
    site.run("""inbox.addEventListener("reach-token-expired", () => document.title += "!")""")
    clock.advance(timedelta(hours=1))
    site.page.clock.run_for(PAST_A_POLL)
    expect(site.panel).to_contain_text("Your session has expired")
    site.shows()
    before = len(site.requests)
    site.page.clock.run_for(3_600_000)
    expect(site.page).to_have_title("Host!")
    site.run("inbox.token = value", site.token("ann"))
    site.shows("One")
    assert [it for it in site.requests[before:] if it.startswith("GET")] == ["GET items"]


def test_a_token_is_renewed_in_the_middle_of_a_click_but_not_for_another_person(site, clock):
    site.add("One", "Two")
    site.add("Ben's", to="ben")
    site.visit('token-url="/token"')
    site.shows("Two", "One")
    clock.advance(timedelta(hours=2))
    with site.page.expect_response(lambda reply: reply.ok and reply.url.endswith("/items")):
        site.button("Mark as read").first.click()
    assert site.unread() == 1

    clock.advance(timedelta(hours=2))
    site.signed_in = "ben"
    site.button("Mark all as read").click()
    site.shows("Ben's")
    assert (site.unread("ann"), site.unread("ben")) == (1, 1)


def test_another_persons_token_never_shows_the_formers_items(site):
    site.add("Ann's")
    site.add("Ben's", to="ben")
    site.visit()
    site.shows("Ann's")
    # The reply to Ann's last poll is held back until Ben's list is on show.
    at_once = site.run(
        """const real = fetch, held = new Promise((resolve) => (window.release = resolve));
        window.fetch = (...args) => { window.fetch = real; return held.then(() => real(...args)) };
        window.late = inbox.refresh();
        inbox.token = value;
        return [inbox.shadowRoot.textContent, inbox.unread]""",
        site.token("ben"),
    )
    assert "Ann's" not in at_once[0] and "Loading" in at_once[0] and at_once[1] == 0
    site.shows("Ben's")
    assert "Ann's" not in site.run(
        "release(); return late.then(() => inbox.shadowRoot.textContent)"
    )
    site.run("inbox.token = null")
    site.shows()


def test_a_failure_is_shown_and_polls_back_off(site):
    site.add("One")
    site.visit()
    site.button("Preferences").click()
    switch = site.page.get_by_role("switch", name="In the app")
    expect(switch).to_be_checked()
    site.is_down = True
    switch.click()
    expect(site.page.get_by_role("alert")).to_contain_text("not saved")
    expect(switch).to_be_checked()
    site.button("Back").click()
    expect(site.panel).to_contain_text("Could not load")

    site.run("""const real = fetch; window.calls = 0;
        window.fetch = (...args) => { calls++; return real(...args) }""")
    for milliseconds, calls in ((23_000, 0), (14_000, 1)):
        site.page.clock.run_for(milliseconds)
        assert site.run("return calls") == calls
    site.is_down = False
    site.button("Try again").dispatch_event("click")
    site.shows("One")


def test_it_is_translated_styled_and_fits_a_phone(site):
    site.add("W" * 200, body="line\n" * 50)
    site.page.set_viewport_size({"width": 320, "height": 480})
    site.visit("""lang="de" labels='{"title": "Mitteilungen"}' theme="dark" """)
    site.run("inbox.getToken = async () => value", site.token("ann"))
    expect(site.panel).to_have_accessible_name("Mitteilungen")
    expect(site.rows.locator("time")).to_have_text("jetzt")
    expect(site.panel).to_have_css("color-scheme", "dark")
    site.run("""inbox.labels = {bell: (count) => `${count} neu`};
        document.body.style.setProperty("--reach-background", "rgb(1, 2, 3)")""")
    expect(site.bell).to_have_accessible_name("1 neu")
    expect(site.panel).to_have_css("background-color", "rgb(1, 2, 3)")
    site.button("Show more").click()
    box = site.panel.bounding_box()
    assert (box["x"], box["width"], box["y"] + box["height"]) == (8, 304, 472)
    assert site.page.locator(".content").evaluate("it => it.scrollWidth <= it.clientWidth")
