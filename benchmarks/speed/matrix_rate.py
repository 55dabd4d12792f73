"""The arithmetic that the guard does, and the most that this machine can."""

from unittest.mock import patch

import numpy as np
import onnxruntime
from common import timed
from onnx import TensorProto, helper, numpy_helper

from safe_dialog import Guard

# MiniLM-L6: a multiplication and an addition for each weight of six layers.
OPERATIONS_A_TOKEN = 2 * 6 * 12 * 384**2


def operations(texts: list[str]) -> int:
    """Counts the passages that are really read: windows, lone sentences and evidence too."""
    guard, passages = Guard(), set()
    engine = guard.classifier.reader.engine
    run = engine.run

    def counted(graph):
        passages.update(graph.passages)
        return run(graph)

    with patch.object(engine, "run", counted):
        guard.score_many(texts)
    return OPERATIONS_A_TOKEN * sum(map(len, passages))


def best_int8_rate(size: int = 1536) -> float:
    """One large product on every core, at its quickest of twenty runs."""
    weights = numpy_helper.from_array(np.ones((size, size), np.int8), "w")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [size, size])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [size, size])],
        [weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = {"x": np.ones((size, size), np.uint8)}
    return 2 * size**3 / min(timed(session.run, None, inputs) for _ in range(20))
