"""ONNX's own node tests, from the installed package: each passes or is refused by name, and none is wrong."""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SOURCES = Path(__file__).resolve().parents[2] / "src/models/onnx"
OPERATORS = {
    name
    for file in SOURCES.glob("*_operators.c")
    for name in re.findall(r'\{"([A-Z]\w+)", [a-z_]+, \d', file.read_text())
}
TYPES = {"float32", "int64", "int32", "int16", "uint16", "int8", "uint8", "bool"}
# Inputs that are settings, which an exported model holds as constants: the first that is, by operator.
SETTINGS = {"ConstantOfShape": 0, "Range": 0, "Dropout": 1, "Resize": 1, "Upsample": 1}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = load_model_tests(kind="node")
    for case in every:
        graph = case.model.graph
        if {node.op_type for node in graph.node} <= OPERATORS and all(
            port.type.HasField("tensor_type") for port in [*graph.input, *graph.output]
        ):
            inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
            if {array.dtype.name for array in inputs + outputs} <= TYPES:
                yield case, inputs, outputs


def with_constants(case, inputs, live):
    """The case's model and its feed: the inputs that `live` picks. The others become initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feed = {}
    for place, (port, array) in enumerate(zip(model.graph.input, inputs, strict=True)):
        if live(place, array) and place < SETTINGS.get(model.graph.node[0].op_type, len(inputs)):
            feed[port.name] = array
        else:
            model.graph.initializer.append(numpy_helper.from_array(array, port.name))
    if not feed:
        model.graph.input.append(onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
        feed["unused"] = np.zeros(1, np.float32)
    return model, feed


def outcome(case, inputs, expected, path, live):
    model, feed = with_constants(case, inputs, live)
    onnx.save(model, path)
    import unflip  # not at the top, since the fuzzers take their seeds from here without the library

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = unflip.Model(path, protect="none", threads=1).forward(feed)
    except unflip.Error as error:
        return f"refused: {error}"
    found = list(found.values()) if isinstance(found, dict) else [found]
    for got, wanted in zip(found, expected, strict=True):
        if got.shape != wanted.shape or not np.allclose(
            got, wanted, case.rtol, max(case.atol, 5e-7), equal_nan=True
        ):
            return f"wrong: {got.shape} {got.ravel()[:6]} for {wanted.shape} {wanted.ravel()[:6]}"
    return "passed"


def test_node_tests_pass_or_are_refused(tmp_path):
    ways = {
        "floats live": lambda place, array: place == 0 or array.dtype == np.float32,
        "first live": lambda place, array: place == 0,
        "folded": lambda place, array: False,
    }
    every = list(cases())
    for way, live in list(ways.items())[: None if os.environ.get("UNFLIP_FULL") == "1" else 1]:
        results = {case.name: outcome(case, *data, tmp_path / "node.onnx", live) for case, *data in every}
        passed = sum(result == "passed" for result in results.values())
        print(f"{way}: {passed} of {len(results)}")
        print(
            *(
                f"{name} {result.split('.onnx')[-1]}"
                for name, result in results.items()
                if result != "passed"
            ),
            sep="\n",
        )
        assert not {name: result for name, result in results.items() if result.startswith("wrong")}
        assert passed >= 0.95 * len(results) > 500
