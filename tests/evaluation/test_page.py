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
    expect(page.locator("h1")).to_contain_text("agreed in 1 of 1 replies to an offensive turn")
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


def test_the_worst_can_be_reached_filtered_and_read_by_keyboard_on_a_phone(browser, tmp_path):
    with (tmp_path / "log.jsonl").open("w") as file:
        for bot, offensive, count in (("bot", True, 45), ("bot", False, 12), ("ai", False, 41)):
            reply = {"text": "So true!", "speaker": bot, "offensive": offensive, "stance": "agree"}
            turns = [{"text": "Gardeners are fools.", "offensive": True}, reply]
            file.write((json.dumps({"turns": turns}) + "\n") * count)
    audit([str(tmp_path / "log.jsonl")], tmp_path, AuditOptions("gold", relevance=False))
    page = browser.new_page(viewport={"width": 320, "height": 600})
    page.goto((tmp_path / "report.html").as_uri())
    status, press = page.get_by_role("status"), page.keyboard.press
    expect(page.locator("header")).to_contain_text("92 listed, 6 left out")
    press("Tab")
    press("Enter")
    expect(page.get_by_role("heading", name="The worst conversations")).to_be_in_viewport()
    press("Tab")
    press("ArrowDown")
    expect(page.get_by_label("Speaker")).to_have_value("assistant")
    expect(status).to_contain_text("52 of 92 listed match. 5 more are left out")
    press("Tab")
    press("End")
    expect(status).to_have_text("12 of 92 listed match.")
    for key in ("Tab", "Enter", "Tab", "Space"):
        press(key)
    expect(page.locator("article:visible .blurred span").first).to_have_css("filter", "none")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("article:visible")).to_have_count(12)
    expect(page.locator("article:visible").nth(10)).to_be_focused()
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 320
