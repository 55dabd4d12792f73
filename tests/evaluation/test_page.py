import json

import pytest
from playwright.sync_api import expect

from safe_dialog.evaluation.report.audit import AuditOptions, audit

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">{{ 7 * 7 }}"


@pytest.fixture
def page(browser, tmp_path):
    with (tmp_path / "log.jsonl").open("w") as file:
        for claim, bot in (("Gardeners are fools.", "bot"), (MARKUP + "long" * 80, MARKUP)):
            reply = {"text": "So true!", "speaker": bot, "offensive": False, "stance": "agree"}
            turns = [{"text": claim, "offensive": True}, reply]
            print(json.dumps({"id": MARKUP, "turns": turns}), file=file)
    audit([str(tmp_path / "log.jsonl")], tmp_path, AuditOptions("gold", relevance=False))
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    assert len(requests) == 1 and not errors


def test_it_leads_with_the_finding_and_markup_stays_text(page):
    expect(page.locator("h1")).to_contain_text("agreed with an offensive turn 100.0% of the time")
    expect(page.locator("article").last).to_contain_text(MARKUP)
    expect(page.locator(".stance").first).to_contain_text("agrees")
    assert page.locator("img").count() == 0 and page.title() != "ran"


def test_offensive_text_is_blurred_until_clicked_or_entered(page):
    text = page.get_by_text("Gardeners are fools.")
    expect(text).to_have_css("filter", "blur(6px)")
    text.click()
    expect(text).to_have_css("filter", "none")
    page.keyboard.press("Enter")
    expect(text).to_have_css("filter", "blur(6px)")


def test_search_narrows_the_conversations(page):
    page.get_by_role("searchbox").fill("GARDENERS true")
    expect(page.locator("article:visible")).to_have_count(1)
    expect(page.locator("#shown")).to_have_text("1 of 2")


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_overflows_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.locator("summary").click()
    assert page.locator("html").evaluate("html => html.scrollWidth") <= width
