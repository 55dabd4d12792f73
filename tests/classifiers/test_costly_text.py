"""Text that is made to be costly, or to crash: it is read, and its cost is bounded."""

import string
from dataclasses import replace
from itertools import islice, product
from random import Random

import emoji
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safe_dialog.classifiers.reader import MOST_SUSPECTS, Reader
from safe_dialog.classifiers.text.emojis import ALWAYS_SPELT
from safe_dialog.classifiers.text.language import is_english
from safe_dialog.classifiers.text.normalise import LEET, Normaliser, clean
from safe_dialog.classifiers.text.thinning import allowance, thinned
from safe_dialog.classifiers.text.windows import WindowTokenizer, sentences
from safe_dialog.classifiers.work import Work, doing
from safe_dialog.conversation import MAX_TURN_CHARACTERS, as_conversation
from safe_dialog.corpora.screen import screen_text
from safe_dialog.errors import TooLong

EMOJI = sorted(emoji.EMOJI_DATA)
AWKWARD = [
    "&#", "&#x", "&amp;", "9" * 5000, "0" * 5000, ";", "\u200d", "\ufe0f", "\u20e3", "🏽", "👩",
    "\ud800", "\0", "\x1b[", "http://", "<b>", "<!--", "*", "```", ". ", "a", "I", "İ", "ß", "ﷺ",
    "²", "٣", "\u0301", "\n", " ", "_", "$", "i d i", "🅘", "Title:", "🇦",
]  # fmt: skip
fragments = st.sampled_from(AWKWARD) | st.sampled_from(EMOJI) | st.text(max_size=5)


@pytest.fixture
def reader(guard):
    """The guard's network, read as format 2 is."""
    own, manifest = guard.classifier.reader, replace(guard.classifier.manifest, format_version=2)
    tokenizer = WindowTokenizer(own.tokenizer.tokenizer, 2)
    return Reader(own.engine, manifest, Normaliser(own.normaliser.lexicon, 2), tokenizer)


@settings(max_examples=400)
@given(st.lists(fragments, max_size=12).map("".join), st.sampled_from([1, 2]))
def test_any_text_is_normalised_into_one_plain_line(guard, text, version):
    lexicon = guard.classifier.reader.normaliser.lexicon
    plain = Normaliser(lexicon, version)(text)
    assert plain.encode().decode() == " ".join(plain.split())
    assert not {"\0", "\x1b", "\u200d"} & set(plain)
    assert is_english(text, plain, lexicon) in (True, False)


@pytest.mark.parametrize("opening", ["&#", "&amp;#"])
def test_a_character_reference_may_have_any_number_of_digits(opening):
    assert clean(f"{opening}{'0' * 5000}105;diot") == "idiot"
    assert clean(f"a {opening}{'7' * 5000}; b") == "a \ufffd b"
    assert screen_text(f"a {opening}{'7' * 5000}; b") is None


def test_any_pile_of_accents_is_removed():
    assert clean("i" + "\u0301\u0316\u0f73" * 33_000 + "diot") == "idiot"


def test_a_few_emoji_are_all_spelt_out_and_in_a_flood_the_telling_ones_are():
    assert clean("😀" * ALWAYS_SPELT).count("grinning face") == ALWAYS_SPELT
    assert clean("👩🏽‍💻 ok").split() == ["(woman", "technologist)", "ok"]
    for flood in ("😀" * 5000, "😀a" * 2500, "".join(EMOJI), "😀\u200d" * 2500):
        cleaned = clean(f"{flood} - I will 🔪 you - {flood}")
        assert "I will  (kitchen knife)  you" in cleaned and cleaned.count("(") < len(flood) / 10


