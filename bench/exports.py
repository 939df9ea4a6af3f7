"""Each peer's own form of a model, made once and cached."""

import dataclasses
import json
import logging
import sys
from pathlib import Path
from typing import Any

from bench.batches import prepare
from bench.models import Model, cached, folder, tokenizer


def pytorch(model: Model, checkpoint: Path, dtype: str = "f32", **options: str) -> Any:
    """A module from a Batch's tensors to vectors; or, for a model that writes, one with `generate`."""
    import torch
    import transformers

    layout = torch.channels_last if model.convolutional else torch.contiguous_format

    class Vectors(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, inner: Any) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, inputs: Any, mask: Any = None) -> Any:
            if model.kind == "image":
                return self.inner(inputs.contiguous(memory_format=layout)).logits.float()
            return pool(model, self.inner(inputs, attention_mask=mask).last_hidden_state.float(), mask)

    loader = {
        "encoder": transformers.AutoModel,
        "image": transformers.AutoModelForImageClassification,
        "translator": transformers.AutoModelForSeq2SeqLM,
        "generator": transformers.AutoModelForCausalLM,
    }[model.kind]
    inner = loader.from_pretrained(
        checkpoint, dtype=torch.bfloat16 if dtype == "bf16" else torch.float32, **options
    )
    inner.to(memory_format=layout)
    return (inner if model.new_tokens else Vectors(inner)).eval().requires_grad_(False)


def pool(model: Model, states: Any, mask: Any) -> Any:
    """Of arrays or tensors. Vectors are compared by cosine, so a sum serves for a mean."""
    return states[:, 0] if model.first_token_pooling else (states * mask[:, :, None]).sum(1)


def _write_onnx(model: Model, path: Path) -> None:
    import torch

    any_size = torch.export.Dim.DYNAMIC
    if model.kind == "image":
        example, shapes = {"pixel_values": torch.zeros(2, 3, 224, 224)}, [{0: any_size}]
    else:
        texts = prepare(model, ["Bits flip.", "Bits flip more often in space."])
        example = {name: torch.from_numpy(array) for name, array in texts.items()}
        shapes = [{0: any_size, 1: any_size}] * 2
    # Eager attention exports as the plain pattern that both runtimes know how to fuse.
    plain = dataclasses.replace(model, convolutional=False)  # the runtimes choose their own layouts
    module = pytorch(plain, folder(model), attn_implementation="eager")
    torch.onnx.export(
        module,
        tuple(example.values()),
        path,
        input_names=list(example),
        dynamic_shapes=tuple(shapes),
        external_data=False,
        verbose=False,
    )


def onnx(model: Model) -> Path:
    return cached(model, "plain-f32.onnx", lambda path: _write_onnx(model, path))


def _write_fused(model: Model, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    config = json.loads((folder(model) / "config.json").read_text())
    heads, width = config.get("num_attention_heads", 0), config.get("hidden_size", 0)
    kind = config["model_type"] if model.kind == "image" else "bert"
    optimize_model(str(onnx(model)), kind, heads, width, opt_level=0).save_model_to_file(str(path))


def _write_quantized(source: Path, path: Path) -> None:
    import onnx as format
    from onnxruntime.quantization import quantize_dynamic

    graph = format.load(source)
    del graph.graph.value_info[:]  # the exporter's shapes go stale as the quantizer transposes weights
    options = {"DefaultTensorType": format.TensorProto.FLOAT}
    # Seven-bit weights are ONNX Runtime's advice against saturation without VNNI; the speed is the same.
    logging.disable(logging.WARNING)  # one for each tensor whose type it takes from DefaultTensorType
    quantize_dynamic(
        graph, path, ["MatMul", "Attention"], per_channel=True, reduce_range=True, extra_options=options
    )


def onnx_choices(model: Model, dtype: str) -> list[Path]:
    """As exported, and after ONNX Runtime's transformer optimiser. Its dynamic int8 is for transformers."""
    plain = onnx(model)
    if model.convolutional:
        return [plain] if dtype == "f32" else []
    fused = cached(model, "fused-f32.onnx", lambda path: _write_fused(model, path))
    if dtype == "f32":
        return [plain, fused]
    return [
        cached(model, "plain-int8.onnx", lambda path: _write_quantized(plain, path)),
        cached(model, "fused-int8.onnx", lambda path: _write_quantized(fused, path)),
    ]


def openvino_int8(model: Model, calibration: list[str]) -> Path:
    """NNCF's post-training quantization, as OpenVINO's guide gives it."""

    def write(path: Path) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports to nobody
        import nncf
        import openvino

        quantized = nncf.quantize(
            openvino.Core().read_model(onnx(model)),
            nncf.Dataset([prepare(model, [item]) for item in calibration]),
            subset_size=len(calibration),
            model_type=None if model.convolutional else nncf.ModelType.TRANSFORMER,
        )
        openvino.save_model(quantized, path / "model.xml", compress_to_fp16=False)

    return cached(model, "openvino-int8", write) / "model.xml"


def ctranslate2(model: Model) -> Path:
    def write(path: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(str(folder(model))).convert(str(path), quantization="float32")

    return cached(model, "ctranslate2", write)


def _describe_llama(writer: Any, model: Model, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer(model).convert_ids_to_tokens(range(config["vocab_size"])))
    merges = json.loads((folder(model) / "tokenizer.json").read_text(encoding="utf-8"))["model"]["merges"]
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _write_gguf(model: Model, dtype: str, path: Path) -> None:
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder(model) / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    _describe_llama(writer, model, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(folder(model) / "model.safetensors").items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            values = values.reshape(-1, 2, half, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        stored = gguf.GGMLQuantizationType[
            {"int8": "Q8_0", "int4": "Q4_0"}.get(dtype, dtype.upper()) if values.ndim > 1 else "F32"
        ]
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(model: Model, dtype: str) -> Path:
    return cached(model, f"{dtype}.gguf", lambda path: _write_gguf(model, dtype, path))
