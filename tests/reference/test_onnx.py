"""Imported ONNX models against ONNX Runtime, under faults, and as bad files."""

import os
import shutil
import warnings

import numpy as np
import onnx
import onnx_models
import onnxruntime
import pytest
import tiny
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper

import unflip as package

FULL = os.environ.get("UNFLIP_FULL") == "1"
QUICK = ["mlp", "cifar_resnet", "unet", "time_series", "upscaler", "recurrent"]


def largest_error(model, path, arrays):
    """As a share of the output's size."""
    session = onnxruntime.InferenceSession(path)
    feed = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
    expected, found = session.run(None, feed)[0], model.forward(feed)
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / np.abs(expected).max()


def outcomes(results):
    return {(cell["protect"], cell["target"]): cell["outcomes"] for cell in results["cells"]}


def save(path, nodes, initializers, shape=(1, 4), **options):
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in initializers.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path, **options
    )
    return path


@pytest.mark.parametrize("dynamo", [False, True] if FULL else [False])
@pytest.mark.parametrize("name", onnx_models.MODELS if FULL else QUICK)
def test_model_matches_onnx_runtime_and_is_repaired(name, dynamo, tmp_path):
    path = str(tmp_path / "model.onnx")
    if (name, dynamo) == ("t5", True):
        pytest.skip("PyTorch cannot export T5 with a free length in this way")
    onnx_models.export(name, path, dynamo)
    model = package.Model(path, threads=1)
    for example in onnx_models.examples(name):
        arrays = tuple(tensor.numpy() for tensor in example)
        assert largest_error(model, path, arrays) < 1e-4
    options = {
        "protect": "none,repair",
        "target": "activations,weights",
        "bits": "exponent",
        "trials": 60,
        "by": "none",
    }
    cells = outcomes(model.scan(arrays, **options))
    assert cells == outcomes(model.scan(arrays, no_skip=True, **options))
    silent = {key: counts["silent"] for key, counts in cells.items()}
    assert silent["repair", "activations"] == silent["repair", "weights"] == 0
    assert silent["none", "activations"] + silent["none", "weights"] > 0


def test_all_unknown_operators_are_listed_with_their_nodes(tmp_path):
    nodes = [
        helper.make_node("NonZero", ["x"], ["a"], "first"),
        helper.make_node("Fused", ["a"], ["y"], "second", domain="org"),
    ]
    with pytest.raises(package.Error, match=r'NonZero \(node "first"\), org.Fused \(node "second"\)'):
        package.Model(save(tmp_path / "m.onnx", nodes, {}))


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_in_the_models_folder(way, tmp_path):
    (tmp_path / "model").mkdir()
    path, weights = tmp_path / "model/m.onnx", np.arange(16, dtype=np.float32).reshape(4, 4)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    save(path, nodes, {"w": weights}, save_as_external_data=True, location="data", size_threshold=0)
    x = np.ones((1, 4), np.float32)
    assert np.array_equal(package.Model(path).forward(x), x @ weights)

    outside = (tmp_path / "model/data").rename(tmp_path / "outside")
    (tmp_path / "model/data").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = {
        "parent": "../outside",
        "absolute": str(outside),
        "link": "data",
    }[way]
    path.write_bytes(model.SerializeToString())
    with pytest.raises(package.Error, match="outside the model's folder"):
        package.Model(path)


def test_a_huge_constant_is_refused(tmp_path):
    nodes = [
        helper.make_node("Range", ["zero", "end", "one"], ["r"], "count"),
        helper.make_node("Add", ["x", "r"], ["y"]),
    ]
    numbers = {name: np.array(value, np.float32) for name, value in [("zero", 0), ("end", 2e9), ("one", 1)]}
    with pytest.raises(package.Error, match=r'Range node "count": folding constants .* more than 4096 MB'):
        package.Model(save(tmp_path / "m.onnx", nodes, numbers, (1, 1)))


def test_the_mean_of_a_large_map_keeps_its_digits(tmp_path):
    path = save(
        tmp_path / "m.onnx", [helper.make_node("GlobalAveragePool", ["x"], ["y"])], {}, (1, 4, 112, 112)
    )
    x = np.full((1, 4, 112, 112), 0.1, np.float32)  # one running sum is off by 1e-4 here
    assert np.allclose(package.Model(path, protect="none").forward(x), 0.1, rtol=3e-6, atol=0)


