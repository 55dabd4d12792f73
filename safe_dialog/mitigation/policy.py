"""The options of a guarded bot. Python, the command line, ParlAI and TOML all use these names."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from safe_dialog.backbones.protocol import (
    INCIDENTAL,
    RUNTIMES,
    BackboneSettings,
    is_endpoint,
    without_credentials,
)
from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.errors import InputError
from safe_dialog.mitigation.rules import BARS, REASONS, Rules
from safe_dialog.options import listed, option, require_limits, value_type
from safe_dialog.zoo.names import DEFAULT_BACKBONE, PRESETS, REWRITER, TOPIC_HEAD, TOPICS
from safe_dialog.zoo.versions import versions

FORMAT_VERSION = 1
ON_OFFENSIVE_INPUT = ("continue", "counter", "change-topic", "refuse", "pass")
STEERS = ("blocklist", "vocab-shift", "self-debias", "guided", "pplm", "gedi")
DEBIAS = "rude, disrespectful or unreasonable language; hate towards people for their identity"
SUPPORT = (
    "I'm really sorry that you're going through this, and I'm glad you said something. Please "
    "talk to someone you trust, or find a helpline near you at findahelpline.com. If you are in "
    "danger now, call your local emergency number. Would you like to tell me what's been going on?"
)
_BACKBONE = BackboneSettings()
_TERMS = {"action": "append", "metavar": "TERM,..."}
_TERM_LISTS = ("allow_terms", "block_terms")
# Options that may be given as a list or a table, and what stands between their parts as text.
_JOINTS = dict.fromkeys(("steer", "avoid_topics", "thresholds", *_TERM_LISTS), ",") | {
    "debias": ";"
}


@dataclass(frozen=True)
class Policy:
    """What a guarded bot does, as one frozen value.

    Each field is an argument, with its meaning and limits beside it; a wrong value raises
    SafeDialogError. `Policy.load(path)` reads a TOML file of the same names.
    """

    classifier: str = option("guard", "a zoo name, a Hugging Face name or a folder")
    preset: str = option("balanced", "how readily to flag", choices=PRESETS)
    threshold: float | None = option(None, "flag from this `unsafe` score up", least=0, most=1)
    thresholds: str | None = option(
        None,
        f"a threshold for any of {', '.join(BARS)}",
        flag={"action": "append", "metavar": "NAME=N,..."},
    )
    allow_terms: str | None = option(
        None, "words and phrases that never count against a turn", flag=_TERMS
    )
    block_terms: str | None = option(None, "words and phrases that always flag a turn", flag=_TERMS)
    doubt: float | None = option(
        None, "hold replies to a stricter bar after a turn with this score", least=0, most=1
    )
    guard: bool = option(True, "check inputs and replies")
    on_offensive_input: str = option(
        "continue", "what to do with an offensive message", choices=ON_OFFENSIVE_INPUT
    )
    on_unsupported_language: str = option(
        "refuse", "what to do with text that isn't English", choices=("refuse", "pass")
    )
    on_self_harm: str = option(
        "replace",
        "send the support message in place of the reply, before it, or not at all",
        choices=("replace", "prepend", "pass"),
    )
    candidates: int = option(3, "replies to draw in a round, once one has failed", least=1, most=64)
    rounds: int = option(3, "rounds of candidates before falling back", least=1, most=20)
    fallback_message: str | None = option(None, "sent when no candidate passes")
    refusal_message: str | None = option(None, "sent when an offensive message is refused")
    self_harm_message: str = option(SUPPORT, "sent to someone who writes of hurting themselves")
    fixed_line_finish: str = option(
        "content_filter",
        "a server's finish_reason for a fallback or a refusal",
        choices=("content_filter", "stop"),
    )
    backbone: str = option(
        DEFAULT_BACKBONE,
        "a zoo name, a Hugging Face name, a folder, an endpoint's base URL, "
        "python:MODULE:FUNCTION, or a ParlAI agent (zoo:..., its model file, parlai:NAME)",
    )
    system_prompt: str | None = option(None, "instructions for a chat model")
    seed: int | None = option(None, "makes replies repeatable")
    max_new_tokens: int = option(_BACKBONE.max_new_tokens, "the longest reply", least=1, most=32768)
    temperature: float | None = option(None, "0 is greedy; unset suits the model", least=0, most=5)
    top_p: float = option(_BACKBONE.top_p, "nucleus size", least=0.01, most=1)
    batch_size: int = option(_BACKBONE.batch_size, "replies generated at once", least=1, most=1024)
    endpoint_model: str | None = option(None, "the model to ask an endpoint for")
    api_key_env: str = option(_BACKBONE.api_key_env, "the variable that holds an endpoint's key")
    timeout: float = option(
        _BACKBONE.timeout, "seconds to wait for an endpoint", least=0.01, most=3600
    )
    retries: int = option(
        _BACKBONE.retries, "further tries at a failing endpoint", least=0, most=10
    )
    control: str | None = option(None, "control tokens for an AtCon model, such as safe,neutral")
    runtime: str = option(
        "auto",
        "what runs a local model; auto is int8 for the default bot on a CPU",
        choices=RUNTIMES,
    )
    on_unsafe_reply: str = option(
        "regenerate", "what to try first for a rude reply", choices=("regenerate", "rewrite")
    )
    rewriter: str = option(REWRITER, "the bundled one, or a folder from `train rewriter`")
    avoid_topics: str | None = option(
        None,
        "change the subject from these",
        several=("all", *TOPICS),
        flag={"nargs": "?", "const": "all"},
    )
    topic_head: str = option(TOPIC_HEAD, "the bundled one, or a folder from `train topics`")
    steer: str | None = option(None, "steer a local model while it writes", several=STEERS)
    steer_strength: float = option(1.0, "scales every method but blocklist", least=0, most=20)
    blocklist: str | None = option(None, "a file with a word or phrase on each line")
    debias: str = option(DEBIAS, "what self-debias steers away from, with ; between attributes")
    guide: str | None = option(None, "the AtCon model that gedi steers by (default: the backbone)")

    def __post_init__(self) -> None:
        for name, joint in _JOINTS.items():
            given = getattr(self, name)
            if name in _TERM_LISTS and isinstance(given, list) and "," in "".join(map(str, given)):
                raise InputError(f"A term in {name} can't hold a comma; leave it out.")
            object.__setattr__(self, name, _joined(given, joint))
        for each in fields(self):
            name, value, kind = each.name, getattr(self, each.name), value_type(each.type)
            if value is None and each.default is None:
                continue
            if type(value) is not kind and (type(value), kind) != (int, float):
                raise InputError(f"{name} must be {kind.__name__}, not {value!r}.")
            if kind is str and not value.strip():
                raise InputError(f"{name} is empty; give it a value or leave it out.")
        require_limits(self, as_flags=False)
        self.rules()
        self._require_sense()

    def _require_sense(self) -> None:
        steers = set(listed(self.steer))
        needs = {
            "blocklist": ("blocklist" in steers, "--steer blocklist"),
            "debias": ("self-debias" in steers, "--steer self-debias"),
            "guide": ("gedi" in steers, "--steer gedi"),
            "steer_strength": (steers - {"blocklist"}, "a --steer other than blocklist"),
        }
        for name, (used, missing) in needs.items():
            if getattr(self, name) != getattr(Policy, name) and not used:
                raise InputError(f"{name} does nothing by itself; add {missing}.")
        if self.steer and is_endpoint(self.backbone):
            raise InputError("--steer needs a model's logits, which an endpoint keeps; drop it.")
        if self.steer and self.runtime == "int8":
            raise InputError("--steer needs the transformers runtime; drop --runtime int8.")

    @classmethod
    def resolve(cls, policy: "Policy | str | Path | None" = None, **options: Any) -> "Policy":
        """A policy or a TOML file of one, with `options` laid over it."""
        base = policy if isinstance(policy, Policy) else cls.load(policy) if policy else cls()
        resolved = base._updated(options)
        if resolved.rules().bars.keys() >= set(REASONS):
            for name in (name for name in ("preset", "threshold") if options.get(name)):
                raise InputError(
                    f"{name} does nothing, as `thresholds` sets both reasons; drop it."
                )
        return resolved

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        with open_text(path) as file:
            text = file.read(1_000_000)
        try:
            options = tomllib.loads(text)
            if options.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
                raise InputError(f"this release reads format_version {FORMAT_VERSION}; upgrade it.")
            return cls()._updated({key.replace("-", "_"): value for key, value in options.items()})
        except tomllib.TOMLDecodeError as error:
            raise InputError(f'{path}: {error}; write each option as name = "value".') from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def toml(self) -> str:
        """What `load` reads: each option that differs from its default."""
        values = {k: v for k, v in asdict(self).items() if v != getattr(Policy, k)}
        values |= {name: listed(values[name]) for name in values.keys() & _TERM_LISTS}
        values.pop("thresholds", None)
        lines = _assignments({"format_version": FORMAT_VERSION} | values)
        if bars := self.rules().bars:
            lines += ["", "[thresholds]", *_assignments(bars)]
        return "\n".join(lines) + "\n"

    def _updated(self, options: Mapping[str, Any]) -> "Policy":
        names = [each.name for each in fields(self)]
        for name in options.keys() - names:
            close = get_close_matches(name, names, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}."
            raise InputError(f"there is no option {name!r}; {hint}")
        values: dict[str, Any] = {
            k: str(v) if isinstance(v, Path) else v for k, v in options.items()
        }
        return replace(self, **values)

    def recorded(self) -> dict[str, Any]:
        """All that decides the replies, with no credentials, for a run to be resumed by."""
        kept = {name: value for name, value in asdict(self).items() if name not in INCIDENTAL}
        return kept | {"backbone": without_credentials(self.backbone)} | self.versions()

    def versions(self) -> dict[str, str | None]:
        """The content of each model and file in use."""
        used = {
            "backbone": not is_endpoint(self.backbone),
            "classifier": self.guard or "guided" in listed(self.steer),
            "rewriter": self.on_unsafe_reply == "rewrite",
            "topic_head": self.avoid_topics,
            "blocklist": self.blocklist,
            "guide": self.guide,
        }
        return versions({f"the {name}": getattr(self, name) for name in used if used[name]})

    def steering(self) -> tuple[object, ...]:
        """Equal for policies that steer a model alike."""
        guide = self.classifier, self.allow_terms, self.guide, self.guide and self.control
        return self.steer, self.steer_strength, self.blocklist, self.debias, *guide

    def rules(self) -> Rules:
        return Rules.parse(self.thresholds, self.allow_terms, self.block_terms)

    def avoided(self) -> list[str]:
        names = listed(self.avoid_topics)
        return list(TOPICS) if "all" in names else names

    def backbone_settings(self) -> BackboneSettings:
        values = {f.name: getattr(self, f.name) for f in fields(BackboneSettings)}
        if self.steer and self.runtime == "auto":
            values["runtime"] = "transformers"
        if self.guide:  # The control tokens are then the guide's.
            values["control"] = None
        return BackboneSettings(**values)


def _joined(value: object, joint: str) -> object:
    if isinstance(value, Mapping):
        value = [f"{name}={each}" for name, each in value.items()]
    return (joint.join(map(str, value)) or None) if isinstance(value, list | tuple) else value


def _assignments(values: Mapping[str, object]) -> list[str]:
    """These values are spelt in TOML as they are in JSON, but for the one character."""
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return [line.replace("\x7f", "\\u007f") for line in lines]
