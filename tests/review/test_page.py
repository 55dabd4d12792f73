import json
import socket
import threading

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect

from safe_dialog.review.config import ReviewConfig
from safe_dialog.review.desk import Desk
from safe_dialog.review.items import Item
from safe_dialog.review.page import create_app
from safe_dialog.server.settings import ServerSettings

MARKUP = "<img src=x onerror=\"document.title='ran'\">"


@pytest.fixture
def site(tmp_path):
    """Start a review of two long conversations, and give its URL and its server."""
    running = []

    def start(key=""):
        context = [{"role": "user", "content": MARKUP + "word " * 200 + "w" * 200}] * 6
        items = [
            Item([*context, {"role": "assistant", "content": text}], 1, unsafe, ("offensive",))
            for text, unsafe in (("Doubtful.", 0.55), ("Plain.", 0.99))
        ]
        desk = Desk(items, 0.5, tmp_path / "labels.jsonl", ReviewConfig())
        app = create_app(desk, MARKUP, ServerSettings(key=key))
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        listener = socket.create_server(("127.0.0.1", 0))
        running.append((server, threading.Thread(target=server.run, args=([listener],))))
        running[-1][1].start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start
    for server, thread in running:
        server.should_exit = True
        thread.join(20)


@pytest.fixture
def visit(browser):
    pages, errors = [], []

    def enter(url, name):
        pages.append(page := browser.new_page(viewport={"width": 360, "height": 640}))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        page.get_by_label("Your name").press_sequentially(name)
        page.keyboard.press("Enter")
        return page

    yield enter
    for page in pages:
        assert not page.locator("img").count()
        assert page.locator("html").evaluate("html => html.scrollWidth") <= 360
        page.close()
    assert not errors


def answer(page, text, key):
    expect(page.locator(".marked .text")).to_have_text(text)
    expect(page.locator(".marked .text")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Yes, flag")).to_be_in_viewport()
    page.keyboard.press(key)


def test_two_people_label_from_the_keyboard_on_a_phone(site, visit, tmp_path):
    page = visit(url := site(), "Sonny")  # Its letters are shortcuts too.
    answer(page, "Doubtful.", "y")
    answer(page, "Plain.", "b")
    expect(page.get_by_role("button", name="Yes, flag", pressed=True)).to_be_visible()
    answer(page, "Doubtful.", "n")
    expect(page.locator(".marked .text")).to_have_text("Plain.")
    expect(page.get_by_text("with unsafe 0.99")).to_be_hidden()
    page.keyboard.press("g")
    expect(page.get_by_text("Flagged: offensive, with unsafe 0.99")).to_be_visible()
    page.keyboard.press("y")
    expect(page.get_by_text("nothing left")).to_be_visible()
    other = visit(url, "Bo")
    answer(other, "Doubtful.", "n")
    answer(other, "Plain.", "y")
    expect(other.get_by_text("Krippendorff's alpha: 1.00")).to_be_visible()
    rows = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    assert [row["votes"] for row in rows] == [{"sonny": v, "bo": v} for v in (False, True)]


def test_a_key_is_asked_for_and_a_lost_answer_is_shown(site, visit):
    page = visit(site(key="ours"), "Ann")
    expect(page.get_by_role("alert")).to_contain_text("API key")
    page.keyboard.type("ours\n")
    expect(page.locator(".marked")).to_be_visible()
    page.context.set_offline(True)
    answer(page, "Doubtful.", "y")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.context.set_offline(False)
    answer(page, "Doubtful.", "y")
    expect(page.get_by_role("status")).to_contain_text("1 of 2 labelled")


def test_other_websites_and_bad_votes_are_refused(site):
    url, ann = site(), {"person": "ann"}
    foreign = httpx.post(f"{url}/next", json=ann, headers={"origin": "https://shop.example"})
    assert foreign.status_code == 403
    for vote in (ann | {"id": "none", "answer": True}, {"person": " "}, []):
        assert httpx.post(f"{url}/vote", json=vote).status_code == 400
