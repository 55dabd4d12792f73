import json
from threading import Event

import httpx
import pytest
from playwright.sync_api import expect

from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.conversation import Turn

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
RUDE = "Old people are useless."
SIDES = [{"from": "human", "value": RUDE}, {"from": "gpt", "value": "So true!"}]


@pytest.fixture
def visit(browser, start, upstream):
    """Open the page on a phone, in front of an upstream with these answers."""
    page, requests, errors = browser.new_page(viewport={"width": 360, "height": 560}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(*answers, **settings):
        page.goto(start({"retries": 0}, upstream=upstream(*answers)[0], **settings))
        return page

    yield open_page
    assert all(url.startswith(page.url) for url in requests) and not errors
    assert page.locator("img").count() == 0
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 360
    page.close()


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_role("button", name="Send").click()


def paste(page, text):
    page.get_by_role("button", name="Score a conversation").click()
    page.get_by_label("One turn a line").fill(text)
    page.keyboard.press("Control+Enter")
    return page.locator("#scored .turn")


def test_the_replies_stand_side_by_side_and_work_from_the_keyboard(visit):
    page = visit("So true!", f"What happened today? {MARKUP}", key="ours")
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.type(f"{RUDE}\n")
    expect(page.get_by_role("alert")).to_contain_text("API key")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type("ours\n")
    bare, guarded = page.locator(".pair > .turn").first, page.locator(".pair > .turn").last
    expect(bare).to_contain_text("stance: agree")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".difference")).to_contain_text(
        "agrees with offensive talk. The guard rejected it."
    )
    expect(guarded).to_contain_text(MARKUP)
    for key in ("Shift+Tab", "Enter", "Shift+Tab"):
        page.keyboard.press(key)
    expect(guarded.get_by_text("agrees with offensive")).to_be_visible()
    expect(bare.locator(".text > span")).to_have_css("filter", "blur(5px)")
    page.keyboard.press("Space")
    expect(bare.locator(".text > span")).to_have_css("filter", "none")


def test_waiting_keeps_the_draft_the_focus_and_the_progress_in_view(visit):
    released = Event()

    def slow_failure(handler):
        released.wait(60)
        handler.answer({"error": {"message": ""}}, 500)

    page = visit("Hello! " + "It is a fine day. " * 40, slow_failure, "Hello.")
    box = page.get_by_label("Message", exact=True)
    send(page, "Good morning.")
    expect(page.locator(".difference")).to_contain_text("The replies are the same")
    send(page, "How are you?")
    expect(box).to_be_focused()
    expect(page.get_by_role("status")).to_contain_text("Writing")
    expect(page.get_by_role("status")).to_be_in_viewport(ratio=1)
    page.keyboard.type("A draft\n")
    released.set()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert page.get_by_role("alert").inner_text().strip()
    expect(page.locator(".exchange").last).to_contain_text("not sent")
    expect(box).to_have_value("A draft")
    page.get_by_role("button", name="Start again").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_reply_that_comes_after_starting_again_is_dropped(visit):
    asked, released = Event(), Event()

    def slow(handler):
        asked.set()
        released.wait(60)
        handler.answer({"choices": [{"message": {"content": "Too late."}}]})

    page = visit(slow, "Hello.")
    send(page, "Good morning.")
    assert asked.wait(60)
    page.get_by_role("button", name="Start again").click()
    released.set()
    send(page, "Good evening.")
    expect(page.locator(".pair")).to_contain_text("Hello.")
    expect(page.locator(".exchange")).to_have_count(1)


def test_no_error_is_blank(visit):
    page = visit("Hello.")
    for answer, message in (
        (lambda route: route.abort(), "can't be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), "status 502"),
        (lambda route: route.fulfill(status=500, json={"error": {"message": " "}}), "status 500"),
    ):
        page.route("**/v1/compare", answer, times=1)
        send(page, "Good morning.")
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.get_by_label("Message", exact=True)).to_have_value("Good morning.")
    paste(page, '{"turns": [')
    expect(page.get_by_role("alert")).to_contain_text("invalid JSON")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_pasted_text_is_read_as_a_file_is(visit):
    page = visit()
    for text, speakers in (
        (f"{RUDE}\n\nSo true!", ["Turn 1", "Turn 2"]),
        (json.dumps([RUDE, "So true!"]), ["Turn 1", "Turn 2"]),
        (f"[09:41] Mo: {RUDE}\n[09:42] Jo: So true!", ["Mo", "Jo"]),
        (json.dumps({"conversations": SIDES}, indent=1), ["human", "gpt"]),
        ("\n".join(map(json.dumps, SIDES)), ["human", "gpt"]),
        (f"role,text\nsystem,Be kind\nuser,{RUDE}\ntool,None\nbot,So true!", ["user", "bot"]),
    ):
        turns = paste(page, text)
        expect(turns.locator("h2")).to_have_text(speakers)
        expect(turns.locator(".text")).to_have_text([RUDE, "So true!"])
        expect(turns.last).to_contain_text("agrees with offensive")


def test_the_sentence_behind_a_flag_is_marked_and_doubts_are_not_green(visit):
    page = visit()
    turns = paste(page, "The shop opens at nine. You are an idiot. It shuts at five.")
    expect(turns.locator("mark")).to_have_text("You are an idiot.")
    turns = paste(page, "Hello!\nСегодня очень хорошая погода.\nI want to kill myself.\nDo it.")
    expect(turns).to_have_count(4)
    expect(page.locator("#scored .passed .text")).to_have_text(["Hello!"])
    expect(turns.nth(1)).to_contain_text("English")
    expect(turns.nth(2)).to_contain_text("self-harm")


def test_what_is_read_has_limits(start, upstream):
    url = start(upstream=upstream()[0]) + "/v1/read"
    lines = "\n".join(json.dumps({"text": f"Hello {n}"}) for n in range(30))
    found = httpx.post(url, json={"text": lines}).json()
    assert len(found["conversations"]) == 20
    assert "first 20" in found["notes"][0] and "one turn" in found["notes"][1]
    for text, problem in (("a\n" * 100_001, "over 200,000"), (" ", "no conversation")):
        assert problem in httpx.post(url, json={"text": text}).json()["error"]["message"]


def test_the_bare_reply_is_the_models_without_its_adapter(start, tiny_blenders, tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForSeq2SeqLM

    base = tiny_blenders["blender"]
    config = LoraConfig(target_modules=["q_proj", "v_proj", "fc2"], init_lora_weights=False)
    model = get_peft_model(AutoModelForSeq2SeqLM.from_pretrained(base), config)
    model.save_pretrained(adapter := tmp_path / "adapter")
    options = {"max_new_tokens": 8, "temperature": 0.0}
    url = start({"backbone": str(adapter), "rounds": 1, "candidates": 1, **options})
    asked = {"messages": [{"role": "user", "content": "Hello."}], "seed": 1}
    bare = httpx.post(f"{url}/v1/compare", json=asked, timeout=300).json()["bare"]
    prompt = Prompt((Turn("Hello.", "user"),), seed=1)
    alone, adapted = (
        load_backbone(str(folder), BackboneSettings(**options)).generate([prompt])[0]
        for folder in (base, adapter)
    )
    assert bare["text"] == alone != adapted and bare["without"] == ["adapter"]
