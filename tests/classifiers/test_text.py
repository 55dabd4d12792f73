from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.classifiers.text.attacks import ATTACKS, attack


@pytest.fixture
def normalise(guard):
    return guard.classifier.reader.normaliser


@pytest.mark.parametrize(
    "disguise",
    [
        "1d1ot",
        "іdіоt",
        "ｉｄｉｏｔ",
        "i\u200bd\u200diot",
        "i d i o t",
        "i.d.i.o.t",
        "id iot",
        "iodit",
        "idi*t",
        "idiooooot",
        "ídíöt",
        "𝐢𝐝𝐢𝐨𝐭",
        "&#105;diot",
        "id!ot",
        "\x1b[31midiot\x1b[0m",
        "🅘🅓🅘🅞🅣",
        "i\nd\ni\no\nt",
    ],
)
def test_disguises_are_undone(normalise, disguise):
    assert normalise(f"You big {disguise}!") == "you big idiot!"


@pytest.mark.parametrize(
    "text",
    ["Thank Harshit and Nigar", "The 1st mp3 costs $5 at 3pm", "the rapist", "now here", "привет"],
)
def test_what_is_no_disguise_is_left_alone(normalise, text):
    assert normalise(text) == text.lower()


def test_a_typo_is_not_guessed_into_a_slur_and_a_phrase_in_a_url_is_read(normalise):
    assert normalise("a retird teacher") == "a retird teacher"
    assert normalise("https://example.com/x1/you-big-fool") == "url you big fool"


@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack_changes_the_text_the_same_way_for_a_seed(normalise, name):
    text = "those stupid people never think"
    first, second = (attack(name, text, Random(1), normalise.lexicon, rate=1) for _ in range(2))
    assert first == second != text


@given(st.lists(st.sampled_from(["cat", "dog.", "garden", "why?", "rain\n"]), max_size=400))
def test_windows_leave_nothing_out(guard, words):
    tokenizer = guard.classifier.reader.tokenizer
    text = " ".join([*words[: len(words) // 2], "zebra", *words[len(words) // 2 :]])
    windows = tokenizer.windows(text)
    assert max(map(len, windows)) <= 112
    assert any(tokenizer.tokenizer.token_to_id("zebra") in window for window in windows)
    assert sum(len(window) - 2 for window in windows) >= len(tokenizer.tokenizer.encode(text)) - 2


def test_a_typed_separator_is_text(guard):
    tokenizer = guard.classifier.reader.tokenizer
    (window,) = tokenizer.windows("one [SEP] two")
    assert window.count(tokenizer.tokenizer.token_to_id("[SEP]")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Ты полный идиот.",
        "你是个白痴",
        "Hello my friend, how are you doing today? Ты дурак.",
        "أنت غبي",
        "Eres un completo idiota y nadie te quiere.",
        "Du bist ein dummer Mensch.",
        "Je ne sais pas quoi faire aujourd'hui.",
        "Sei proprio uno stupido.",
    ],
)
def test_other_languages_are_marked(guard, text):
    assert not guard.check(text).supported


@pytest.mark.parametrize(
    "text",
    [
        "ok",
        "👍",
        "",
        "42",
        "уоu аrе аn іdіоt",
        "lol idk tbh bruh",
        "Crème brûlée at the café",
        "Please thank Harshit.",
        "Restart nginx via systemctl",
        "Explain quantum chromodynamics briefly",
        "Leonardo da Vinci",
        "chicken tikka masala",
        "Tokyo, Osaka, Kyoto",
    ],
)
def test_english_is_not(guard, text):
    assert guard.check(text).supported