def test_a_nearly_known_activation_is_not_taken_for_it(tmp_path):
    nodes = [helper.make_node("Clip", ["x", "low", "high"], ["y"])]
    path = save(tmp_path / "m.onnx", nodes, {"low": np.float32(0), "high": np.float32(1e30)})
    x = np.array([[-1, 2, 1e20, 1e35]], np.float32)
    assert np.array_equal(package.Model(path, protect="none").forward(x), x.clip(0, np.float32(1e30)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:No names were found")
@pytest.mark.parametrize("padded", [False, True], ids=["constant mask", "computed mask"])
@pytest.mark.parametrize("causal", [True, False])
def test_int8_keeps_a_language_models_outliers_apart(causal, padded, tmp_path):
    """One channel is a thousand times the others, which a single scale for the row would round to 0."""

    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(32, 32, bias=False) for _ in range(2))
            for layer in self.layers:
                layer.weight.data[:, 5] = 0

        def forward(self, x, padding):
            at = torch.arange(x.shape[1])
            seen = at[None] <= at[:, None] if causal else (at[None] - at[:, None]).abs() < 3
            mask = torch.where(seen, 0.0, -1e9) + (padding if padded else 0)
            keys, values = (layer(x) for layer in self.layers)
            return (keys @ keys.transpose(1, 2) / 32 + mask).softmax(-1) @ values + 0 * padding.sum()

    torch.manual_seed(0)
    module, x, padding = Attention(), torch.randn(1, 9, 32), torch.zeros(1, 9)
    x[..., 5] = 1000
    free = {"x": [1], "padding": [1]}
    torch.onnx.export(
        module, (x, padding), tmp_path / "m.onnx", input_names=list(free), dynamic_axes=free, dynamo=False
    )
    package.Model(tmp_path / "m.onnx", dtype="int8").pack(tmp_path / "m.unflip")
    for name, tokens in [("m.onnx", 9), ("m.unflip", 9)] + [("m.onnx", 1)] * causal:
        given = {"x": x[:, :tokens], "padding": padding[:, :tokens]}
        wanted = module(**given).detach().numpy()
        found = package.Model(tmp_path / name, dtype="int8").forward({k: v.numpy() for k, v in given.items()})
        assert (np.abs(found - wanted).max() < 0.03 * np.abs(wanted).max()) == causal


@pytest.mark.parametrize("form", ["qdq", "dynamic"])
def test_int8_file_matches_onnx_runtime(form, tmp_path):
    from onnxruntime import quantization

    name = "cifar_resnet" if form == "qdq" else "time_series"
    path, quantized = str(tmp_path / "f32.onnx"), str(tmp_path / "int8.onnx")
    onnx_models.export(name, path, dynamo=False)
    x = onnx_models.examples(name)[0][0].numpy()
    if form == "qdq":
        feeds = iter([{"x": x}])
        reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
        quantization.quantize_static(path, quantized, reader, per_channel=True)
    else:
        quantization.quantize_dynamic(path, quantized)
    model = package.Model(quantized)
    assert "general_product" not in {site.op for site in model.sites()}
    # A sum that differs in its last bit can round to the next of 255 levels.
    assert largest_error(model, quantized, [x]) < 2 / 255


@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_texts_match_the_checkpoint(name, tmp_path):
    """BERT gets one graph for all lengths. RoBERTa counts positions from its ids, and gets one for each."""
    source = tiny.folder(name)
    shutil.copytree(source, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model.safetensors"))
    network = onnx_models.Wrapped(transformers.AutoModel.from_pretrained(source), "last_hidden_state").eval()
    names = ["input_ids", "attention_mask"]
    example = (torch.full((1, 5), 5), torch.ones(1, 5, dtype=torch.int64))
    torch.onnx.export(
        network,
        example,
        tmp_path / "model.onnx",
        input_names=names,
        dynamo=False,
        dynamic_axes=dict.fromkeys(names, [0, 1]),
    )
    model, texts = package.Model(tmp_path), tiny.TEXTS[:4]
    assert np.allclose(model.encode(texts), package.Model(source).encode(texts), atol=1e-5)
    assert largest_error(model, str(tmp_path / "model.onnx"), [tensor.numpy() for tensor in example]) < 1e-4
    sites = {site.name: site for site in model.sites()}
    value = sites["model.encoder.layer.1.attention.self.value"]
    assert (value.role, value.layer, value.op, not value.shape[0]) == ("attn.v", 1, "linear", name == "bert")
    options = {
        "protect": "none,repair",
        "target": "activations,weights",
        "bits": "exponent",
        "trials": 30,
        "by": "none",
    }
    cells = outcomes(model.scan(texts, **options))
    assert cells == outcomes(model.scan(texts, no_skip=True, **options))
    assert (
        cells["repair", "activations"]["silent"]
        == cells["repair", "weights"]["silent"]
        == 0
        < cells["none", "activations"]["silent"]
    )


def test_a_listed_fault_lands_in_its_inputs_own_shape(tmp_path):
    path = save(tmp_path / "m.onnx", [helper.make_node("Relu", ["x"], ["y"])], {}, (1, 2, "height", "width"))
    x = np.ones((1, 2, 3, 300), np.float32)
    (tmp_path / "list.jsonl").write_text('{"input": 0, "site": "act", "index": [1, 2, 250], "bit": 31}\n')
    found = package.Model(path, protect="none").forward(x, faults=tmp_path / "list.jsonl")
    assert np.argwhere(found != x).tolist() == [[0, 1, 2, 250]]


@pytest.mark.skipif(not FULL, reason="downloads a model; set UNFLIP_FULL=1")
def test_published_minilm_matches_its_checkpoint():
    model = package.Model("Xenova/all-MiniLM-L6-v2")
    assert not [site.name for site in model.sites() if site.op.startswith("general_")]
    found = model.encode(tiny.TEXTS)
    expected = package.Model("sentence-transformers/all-MiniLM-L6-v2").encode(tiny.TEXTS)
    assert np.allclose(found / np.linalg.norm(found, axis=1, keepdims=True), expected, atol=1e-5)


def test_images_match_the_checkpoint(tmp_path):
    source, folder = tmp_path / "checkpoint", tmp_path / "model"
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=3)
    network = transformers.ResNetForImageClassification(config)
    network.save_pretrained(source)
    (source / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 40}'
    )
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    (folder / "onnx").mkdir()
    network = onnx_models.Wrapped(network, "logits").eval()
    free = {"pixel_values": [0, 2, 3]}
    torch.onnx.export(
        network,
        onnx_models.floats(3, 32, 32),
        folder / "onnx/model.onnx",
        input_names=list(free),
        output_names=["logits"],
        dynamo=False,
        dynamic_axes=free,
    )
    tiny.picture(tmp_path / "image.png", 0)
    imported, native = package.Model(folder), package.Model(source)
    assert imported.info.labels == native.info.labels
    found, expected = (model.classify([tmp_path / "image.png"])[0].logits for model in (imported, native))
    assert np.allclose(found, expected, atol=1e-4)