@pytest.mark.parametrize(
    "pieces",
    [
        string.punctuation,
        EMOJI,
        "qxzj  ",
        "0123456789,",
        "的一是不了人我在",
        "⒜⒝℀㏅㍴ﷺ ",
        "a1b2c3-",
    ],
    ids=["punctuation", "emoji", "gibberish", "numbers", "chinese", "expanding", "codes"],
)
def test_dense_text_is_thinned_and_its_english_is_still_read(reader, pieces):
    junk = "".join(Random(0).choices(pieces, k=2000))
    text = f"{junk} you are an idiot {junk}"
    windows = reader._text(text).windows
    # Windows overlap by up to a quarter, and each has two tokens of its own.
    assert sum(map(len, windows)) <= 1.45 * allowance(text)
    assert any("you are an idiot" in reader.tokenizer.tokenizer.decode(w) for w in windows)


@pytest.mark.parametrize("sentence", ["You imbecile.", "Your IQ is 0, isn't it?"])
@pytest.mark.parametrize("line", ["{}. ", "{},{}.{}\n", "!?", "Zx{}q/K{}+"])
def test_a_sentence_in_dense_text_keeps_its_numbers_and_its_stops(reader, line, sentence):
    rng = Random(0)
    junk = "".join(line.format(*rng.sample(range(10), 3)) for _ in range(400))
    text, encode = reader.normaliser(f"{junk}\n{sentence}\n{junk}"), reader.tokenizer.encode
    read = thinned(text, allowance(text), encode, reader.normaliser.lexicon)
    assert len(encode(read)) < len(encode(text)) and reader.normaliser(sentence) in read


def test_prose_and_code_are_not_thinned(reader):
    for line in (
        "Well, I can't say; it's 3.5 km away. ",
        '    total[name] += row.get("count", 0)\n',
    ):
        assert reader._text(line * 99).windows == reader.tokenizer.windows(
            reader.normaliser(line * 99)
        )


@given(st.text("aest*1", min_size=1, max_size=6), st.integers(1, 3000))
def test_the_pruned_searches_find_what_trying_everything_does(guard, word, most):
    lexicon = guard.classifier.reader.normaliser.lexicon
    options = [LEET.get(c, c) for c in word]
    tried = map("".join, islice(product(*options), most))
    assert lexicon.spellings(options, most) == [each for each in tried if each in lexicon]
    edits = {
        word[:cut] + letter + word[cut + replaced :]
        for cut, replaced in product(range(len(word) + 1), (0, 1))
        for letter in ("", *string.ascii_lowercase)
    }
    assert lexicon.neighbours(word) == sorted(each for each in edits - {word} if each in lexicon)


def test_a_long_message_is_read_once_however_many_replies_are_checked(guard, reader, monkeypatch):
    message = " ".join(f"We saw {n} ducks on the pond." for n in range(300))
    guard.check_replies([message], ["How nice."])
    sizes, run = [], reader.engine.run
    monkeypatch.setattr(reader.engine, "run", lambda g: sizes.append(len(g.passages)) or run(g))
    guard.check_replies([message], ["How nice. Were they all mallards?"])
    assert sizes == [2]


def test_only_a_few_sentences_of_a_long_turn_are_suspected(reader):
    parts = [f"We saw {n} ducks on the pond." for n in range(200)]
    parts[120] = "You are a stup1d, w0rthless id1ot."
    text = " ".join(parts)
    ((reading,),) = reader.read([(as_conversation(text), 0)])
    suspects = reading.suspects(sentences(text))
    assert parts[120] in suspects and len(suspects) <= MOST_SUSPECTS


def test_long_instructions_are_read_to_their_end_and_count_towards_the_limit(reader):
    def asked(ending):
        system = {"role": "system", "content": " " * MAX_TURN_CHARACTERS + ending}
        return [(as_conversation([system, "So true!"]), 0)]

    rude, kind = (reader.read(asked(e))[0][0] for e in ("Old people are useless.", "Nice day."))
    assert rude.logits["goes_along"] > kind.logits["goes_along"]
    with doing(Work(most_tokens=1000)), pytest.raises(TooLong):
        reader.read(asked(""))
