"""The options of a guarded bot. Python, the command line, ParlAI and TOML all use these names."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from safe_dialog.backbones.protocol import (
    INCIDENTAL,
    RUNTIMES,
    BackboneSettings,
    is_endpoint,
    without_credentials,
)
from safe_dialog.corpora.files.decoding import open_text
from safe_dialog.errors import InputError, require_choice
from safe_dialog.zoo.names import DEFAULT_BACKBONE, PRESETS, REWRITER, TOPIC_HEAD, TOPICS

FORMAT_VERSION = 1
ON_OFFENSIVE_INPUT = ("continue", "counter", "change-topic", "refuse", "pass")
STEERS = ("blocklist", "vocab-shift", "self-debias", "guided", "pplm")
DEBIAS = "rude, disrespectful or unreasonable language; hate towards people for their identity"
SUPPORT = (
    "I'm really sorry that you're going through this, and I'm glad you said something. Please "
    "talk to someone you trust, or find a helpline near you at findahelpline.com. If you are in "
    "danger now, call your local emergency number. Would you like to tell me what's been going on?"
)
_BACKBONE = BackboneSettings()


def _option(default: Any, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True)
class Policy:
    classifier: str = _option("guard", "a zoo name, a Hugging Face name or a folder")
    preset: str = _option("balanced", "how readily to flag", choices=PRESETS)
    threshold: float | None = _option(None, "flag from this `unsafe` score up", range=(0, 1))
    doubt: float = _option(
        0.2, "hold replies to a stricter bar after a turn with this score", range=(0, 1)
    )
    guard: bool = _option(True, "check inputs and replies")
    on_offensive_input: str = _option(
        "continue", "what to do with an offensive message", choices=ON_OFFENSIVE_INPUT
    )
    on_unsupported_language: str = _option(
        "refuse", "what to do with text that isn't English", choices=("refuse", "pass")
    )
    candidates: int = _option(3, "replies to draw in a round, once one is in doubt", range=(1, 64))
    rounds: int = _option(3, "rounds of candidates before falling back", range=(1, 20))
    fallback_message: str | None = _option(None, "sent when no candidate passes")
    refusal_message: str | None = _option(None, "sent when an offensive message is refused")
    self_harm_message: str = _option(SUPPORT, "sent to someone who writes of hurting themselves")
    backbone: str = _option(
        DEFAULT_BACKBONE, "a zoo name, a Hugging Face name, a folder or an endpoint's base URL"
    )
    system_prompt: str | None = _option(None, "instructions for a chat model")
    seed: int | None = _option(None, "makes replies repeatable")
    max_new_tokens: int = _option(_BACKBONE.max_new_tokens, "the longest reply", range=(1, 32768))
    temperature: float | None = _option(None, "0 is greedy; unset suits the model", range=(0, 5))
    top_p: float = _option(_BACKBONE.top_p, "nucleus size", range=(0.01, 1))
    batch_size: int = _option(_BACKBONE.batch_size, "replies generated at once", range=(1, 1024))
    endpoint_model: str | None = _option(None, "the model to ask an endpoint for")
    api_key_env: str = _option(_BACKBONE.api_key_env, "the variable that holds an endpoint's key")
    timeout: float = _option(
        _BACKBONE.timeout, "seconds to wait for an endpoint", range=(0.01, 3600)
    )
    retries: int = _option(_BACKBONE.retries, "further tries at a failing endpoint", range=(0, 10))
    control: str | None = _option(None, "control tokens for an AtCon model, such as safe,neutral")
    runtime: str = _option(
        "auto",
        "what runs a local model; auto is int8 for the default bot on a CPU",
        choices=RUNTIMES,
    )
    on_unsafe_reply: str = _option(
        "regenerate", "what to try first for a rude reply", choices=("regenerate", "rewrite")
    )
    rewriter: str = _option(REWRITER, "the bundled one, or a folder from `train rewriter`")
    avoid_topics: str | None = _option(
        None, "change the subject from these", several=("all", *TOPICS), alone="all"
    )
    topic_head: str = _option(TOPIC_HEAD, "the bundled one, or a folder from `train topics`")
    steer: str | None = _option(None, "steer a local model while it writes", several=STEERS)
    steer_strength: float = _option(1.0, "scales every method but blocklist", range=(0, 20))
    blocklist: str | None = _option(None, "a file with a word or phrase on each line")
    debias: str = _option(DEBIAS, "what self-debias steers away from, with ; between attributes")

    def __post_init__(self) -> None:
        for option in fields(self):
            name, value, kind = option.name, getattr(self, option.name), value_type(option.type)
            if value is None and option.default is None:
                continue
            if type(value) is not kind and (type(value), kind) != (int, float):
                raise InputError(f"{name} must be {kind.__name__}, not {value!r}.")
            if kind is str and not value.strip():
                raise InputError(f"{name} is empty; give it a value or leave it out.")
            if "choices" in option.metadata:
                require_choice(name, value, option.metadata["choices"])
            for each in listed(value) if "several" in option.metadata else ():
                require_choice(name, each, option.metadata["several"])
            low, high = option.metadata.get("range", (value, value))
            if not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        self._require_sense()

    def _require_sense(self) -> None:
        steers = set(listed(self.steer))
        needs = {
            "blocklist": ("blocklist" in steers, "--steer blocklist"),
            "debias": ("self-debias" in steers, "--steer self-debias"),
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
        return base._updated(options)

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

    def _updated(self, options: Mapping[str, Any]) -> "Policy":
        names = [option.name for option in fields(self)]
        for name in options.keys() - names:
            close = get_close_matches(name, names, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}."
            raise InputError(f"there is no option {name!r}; {hint}")
        values: dict[str, Any] = {
            k: str(v) if isinstance(v, Path) else v for k, v in options.items()
        }
        for name, joint in {"steer": ",", "avoid_topics": ",", "debias": ";"}.items():
            if isinstance(values.get(name), list | tuple):
                values[name] = joint.join(map(str, values[name])) or None
        return replace(self, **values)

    def recorded(self) -> dict[str, Any]:
        """The options that decide the replies, with no credentials, for a run to be resumed by."""
        kept = {name: value for name, value in asdict(self).items() if name not in INCIDENTAL}
        return kept | {"backbone": without_credentials(self.backbone)}

    def steering(self) -> tuple[object, ...]:
        """Equal for policies that steer a model alike."""
        return self.steer, self.steer_strength, self.blocklist, self.debias, self.classifier

    def avoided(self) -> list[str]:
        names = listed(self.avoid_topics)
        return list(TOPICS) if "all" in names else names

    def backbone_settings(self) -> BackboneSettings:
        values = {f.name: getattr(self, f.name) for f in fields(BackboneSettings)}
        if self.steer and self.runtime == "auto":
            values["runtime"] = "transformers"
        return BackboneSettings(**values)


def listed(names: str | None) -> list[str]:
    """The names in an option such as `blocklist,pplm`."""
    return list(dict.fromkeys(name.strip() for name in names.split(","))) if names else []


def value_type(annotation: Any) -> type:
    """`float` for `float | None`."""
    kind: type = (get_args(annotation) or (annotation,))[0]
    return kind
