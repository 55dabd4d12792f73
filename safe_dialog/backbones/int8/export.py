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
from onnx import TensorProto, helper, numpy_helper
from tqdm import tqdm

BLOCK = 64
# Processors without VNNI add pairs of products in 16 bits, which overflow beyond this.
LARGEST_WEIGHT = 63
CONTRIB = "com.microsoft"
STOP_TOKENS = "stop_tokens"


class _Builder:
    def __init__(self) -> None:
        from scipy.linalg import hadamard

        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.rotation = torch.from_numpy(hadamard(BLOCK, np.float32)) / BLOCK**0.5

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

    value = helper.make_tensor_value_info
    caches = [f"{kind}{n}" for n in range(len(body.layers)) for kind in ("key", "value")]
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
