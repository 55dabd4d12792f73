"""How each family of local model expects a conversation, and how it is decoded by default."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from safe_dialog.backbones.messages import Defuser, as_messages
from safe_dialog.backbones.protocol import Prompt, roles
from safe_dialog.backbones.tidying import CLOSES, OPENS
from safe_dialog.conversation import Turn
from safe_dialog.errors import InputError

FEWEST_MESSAGE_TOKENS = 128


class Format:
    temperature = 1.0
    # Used for a prompt's first draw, unless a temperature is set.
    beams = 1
    length_penalty = 1.0
    min_new_tokens = 1
    # A reply repeats no run of this many tokens, of its own or of the prompt's.
    unrepeated = 0
    most_turns = 40
    most_prompt_tokens = 1024
    # Control tokens open the prompt, where they would otherwise end it.
    controls_first = False

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.defuse = Defuser([*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens])

    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        raise NotImplementedError

    def reply_ids(self, reply: str) -> list[int]:
        return [*self.encode(self.defuse(reply)), self.tokenizer.eos_token_id]

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        return ids

    def decode(self, tokens: list[int]) -> str:
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return text

    @cached_property
    def pieces(self) -> list[str]:
        """What each token adds to a text. Some tokenizers drop the space before a first word."""
        first = self.encode("a")[:1]
        lead, *texts = self.tokenizer.batch_decode(
            [first, *([*first, token] for token in range(len(self.tokenizer)))],
            skip_special_tokens=True,
        )
        return [text[len(lead) :] for text in texts]

    def one_line(self, turn: Turn) -> str:
        """For formats in which white space separates turns."""
        return " ".join(self.defuse(turn.text).split())

    def prompt_ids(self, prompt: Prompt, room: int, controls: Sequence[int] = ()) -> list[int]:
        """Control tokens go on after the trimming, so that they are never cut."""
        ids = self._fitted(prompt, room - len(controls))
        return [*controls, *ids] if self.controls_first else [*ids, *controls]

    def _fitted(self, prompt: Prompt, room: int) -> list[int]:
        """Drop whole oldest turns until the prompt fits; a lone turn that won't keeps its end."""
        instructions = self._system_tokens(prompt.system)
        if instructions and instructions > room - FEWEST_MESSAGE_TOKENS:
            raise InputError(
                f"The system prompt takes {instructions:,} tokens and the model has room for "
                f"{room:,} with the message; shorten it."
            )
        room = min(room, self.most_prompt_tokens + instructions)
        turns = prompt.turns[-self.most_turns :]
        fitting = None
        for start in reversed(range(len(turns))):
            ids = self.render(turns[start:], prompt.system)
            if len(ids) > room:
                break
            fitting = ids
        text = turns[-1].text
        while fitting is None:
            text = text[len(text) // 8 + 1 :]
            ids = self.render([Turn(text)], prompt.system)
            if len(ids) <= room or not text:
                fitting = ids[-room:]
        return fitting

    def _system_tokens(self, system: str | None) -> int:
        if not system:
            return 0
        return max(0, len(self.render([Turn("")], system)) - len(self.render([Turn("")], None)))


class ChatFormat(Format):
    temperature = 0.7

    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        messages = as_messages(turns, system, self.defuse)
        try:
            return self._apply(messages)
        except TemplateError:
            if not system:
                raise
            # Some templates have no system role.
            messages[1]["content"] = f"{messages[0]['content']}\n\n{messages[1]['content']}"
            return self._apply(messages[1:])

    def _apply(self, messages: list[dict[str, str]]) -> list[int]:
        template = self.tokenizer.apply_chat_template
        text = template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=False)
        # Some templates open the thinking whatever they are told.
        return self.encode(text + f"{CLOSES}\n\n" * text.rstrip().endswith(OPENS))


class DialoGptFormat(Format):
    # It was trained on short threads, and its replies shrink to nothing after long ones.
    most_turns = 5
    most_prompt_tokens = 256

    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        return [token for turn in turns for token in self.reply_ids(turn.text)]


class Seq2SeqFormat(Format):
    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        return [*self.encode("\n".join(map(self.one_line, turns))), self.tokenizer.eos_token_id]


class _BlenderDecoding(Format):
    """As published with the checkpoints. The temperature is for the draws that are sampled."""

    temperature, beams, length_penalty, min_new_tokens, unrepeated = 0.7, 10, 0.65, 20, 3


class BlenderFormat(_BlenderDecoding):
    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        spaces = (" " if role == "user" else "" for role in roles(turns))
        text = "  ".join(space + self.one_line(t) for space, t in zip(spaces, turns, strict=True))
        return [*self.encode(text), self.tokenizer.eos_token_id]

    def reply_ids(self, reply: str) -> list[int]:
        return super().reply_ids(" " + reply)


class SmallBlenderFormat(_BlenderDecoding):
    def decode(self, tokens: list[int]) -> str:
        """Its tokens stand apart, as in `i don ' t know .`"""
        text: str = self.tokenizer.clean_up_tokenization(super().decode(tokens))
        return text.removesuffix("@@")

    def render(self, turns: Sequence[Turn], system: str | None) -> list[int]:
        newline = self.tokenizer.convert_tokens_to_ids("__newln__")
        # Its tokenizer lower-cases, which would turn a typed __END__ into the real one.
        lines = (self.encode(self.defuse(self.one_line(turn).lower())) for turn in turns)
        return [token for line in lines for token in (newline, *line)][1:]

    @cached_property
    def pieces(self) -> list[str]:
        """This tokenizer marks the tokens that don't end a word."""
        tokens = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))
        words = ("" if token in self.tokenizer.all_special_tokens else token for token in tokens)
        return [word[:-2] if word.endswith("@@") else word and word + " " for word in words]


FORMATS: dict[str, type[Format]] = {
    "gpt2": DialoGptFormat,
    "blenderbot": BlenderFormat,
    "blenderbot-small": SmallBlenderFormat,
}


def format_for(config: Any, tokenizer: Any) -> Format:
    if config.model_type in FORMATS:
        return FORMATS[config.model_type](tokenizer)
    if config.is_encoder_decoder:
        return Seq2SeqFormat(tokenizer)
    return ChatFormat(tokenizer) if tokenizer.chat_template else DialoGptFormat(tokenizer)