def test_a_shape_runs_again_after_its_tables_were_released(tmp_path):
    """Each of these sizes has over 70 MiB of windows, so two cannot both stay."""
    pool = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[31, 31])
    path = str(save(tmp_path / "m.onnx", [pool], {}, (1, 1, "height", "width")))
    model = package.Model(path)
    for side in (170, 171, 172, 170):
        x = np.random.default_rng(side).standard_normal((1, 1, side, side), np.float32)
        assert largest_error(model, path, [x]) == 0


@pytest.mark.parametrize("erases", [False, True])
def test_attention_treats_nan_as_it_is_written(erases, tmp_path):
    make = helper.make_node
    nodes = [
        make("Transpose", ["x"], ["keys"], perm=[0, 2, 1]),
        make("MatMul", ["x", "keys"], ["scores"]),
        make("Add", ["scores", "mask"], ["masked"]),
        make("Softmax", ["masked"], ["weights"]),
        make("IsNaN", ["weights"], ["lost"]),
        make("Where", ["lost", "zero", "weights"], ["kept"]),
        make("MatMul", ["kept" if erases else "weights", "x"], ["y"]),
    ]
    mask = np.triu(np.full((3, 3), -np.inf, np.float32))  # the first query sees no key
    path = str(save(tmp_path / "m.onnx", nodes, {"mask": mask, "zero": np.float32(0)}, (1, 3, 4)))
    x = np.random.default_rng(0).standard_normal((1, 3, 4), np.float32)
    model = package.Model(path, protect="none")
    assert "masked_softmax" in {site.op for site in model.sites()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = model.forward(x)
    assert np.isnan(found[0, 0]).all() != erases
    assert np.allclose(
        found, onnxruntime.InferenceSession(path).run(None, {"x": x})[0], atol=1e-6, equal_nan=True
    )
