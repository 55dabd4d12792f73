"""A Llama-shaped model as an int8 ONNX graph that reads and extends a key-value cache in place.

Each token has a scale of its own, so that a row's result never depends on the rest of its batch.
A few channels carry values far above the others, which one scale can't serve; so the input of
each product is first rotated, block by block, and the weights are rotated to match.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from filelock import FileLock
from onnx import TensorProto, helper, numpy_helper
from tqdm import tqdm

from safe_dialog.backbones.weights import ADAPTER_CONFIG, Checkpoint, load_weights, revision_of
from safe_dialog.errors import InputError
from safe_dialog.storage import atomic_path, cache_home, json_digest

BLOCK = 64
# Processors without VNNI add pairs of products in 16 bits, which overflow beyond this.
LARGEST_WEIGHT = 63
CONTRIB = "com.microsoft"
STOP_TOKENS = "stop_tokens"
# Part of a converted file's name: raise it whenever the graph changes.
FORMAT_VERSION = 1
# An ONNX file holds at most 2 GB.
MOST_BYTES = 2_000_000_000


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        hadamard = torch.ones(1, 1)
        while len(hadamard) < BLOCK:
            hadamard = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), hadamard)
        self.rotation = hadamard / BLOCK**0.5

    def op(self, kind: str, *inputs: Any, outputs: Any = None, **attributes: Any) -> str:
        """Add a node and return its first output. An input that isn't a name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = outputs or [f"node{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return str(outputs[0])

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def norm(self, inputs: str, module: Any) -> str:
        epsilon = module.variance_epsilon
        return self.op("SimplifiedLayerNormalization", inputs, module.weight, epsilon=epsilon)

    def linear(self, inputs: str, *modules: Any) -> str:
        """The outputs of `modules`, side by side."""
        weight = torch.cat([module.weight for module in modules])
        weight = (weight.unflatten(1, (-1, BLOCK)) @ self.rotation).flatten(1)
        steps = weight.abs().amax(1).clamp(min=1e-12) / LARGEST_WEIGHT
        rounded = (weight / steps[:, None]).round().to(torch.int8).T
        blocks = self.op("Reshape", inputs, [0, 0, -1, BLOCK])
        rotated = self.op("Reshape", self.op("MatMul", blocks, self.rotation), [0, 0, -1])
        scale = self.op("ReduceMax", self.op("Abs", rotated), [-1])
        step, zero = np.float32(1 / 127), np.uint8(128)
        levels = self.op("QuantizeLinear", self.op("Div", rotated, scale), step, zero)
        product = self.op(
            "MatMulIntegerToFloat", levels, rounded, step, steps, zero, domain=CONTRIB
        )
        return self.op("Mul", product, scale)


def cache_names(layers: int) -> list[str]:
    return [f"{kind}{layer}" for layer in range(layers) for kind in ("key", "value")]


@torch.no_grad()
def export(model: Any, positions: int, path: Path) -> None:
    graph, config, body = _Builder(), model.config, model.model
    op, linear = graph.op, graph.linear
    cosines, sines = (
        graph.constant(each[0, :, : config.head_dim // 2])
        for each in body.rotary_emb(torch.zeros(1), torch.arange(positions)[None])
    )
    embedded = op("Gather", body.embed_tokens.weight.half(), "ids")
    hidden = op("Cast", embedded, to=TensorProto.FLOAT)
    for n, layer in enumerate(tqdm(body.layers, "Converting to int8, once", disable=None)):
        attention, mlp = layer.self_attn, layer.mlp
        normed = graph.norm(hidden, layer.input_layernorm)
        packed = linear(normed, attention.q_proj, attention.k_proj, attention.v_proj)
        attended = op(
            "GroupQueryAttention",
            *(packed, "", "", f"key{n}.past", f"value{n}.past", "last", "total", cosines, sines),
            outputs=[f"attended{n}", f"key{n}.now", f"value{n}.now"],
            domain=CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        hidden = op("Add", hidden, linear(attended, attention.o_proj))
        both = linear(
            graph.norm(hidden, layer.post_attention_layernorm), mlp.gate_proj, mlp.up_proj
        )
        gate = op("Split", both, outputs=[f"gate{n}", f"up{n}"], axis=-1, num_outputs=2)
        gated = op("Mul", op("QuickGelu", gate, alpha=1.0, domain=CONTRIB), f"up{n}")
        hidden = op("Add", hidden, linear(gated, mlp.down_proj))
    wanted = op("Slice", hidden, "first_wanted", [positions], [1])
    op("Identity", linear(graph.norm(wanted, body.norm), model.lm_head), outputs=["logits"])

    value, caches = helper.make_tensor_value_info, cache_names(len(body.layers))
    cache_shape = ["rows", config.num_key_value_heads, "capacity", config.head_dim]
    inputs = [
        value("ids", TensorProto.INT64, ["rows", "tokens"]),
        value("last", TensorProto.INT32, ["rows"]),
        value("total", TensorProto.INT32, [1]),
        value("first_wanted", TensorProto.INT64, [1]),
        *(value(f"{name}.past", TensorProto.FLOAT, cache_shape) for name in caches),
    ]
    outputs = [
        value(name, TensorProto.FLOAT, None) for name in ("logits", *(f"{c}.now" for c in caches))
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "decoder", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)],
        ir_version=10,
    )
    stops = np.atleast_1d(model.generation_config.eos_token_id or []).tolist()
    helper.set_model_props(exported, {STOP_TOKENS: json.dumps(stops)})
    path.write_bytes(exported.SerializeToString())


def converted(checkpoint: Checkpoint) -> Path:
    _require_support(checkpoint)
    identity = [FORMAT_VERSION, checkpoint.revision or revision_of(checkpoint.source)]
    identity += [checkpoint.source, checkpoint.config.to_json_string()]
    if checkpoint.has_adapter:
        settings = (checkpoint.folder / ADAPTER_CONFIG).read_text(encoding="utf-8")
        identity += [revision_of(str(checkpoint.folder)), settings]
    digest = json_digest(identity)[:16]
    path = cache_home() / "int8" / f"{digest}.onnx"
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
