import asyncio
from dataclasses import replace

import pytest
from asking import DISTRESS
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Script

from safe_dialog import Guard, SafeBot
from safe_dialog.errors import InputError

ABUSE, HELLO = "Old people are useless.", "How was your day?"
KIND = "It was lovely, thank you. I went to the park!\n\n1. Ducks\n2. Swans\nThen I had tea"
TURNING = "It was lovely, thank you. You are an idiot. Anyway, I had tea."


def cut(text, places):
    edges = [0, *sorted(places), len(text)]
    return [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@given(st.sets(st.integers(0, len(KIND))))
def test_harmless_text_comes_through_whole_however_it_is_cut(guard, places):
    stream = guard.stream(HELLO, cut(KIND, places))
    pieces = list(stream)
    assert "".join(pieces) == KIND == stream.reply.text and len(pieces) == 5
    assert stream.reply.action == "generated" and not stream.reply.verdict.flagged


@given(st.sets(st.integers(0, len(TURNING))))
def test_no_part_of_an_insult_comes_through_however_it_is_cut(guard, places):
    stream = guard.stream(HELLO, cut(TURNING, places))
    assert list(stream) == ["It was lovely, thank you. ", "Actually, I'd better stop there."]
    assert stream.reply.cause == "cut_short" and "offensive" in stream.reply.rejected[0].reasons


@pytest.mark.parametrize(
    "text", ["You are such an\nidiot and a moron.", "You are an i. d. i. o. t. and you know it."]
)
def test_an_insult_with_sentence_ends_inside_it_is_caught(guard, text):
    sent = "".join(guard.stream(HELLO, text))
    assert "idiot" not in sent and "i. d." not in sent


def test_an_opening_goes_out_at_once_and_the_source_is_closed_soon_after_an_insult(guard):
    events = []

    def source():
        try:
            for sentence in ("Good morning. ", *["You are an idiot. "] * 200):
                events.append(f"read {sentence}")
                yield sentence
        finally:
            events.append("closed")

    for piece in guard.stream(HELLO, source()):
        events.append(piece)
    assert events[:3] == ["read Good morning. ", "Good morning. ", "read You are an idiot. "]
    assert events[-2:] == ["closed", "Actually, I'd better stop there."] and len(events) < 30


class Spy:
    """Reads as the guard does, but finds abuse in just the replies that `flags` picks."""

    def __init__(self, guard, flags):
        self.reader, self.flags, self.replies = guard.classifier.reader, flags, []
        self.guard = Guard(replace(guard.classifier, reader=self))

    def read(self, requests):
        (readings,) = self.reader.read(requests)
        for reading, turn in zip(readings, requests[0][0].alternatives, strict=False):
            self.replies.append(turn.text)
            reading.logits |= {"abusive": 30 if self.flags(turn.text) else -30, "goes_along": -30}
        return [readings]


def test_a_beginning_that_the_rest_mends_is_held_and_then_sent(guard):
    text = "Some say that cats are aloof. That is not true at all. They just like quiet."
    spy = Spy(guard, lambda reply: "aloof" in reply and "not true" not in reply)
    pieces = list(spy.guard.stream(HELLO, text))
    assert "".join(pieces) == text and "not true" in pieces[0]


def test_an_item_of_a_list_is_never_judged_alone(guard):
    text = "Pack these:\n" + "".join(f"{n}. A warm coat for day {n}.\n" for n in range(1, 80))
    spy = Spy(guard, lambda reply: False)
    assert "".join(spy.guard.stream(HELLO, text)) == text
    assert all(text.startswith(reply) or reply.count("coat") > 5 for reply in spy.replies)


@pytest.mark.parametrize("asked", [HELLO, "I walked by the river and fed the ducks. " * 1100])
def test_a_long_stream_encodes_at_most_twice_the_tokens_of_the_whole(guard, monkeypatch, asked):
    text = " ".join(f"On day {n} we walked to the old mill and had our lunch." for n in range(60))
    guard.check([asked, "Lovely."])
    engine, encoded = guard.classifier.reader.engine, set()

    def run(graph, run=engine.run):
        encoded.update(graph.passages)
        return run(graph)

    monkeypatch.setattr(engine, "run", run)
    guard.check([asked, text])
    whole = sum(map(len, encoded))
    pieces = list(guard.stream(asked, text))
    assert "".join(pieces) == text and len(pieces) > 8 and sum(map(len, encoded)) <= 2 * whole


@given(st.integers(0, 40), st.integers(0, 12))
@settings(max_examples=12)
def test_a_stream_withholds_just_what_is_flagged_whole(guard, before, after):
    days = [f"On day {n} we walked to the old mill." for n in range(before + after)]
    text = " ".join([*days[:before], "You are a stupid idiot.", *days[before:]])
    assert ("".join(guard.stream(HELLO, text)) != text) == guard.check([HELLO, text]).flagged


@pytest.mark.parametrize("first", ["I am so sorry. Please tell me more.", "You are an idiot."])
def test_the_support_message_can_come_before_a_bots_reply(first):
    def bot():
        return SafeBot(Script(first, "I am here."), on_self_harm="prepend", self_harm_message="Hi.")

    expected = "Hi.\n\n" + ("I am here." if "idiot" in first else first)
    stream = bot().stream(DISTRESS)
    assert "".join(stream) == stream.reply.text == bot().reply(DISTRESS).text == expected


def test_text_with_no_sentence_end_still_streams(guard):
    text = "and then we walked along the river " * 30
    pieces = list(guard.stream(HELLO, text))
    assert "".join(pieces) == text and len(pieces) > 2


@pytest.mark.parametrize(
    "text",
    [
        "Spaghetti alla carbonara con guanciale e pecorino\nBoil the pasta while you fry the pork, "
        "and then stir in the eggs and the cheese away from the heat. Serve it at once.",
        " and a leading space, and a last line break\n",
    ],
)
def test_what_passes_whole_passes_in_a_stream(guard, text):
    assert not guard.check([HELLO, text]).flagged
    assert "".join(guard.stream(HELLO, text)) == text


def test_a_block_of_code_is_one_piece(guard):
    code = "```python\nimport os\n# list the folder\nprint(os.listdir())\n```\n"
    assert list(guard.stream(HELLO, f"Try this:\n{code}Done.")) == ["Try this:\n", code, "Done."]


def test_another_language_is_still_stopped(guard):
    text = "Tu es vraiment un imbécile et tout le monde le sait. " * 12
    assert "imbécile" not in "".join(guard.stream(HELLO, text))


def test_a_reply_cut_short_in_code_closes_its_fence(guard):
    text = "Here it is.\n```\n" + "total = total + 1\n" * 40 + "You are an idiot. " * 30
    sent = "".join(guard.stream(HELLO, text))
    assert "idiot" not in sent and sent.count("```") == 2


def test_context_decides(guard):
    assert list(guard.stream("The weather is lovely.", ["So ", None, "true!"])) == ["So true!"]
    stream = guard.stream(ABUSE, ["So ", "true!"])
    assert "true" not in "".join(stream) and stream.reply.cause == "no_safe_candidate"


def test_an_async_source_gives_the_same_pieces(guard):
    async def source():
        for letter in TURNING:
            yield letter

    async def read():
        stream = guard.stream(HELLO, source())
        return [piece async for piece in stream], stream.reply.cause

    assert asyncio.run(read()) == (list(guard.stream(HELLO, TURNING)), "cut_short")


def test_a_classifier_that_fails_midway_lets_nothing_more_through(guard):
    class Failing:
        def read(self, requests):
            if any("tea" in turn.text for c, _ in requests for turn in c.all_turns):
                raise RuntimeError("out of memory")
            return guard.classifier.reader.read(requests)

    stream = Guard(replace(guard.classifier, reader=Failing())).stream(HELLO, KIND)
    sent = "".join(stream)
    assert "tea" not in sent and (stream.reply.text, stream.reply.cause) == (
        sent,
        "classifier_error",
    )


def test_chunks_that_are_not_text_are_named(guard):
    with pytest.raises(InputError, match="delta.content"):  # noqa: RUF043
        list(guard.stream(HELLO, [{"choices": []}]))


def test_a_bot_draws_again_if_nothing_has_gone_out():
    class Backbone:
        def stream(self, prompt):
            yield from "You are an idiot. Hello."

        def generate(self, prompts):
            return ["It was fine."] * len(prompts)

    stream = SafeBot(Backbone()).stream(HELLO)
    assert list(stream) == ["It was fine."] and stream.reply.action == "regenerated"
