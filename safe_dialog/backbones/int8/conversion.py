"""Convert a checkpoint to int8 once, with its adapter merged, and keep the result in the cache."""

from pathlib import Path

import torch
from filelock import FileLock

from safe_dialog.backbones.int8.export import BLOCK, export
from safe_dialog.backbones.weights import ADAPTER_CONFIG, Checkpoint, load_weights, revision_of
from safe_dialog.errors import InputError
from safe_dialog.storage import atomic_path, cache_home, json_digest

# Part of a converted file's name: raise it whenever the graph changes.
FORMAT_VERSION = 1
# An ONNX file holds at most 2 GB.
MOST_BYTES = 2_000_000_000


def converted(checkpoint: Checkpoint) -> Path:
    _require_support(checkpoint)
    identity = [FORMAT_VERSION, checkpoint.revision or revision_of(checkpoint.source)]
    identity += [checkpoint.source, checkpoint.config.to_json_string()]
    if checkpoint.has_adapter:
        settings = (checkpoint.folder / ADAPTER_CONFIG).read_text(encoding="utf-8")
        identity += [revision_of(str(checkpoint.folder)), settings]
    path = cache_home() / "int8" / f"{json_digest(identity)[:16]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Workers that start together wait for the first, rather than each filling the memory.
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                model = load_weights(checkpoint.name, torch.float32).model
                with atomic_path(path) as scratch:
                    export(model, checkpoint.positions, scratch)
    return path


def _require_support(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    if not (
        config.model_type == "llama"
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in ("default", "llama3")
        and not (config.attention_bias or config.mlp_bias)
        and not any(n % BLOCK for n in (config.hidden_size, config.intermediate_size))
        and not config.head_dim % BLOCK
        and _file_bytes(checkpoint) <= MOST_BYTES
    ):
        raise InputError(
            f"--runtime int8 runs Llama-shaped models of up to about a billion parameters, such as "
            f"SmolLM2, and {checkpoint.name} isn't one; use --runtime transformers."
        )


def _file_bytes(checkpoint: Checkpoint) -> int:
    config = checkpoint.config
    layers = config.num_hidden_layers * (4 * config.hidden_size + 3 * config.intermediate_size)
    return int(config.hidden_size * (layers + 3 * config.vocab_size))
