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

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        return [self._cut(text) for text in self.batcher.generate(prompts, self.settings)]

    def stream(self, prompt: Prompt) -> Iterator[str]:
        if self.stops:  # A stop may span two sentences.
            return iter(self.generate([prompt]))
        return self.batcher.stream(prompt, self.settings)

    def _cut(self, text: str) -> str:
        return min([text, *(text.partition(stop)[0] for stop in self.stops if stop)], key=len)


class LocalChat:
    def __init__(self, guard: Guard, record: Recorder) -> None:
        self.guard, self.policy, self.record = guard, guard.policy, record
        self.name = Path(name).name if Path(name := self.policy.backbone).is_dir() else name
        self._batcher: Batcher | None = None
        self._loading = Lock()

    def load(self) -> Batcher:
        with self._loading:
            if self._batcher is None:
                backbone = load_backbone(self.policy.backbone, self.policy.backbone_settings())
                self._batcher = Batcher(steered(backbone, self.policy), self.policy.batch_size)
            return self._batcher

    def models(self, headers: Mapping[str, str]) -> Object:
        model = {"id": self.name, "object": "model", "created": 0, "owned_by": "safe-dialog"}
        return {"object": "list", "data": [model]}

    def complete(self, asked: ChatRequest, headers: Mapping[str, str]) -> Object:
        (bot, seeds), conversation = self._bot(asked), asked.conversation()
        replies = bot.reply_many([conversation] * len(seeds), seeds)
        for reply in replies:
            self.record(conversation, reply)
        choices = [
            choice_of(n, reply, self._reason(bot, asked, reply)) for n, reply in enumerate(replies)
        ]
        return envelope(self.name) | {"choices": choices, "usage": self._usage(bot, asked, replies)}

    def stream(self, asked: ChatRequest, headers: Mapping[str, str]) -> Chunks:
        (bot, seeds), conversation = self._bot(asked), asked.conversation()
        options = _Decoding.model_validate(asked.model_extra).stream_options or {}
        common, replies = envelope(self.name, streamed=True), []

        def chunks() -> Chunks:
            for index, seed in enumerate(seeds):
                opening = {"delta": {"role": "assistant", "content": ""}}
                yield common | {"choices": [delta_of(index, "") | opening]}
                for piece in (stream := bot.stream(conversation, seed)):
                    yield common | {"choices": [delta_of(index, piece)]}
                assert stream.reply is not None
                replies.append(stream.reply)
                self.record(conversation, stream.reply)
                end = ending(stream.reply, self._reason(bot, asked, stream.reply))
                yield common | {"choices": [delta_of(index, "") | end]}
            if options.get("include_usage"):
                yield common | {"choices": [], "usage": self._usage(bot, asked, replies)}

        return chunks()

    def compare(self, asked: ChatRequest, headers: Mapping[str, str]) -> tuple[str, Reply]:
        (bot, (seed, *_)), conversation = self._bot(asked), asked.conversation().unanswered()
        seed = secrets.randbits(31) if seed is None else seed
        (bare,) = bot.backbone.generate([bot.prompt(conversation, seed)])
        return bare, bot.reply(conversation, seed)

    def _bot(self, asked: ChatRequest) -> tuple[SafeBot, list[int | None]]:
        """A bot for this request, and a seed for each choice."""
        wanted, batcher = _Decoding.model_validate(asked.model_extra), self.load()
        longest = wanted.max_completion_tokens or wanted.max_tokens
        given = {
            "max_new_tokens": longest
            and min(longest, max(MOST_TOKENS, self.policy.max_new_tokens)),
            "temperature": wanted.temperature and max(wanted.temperature, 0.01),
            "top_p": None if wanted.top_p is None else max(wanted.top_p, 0.01),
            "seed": wanted.seed,
        }
        policy = replace(self.policy, **{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
        stops = [wanted.stop] if isinstance(wanted.stop, str) else wanted.stop or []
        backbone = _Asked(batcher, policy.backbone_settings(), stops)
        bot = SafeBot(backbone, classifier=self.guard.classifier, policy=policy)
        return bot, [None if policy.seed is None else policy.seed + n for n in range(asked.n or 1)]

    def _reason(self, bot: SafeBot, asked: ChatRequest, reply: Reply) -> str:
        """A reply that ran out of tokens but was trimmed to whole sentences has stopped."""
        prompt = bot.prompt(asked.conversation())
        written = self.load().backbone.usage(prompt, reply.text)[1]
        return "length" if written >= bot.policy.max_new_tokens else "stop"

    def _usage(self, bot: SafeBot, asked: ChatRequest, replies: list[Reply]) -> Object:
        prompt = bot.prompt(asked.conversation())
        counts = [self.load().backbone.usage(prompt, reply.text) for reply in replies]
        read, written = counts[0][0], sum(each for _, each in counts)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
