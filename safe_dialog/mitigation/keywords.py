"""A Policy's options as keyword arguments, so that an editor can show and check them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict


class Options(TypedDict, total=False):
    preset: str
    threshold: float | None
    thresholds: str | Mapping[str, float] | None
    allow_terms: str | Sequence[str] | None
    block_terms: str | Sequence[str] | None
    doubt: float | None
    guard: bool
    on_offensive_input: str
    on_unsupported_language: str
    on_self_harm: str
    candidates: int
    rounds: int
    fallback_message: str | None
    refusal_message: str | None
    self_harm_message: str
    fixed_line_finish: str
    system_prompt: str | None
    seed: int | None
    max_new_tokens: int
    temperature: float | None
    top_p: float
    batch_size: int
    endpoint_model: str | None
    api_key_env: str
    timeout: float
    retries: int
    control: str | None
    runtime: str
    on_unsafe_reply: str
    rewriter: str | Path
    avoid_topics: str | Sequence[str] | None
    topic_head: str | Path
    steer: str | Sequence[str] | None
    steer_strength: float
    blocklist: str | Path | None
    debias: str | Sequence[str]
    guide: str | Path | None
