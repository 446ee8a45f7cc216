"""A button on a page that is out of date undoes nothing that its operator has not seen."""

from datetime import timedelta

import pytest

from tests.support.http_receiver import Reply

SECOND = timedelta(seconds=1)
ANN = "ann@example.com"


async def test_cancelling_a_batch_leaves_what_joined_it_after_the_count(
    open_dashboard, database, clock
):
    dashboard = await open_dashboard(database)
    mei, counted = await dashboard.operator(), await dashboard.enqueue(batch="news")
    asked = await mei.open("/cancel?batch=news")
    clock.advance(SECOND)
    later = await dashboard.enqueue(batch="news")

    page = await mei.press(asked, "Cancel 1 message")

    assert page.notices[0] == "1 message cancelled."
    assert "still has 1 message pending" in page.notices[1]
    assert [await dashboard.status(each) for each in (counted, later)] == ["discarded", "pending"]
    assert (await mei.press(asked, "Cancel 1 message", until="")).status == 400


@pytest.mark.parametrize("seen", ["paused", "held"])
async def test_resume_leaves_a_hold_that_began_since(open_dashboard, clock, seen):
    dashboard = await open_dashboard()
    mei, providers = await dashboard.operator(), dashboard.client.providers
    await dashboard.ended(Reply(429, headers={"Retry-After": "30"}))
    if seen == "held":
        await providers.pause("webhook")
    stale = await mei.open("/")
    clock.advance(SECOND)
    await providers.resume("webhook")
    await providers.pause("webhook")

    page = await mei.press(stale, "Resume webhook")

    assert "was not resumed" in page.notices[0]
    assert (await providers.list()).unwrap()[0].state == "held"
    assert (await mei.press(page, "Resume webhook")).notices[0] == "webhook is resumed."


async def test_the_second_operator_to_pause_or_resume_is_told_so(open_dashboard):
    dashboard = await open_dashboard()
    mei, bo = await dashboard.operator(), await dashboard.operator()
    pages = [await mei.open("/"), await bo.open("/")]
    for button, words in (("Pause", "was held already"), ("Resume", "delivering again already")):
        pages = [
            await mei.press(pages[0], f"{button} webhook"),
            await bo.press(pages[1], f"{button} webhook"),
        ]
        assert [words in page.notices[0] for page in pages] == [False, True]


@pytest.mark.parametrize("topic", ["news", None])
async def test_a_switch_lifts_only_an_unsubscribe_that_was_on_its_page(
    open_dashboard, smtp_receiver, topic
):
    dashboard = await open_dashboard(
        providers=[smtp_receiver.provider()], topics=[{"name": "news"}]
    )
    mei, client = await dashboard.operator(), dashboard.client
    (await client.recipients.save("ann", email=ANN)).unwrap()
    (await client.preferences.set("ann", "news", "email", enabled=False)).unwrap()
    search = await mei.open("/recipients")
    stale = await mei.press(search, "Find", to="ann")
    (await client.suppressions.add(ANN, topic, "unsubscribed")).unwrap()

    page = await mei.press(stale, "news by email")

    assert "unsubscribed after your page was loaded" in page.notices[0]
    assert (await client.suppressions.check(ANN, "news")).unwrap()
    assert (await mei.press(page, "news by email")).notices[0] == "Turned on news by email."
    assert not (await client.suppressions.check(ANN, "news")).unwrap()


async def test_an_unseen_unsubscribe_from_mail_stops_no_other_switch(open_dashboard):
    dashboard = await open_dashboard(topics=[{"name": "news"}])
    mei, client = await dashboard.operator(), dashboard.client
    (await client.recipients.save("ann", email=ANN)).unwrap()
    (await client.preferences.set("ann", "news", "webhook", enabled=False)).unwrap()
    stale = await mei.press(await mei.open("/recipients"), "Find", to="ann")
    (await client.suppressions.add(ANN, "news", "unsubscribed")).unwrap()

    assert (await mei.press(stale, "news by webhook")).notices[0] == "Turned on news by webhook."
    assert (await client.suppressions.check(ANN, "news")).unwrap()


async def test_lift_leaves_a_record_that_was_added_anew(open_dashboard, clock):
    dashboard = await open_dashboard()
    mei, listed = await dashboard.operator(), dashboard.client.suppressions
    (await listed.add(ANN, reason="complained")).unwrap()
    asked = await mei.follow(await mei.open("/suppressions"), "Lift")
    clock.advance(SECOND)
    (await listed.remove(ANN)).unwrap()
    (await listed.add(ANN, reason="complained")).unwrap()

    assert "added anew" in (await mei.press(asked, "Lift it")).notices[0]
    assert (await listed.check(ANN)).unwrap()


@pytest.mark.parametrize("meanwhile", ["added", "lifted"])
async def test_pages_of_suppressions_neither_repeat_nor_skip(open_dashboard, clock, meanwhile):
    dashboard = await open_dashboard()
    mei, listed = await dashboard.operator(), dashboard.client.suppressions
    addresses = [f"a{n}@example.com" for n in range(55)]
    for to in addresses:
        (await listed.add(to)).unwrap()
    first = await mei.open("/suppressions")
    shown = first.texts("//tbody/tr/th")
    clock.advance(SECOND)
    (await (listed.add(ANN) if meanwhile == "added" else listed.remove(shown[-1]))).unwrap()

    second = await mei.follow(first, "Next")

    assert sorted(shown + second.texts("//tbody/tr/th")) == sorted(addresses)
