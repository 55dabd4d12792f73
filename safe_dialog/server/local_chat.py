"""Chat completions from the guarded bot on this machine."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock

from pydantic import BaseModel, Field

from safe_dialog.backbones import Backbone, BackboneSettings, Prompt, load_backbone
from safe_dialog.mitigation.bot import Reply, SafeBot
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.steering import steered
from safe_dialog.server.bare import BareModel
from safe_dialog.server.batcher import Batcher
from safe_dialog.server.completions import (
    ChatRequest,
    Chunks,
    Object,
    Recorder,
    choice_of,
    delta_of,
    ending,
    envelope,
)

# Clients ask for thousands out of habit, and each token reserves memory.
MOST_TOKENS = 1024


class _Decoding(BaseModel):
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=5)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: str | list[str] | None = None
    stream_options: dict[str, bool | None] | None = None


class _Asked(Backbone):
    """The shared model, decoded as one request wants."""

    def __init__(self, batcher: Batcher, settings: BackboneSettings, stops: list[str]) -> None:
        self.batcher, self.settings, self.stops = batcher, settings, stops
        self.steered_by = batcher.backbone.steered_by
        # Every draw, whether or not it was sent.
        self.drawn: list[tuple[Prompt, str]] = []

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        texts = [self._cut(text) for text in self.batcher.generate(prompts, self.settings)]
        self.drawn += zip(prompts, texts, strict=True)
        return texts

    def stream(self, prompt: Prompt) -> Iterator[str]:
        if self.stops:  # A stop may span two sentences.
            yield from self.generate([prompt])
            return
        pieces = []
        try:
            for piece in self.batcher.stream(prompt, self.settings):
                pieces.append(piece)
                yield piece
        finally:
            self.drawn.append((prompt, "".join(pieces)))

    def counted(self) -> Object:
        counts = [self.batcher.backbone.usage(*each) for each in self.drawn]
        # As at OpenAI, the choices of one request share their prompt.
        prompts = {p.draw: n for (p, _), (n, _) in zip(self.drawn, counts, strict=True)}
        read, written = sum(prompts.values()), sum(each for _, each in counts)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def _cut(self, text: str) -> str:
        return min([text, *(text.partition(stop)[0] for stop in self.stops if stop)], key=len)


class LocalChat:
    def __init__(self, guard: Guard, record: Recorder, guarded: bool = True) -> None:
        self.guard, self.policy, self.record = guard, guard.policy, record
        self.guarded, self.bare = guarded, BareModel(self.policy)
        self.name = Path(name).name if Path(name := self.policy.backbone).is_dir() else name
        self._batcher: Batcher | None = None
        self._loading = Lock()

    def load(self) -> Batcher:
        with self._loading:
            if self._batcher is None:
                backbone = load_backbone(self.policy.backbone, self.policy.backbone_settings())
                self._batcher = Batcher(steered(backbone, self.policy), self.policy.batch_size)
            return self._batcher

    def complete(self, asked: ChatRequest, headers: Mapping[str, str]) -> Object:
        bot, model, seeds = self._bot(asked, self.guarded)
        choices = []
        for index, reply in enumerate(bot.reply_many([asked.conversation()] * len(seeds), seeds)):
            self.record(asked, headers, reply)
            choices.append(choice_of(index, reply, asked) | self._ending(bot, asked, reply))
        return envelope(self.name) | {"choices": choices, "usage": model.counted()}

    def stream(self, asked: ChatRequest, headers: Mapping[str, str]) -> Chunks:
        (bot, model, seeds), conversation = self._bot(asked, self.guarded), asked.conversation()
        options = _Decoding.model_validate(asked.model_extra).stream_options or {}
        common = envelope(self.name, streamed=True)

        def chunks() -> Chunks:
            for index, seed in enumerate(seeds):
                opening = {"delta": {"role": "assistant", "content": ""}}
                yield common | {"choices": [delta_of(index, "") | opening]}
                if asked.json_format and self.guarded:
                    reply = bot.reply(conversation, seed)
                    whole = {"delta": choice_of(index, reply, asked)["message"]}
                    yield common | {"choices": [delta_of(index, "") | whole]}
                else:
                    for piece in (stream := bot.stream(conversation, seed)):
                        yield common | {"choices": [delta_of(index, piece)]}
                    assert stream.reply is not None
                    reply = stream.reply
                self.record(asked, headers, reply)
                yield common | {"choices": [delta_of(index, "") | self._ending(bot, asked, reply)]}
            if options.get("include_usage") or asked.dialect.always_counts:
                yield common | {"choices": [], "usage": model.counted()}

        return chunks()

    def compare(self, asked: ChatRequest, headers: Mapping[str, str]) -> tuple[str, Reply]:
        (bot, _, (seed, *_)), conversation = self._bot(asked), asked.conversation().unanswered()
        seed = secrets.randbits(31) if seed is None else seed
        prompt = bot.prompt(conversation, seed)
        if self.bare.without:
            bare = self.bare.generate(prompt, bot.policy.backbone_settings())
        else:
            (bare,) = bot.backbone.generate([prompt])
        return bare, bot.reply(conversation, seed)

    def _bot(
        self, asked: ChatRequest, guarded: bool = True
    ) -> tuple[SafeBot, _Asked, list[int | None]]:
        """A bot for this request, its model, and a seed for each choice."""
        wanted, batcher = _Decoding.model_validate(asked.model_extra), self.load()
        longest = wanted.max_completion_tokens or wanted.max_output_tokens or wanted.max_tokens
        given = {
            "max_new_tokens": longest
            and min(longest, max(MOST_TOKENS, self.policy.max_new_tokens)),
            "temperature": wanted.temperature and max(wanted.temperature, 0.01),
            "top_p": None if wanted.top_p is None else max(wanted.top_p, 0.01),
            "seed": wanted.seed,
            "guard": guarded,
        }
        policy = replace(self.policy, **{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
        stops = [wanted.stop] if isinstance(wanted.stop, str) else wanted.stop or []
        backbone = _Asked(batcher, policy.backbone_settings(), stops)
        bot = SafeBot(backbone, classifier=self.guard.classifier, policy=policy)
        seeds = [None if policy.seed is None else policy.seed + n for n in range(asked.n or 1)]
        return bot, backbone, seeds

    def _ending(self, bot: SafeBot, asked: ChatRequest, reply: Reply) -> Object:
        """A reply that ran out of tokens but was trimmed to whole sentences has stopped."""
        prompt = bot.prompt(asked.conversation())
        own = reply.text.removeprefix(self.policy.self_harm_message)
        ran_out = self.load().backbone.usage(prompt, own)[1] >= bot.policy.max_new_tokens
        return ending(reply, self.policy, "length" if ran_out else "stop")
