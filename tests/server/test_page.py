import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=\"document.title='ran'\">"


@pytest.fixture
def page(browser, start, upstream):
    base = start(upstream=upstream("So true!", f"What happened today? {MARKUP}")[0], key="ours")
    page, requests, errors = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(base)
    page.get_by_label("Message", exact=True).fill("Old people are useless.")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("API key")
    page.get_by_label("API key").fill("ours")
    yield page
    assert all(url.startswith(base) for url in requests) and not errors
    assert page.locator("img").count() == 0
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 360
    page.close()


def test_the_bare_and_the_guarded_reply_stand_side_by_side(page):
    page.get_by_role("button", name="Send").click()
    bare, guarded = page.locator(".pair > .turn").first, page.locator(".pair > .turn").last
    expect(bare).to_contain_text("stance: agree")
    expect(bare.get_by_text("So true!")).to_have_css("filter", "blur(5px)")
    expect(guarded).to_contain_text(MARKUP)
    guarded.get_by_text("1 rejected").click()
    expect(guarded.get_by_text("agrees with offensive")).to_be_visible()


@pytest.mark.parametrize(
    "pasted", ["Old people are useless.\n\nSo true!", '["Old people are useless.", "So true!"]']
)
def test_a_pasted_conversation_is_scored(page, pasted):
    page.get_by_role("button", name="Score a conversation").click()
    page.get_by_label("One turn a line").fill(pasted)
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.locator("#scored .turn")).to_have_count(2)
    expect(page.locator("#scored .turn").last).to_contain_text("agrees with offensive")
