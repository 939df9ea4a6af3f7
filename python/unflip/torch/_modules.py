"""Where each site lies among the modules of a transformers model, or of a SentenceTransformer around one."""

import contextlib
import operator
from typing import Any, NamedTuple, TypeAlias

import torch
import transformers

from unflip._errors import UnsupportedError

Paths: TypeAlias = dict[str, str]


def _block(name: str, layer: str, *paths: str) -> Paths:
    roles = "q", "k", "v", "out", "norm"
    return {f"{name}.{role}": layer + path for role, path in zip(roles, paths, strict=True)}


def _projections(name: str, layer: str, module: str, norm: str, out: str = "o_proj") -> Paths:
    return _block(name, layer, *(f"{module}.{p}" for p in ("q_proj", "k_proj", "v_proj", out)), norm)


def _ffn(layer: str, **paths: str) -> Paths:
    return {f"ffn.{role}": layer + path for role, path in paths.items()}


def _bert_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"encoder.layer.{n}."
    if config.model_type == "mpnet":
        paths = "attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"
    else:
        paths = "self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"
    sites = _ffn(at, up="intermediate.dense", down="output.dense", norm="output.LayerNorm")
    return _block("attn", at + "attention.", *paths) | sites


def _distilbert_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"transformer.layer.{n}."
    sites = _block("attn", at, *(f"attention.{p}_lin" for p in ("q", "k", "v", "out")), "sa_layer_norm")
    return sites | _ffn(at, up="ffn.lin1", down="ffn.lin2", norm="output_layer_norm")


def _gated_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"layers.{n}."
    norms = ["input_layernorm", "post_attention_layernorm", "post_mlp_layernorm"]
    first, second = norms[1:] if config.model_type == "gte" else norms[:2]
    sites = _ffn(at + "mlp.", up="up_proj", gate="gate_proj", act="act_fn", down="down_proj")
    if config.model_type == "qwen3":
        sites |= {f"attn.{role}": f"{at}self_attn.{role}" for role in ("q_norm", "k_norm")}
    return _projections("attn", at, "self_attn", first) | sites | _ffn(at, norm=second)


def _gpt2_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"h.{n}."
    sites = _block("attn", at, *["attn.c_attn"] * 3, "attn.c_proj", "ln_1")
    return sites | _ffn(at, up="mlp.c_fc", down="mlp.c_proj", norm="ln_2")


def _modernbert_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"layers.{n}."
    sites = _block("attn", at, *["attn.Wqkv"] * 3, "attn.Wo", "attn_norm")
    return sites | _ffn(at, gate="mlp.Wi", up="mlp.Wi", act="mlp.act", down="mlp.Wo", norm="mlp_norm")


def _dinov2_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"encoder.layer.{n}."
    gated = dict(up="up_proj", gate="gate_proj", act="act_fn", down="down_proj")
    sites = _ffn(at + "mlp.", **(gated if config.use_swiglu_ffn else dict(up="fc1", down="fc2")))
    sites |= {"attn.scale": at + "layer_scale1", "ffn.scale": at + "layer_scale2"}
    return _projections("attn", at, "attention", "norm1") | sites | _ffn(at, norm="norm2")


def _vit_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"layers.{n}."
    sites = _ffn(at, up="mlp.fc1", down="mlp.fc2", norm="layernorm_after")
    return _projections("attn", at, "attention", "layernorm_before") | sites


def _marian_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"{stack}.layers.{n}."
    sites = _projections("attn", at, "self_attn", "self_attn_layer_norm", "out_proj")
    if stack == "decoder":
        sites |= _projections("cross", at, "encoder_attn", "encoder_attn_layer_norm", "out_proj")
    return sites | _ffn(at, up="fc1", down="fc2", norm="final_layer_norm")


def _t5_layer(config: Any, stack: str, n: int) -> Paths:
    at = f"{stack}.block.{n}.layer."
    sites = _block("attn", at + "0.", *(f"SelfAttention.{p}" for p in "qkvo"), "layer_norm")
    if stack == "decoder":
        sites |= _block("cross", at + "1.", *(f"EncDecAttention.{p}" for p in "qkvo"), "layer_norm")
    at += "2." if stack == "decoder" else "1."
    inner = dict(up="wi_1", gate="wi_0", act="act") if config.is_gated_act else dict(up="wi")
    return sites | _ffn(at + "DenseReluDense.", down="wo", **inner) | _ffn(at, norm="layer_norm")


LLAMAS = "llama", "mistral", "qwen2", "qwen3"
LANGUAGE_MODELS = *LLAMAS, "gpt2"
LAYERS = dict.fromkeys(["bert", "roberta", "xlm-roberta", "mpnet"], _bert_layer) | {
    "distilbert": _distilbert_layer,
    "gte": _gated_layer,
    **dict.fromkeys(LLAMAS, _gated_layer),
    "gpt2": _gpt2_layer,
    "modernbert": _modernbert_layer,
    "deit": _vit_layer,
    "dinov2": _dinov2_layer,
    "vit": _vit_layer,
    "marian": _marian_layer,
    "t5": _t5_layer,
}
LEADING_TOKENS = {"vit": 1, "deit": 2, "dinov2": 1}  # that come before an image's patches
PRE_NORM = *LEADING_TOKENS, *LANGUAGE_MODELS, "t5", "modernbert"
ROTARY = *LLAMAS, "gte", "modernbert"

# Sites outside the layers. A model has the first of the paths that it knows, or else lacks the site.
OUTPUTS = {
    "encoder.position": ["embeddings.position_embeddings", "encoder.embed_positions"],
    "decoder.position": ["decoder.embed_positions", "wpe"],
    "encoder.embed": ["embeddings.patch_embeddings.projection", "embeddings.tok_embeddings"],
    "encoder.embed_norm": ["embeddings.norm"],
    "encoder.norm": ["embeddings.LayerNorm", "layernorm", "encoder.final_layer_norm", "final_norm"],
    "decoder.norm": ["norm", "decoder.final_layer_norm", "ln_f"],
    "head": ["lm_head", "classifier.out_proj", "classifier", "qa_outputs", "cls_classifier"],
    "distillation.head": ["distillation_classifier"],
}
INPUTS = {
    "encoder.embed": ["embeddings.LayerNorm", "encoder.layers.0", "encoder.block.0"],
    "decoder.embed": ["decoder.layers.0", "decoder.block.0", "layers.0.input_layernorm", "h.0.ln_1"],
    "encoder.position": ["layers.0.layernorm_before", "encoder.layer.0.norm1"],
}
BEFORE_HEAD = ["pooler.dense", "classifier.dense", "pre_classifier"]
TABLES = {
    "encoder.position": ["embeddings.position_embeddings.weight", "embeddings.position_embeddings"],
    "encoder.type": ["embeddings.token_type_embeddings.weight"],
    "encoder.class": ["embeddings.cls_token"],
    "encoder.distillation": ["embeddings.distillation_token"],
    "encoder.0.attn.softmax": [
        "encoder.relative_attention_bias.weight",
        "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
    ],
    "decoder.0.attn.softmax": ["decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"],
    "head.bias": ["final_logits_bias"],
}


class Layout(NamedTuple):
    outputs: dict[str, Any]  # sites that a module returns
    inputs: dict[str, Any]  # sites that a module is given
    attention: dict[str, Any]  # for each block, as "encoder.0.attn.", the module that computes its scores
    parts: dict[str, tuple[int, int]]  # for sites that share a module: which part of its output, of how many


def transformer(model: Any) -> Any:
    """The transformers model in this one, which may be the model itself."""
    inner = next((m for m in model.modules() if isinstance(m, transformers.PreTrainedModel)), None)
    if inner is None or inner.config.model_type not in LAYERS:
        kind = inner.config.model_type if inner else type(model).__name__
        raise UnsupportedError(f"{kind} is none of the transformers models {', '.join(LAYERS)}")
    return inner


def logits_of(output: Any) -> Any:
    """A head's logits, or None. Those of an answer's start and end are joined, as [batch, tokens, 2]."""
    if hasattr(output, "start_logits"):
        return torch.stack([output.start_logits, output.end_logits], -1)
    return getattr(output, "logits", None)


def stacks(model: Any) -> dict[str, tuple[Any, int]]:
    """Each stack's module and its number of layers."""
    config, base = model.config, model.base_model
    if config.model_type == "marian":
        return {s: (getattr(base, s), getattr(config, s + "_layers")) for s in ("encoder", "decoder")}
    if config.model_type == "t5":
        return dict(
            encoder=(base.encoder, config.num_layers), decoder=(base.decoder, config.num_decoder_layers)
        )
    writes = config.model_type in LANGUAGE_MODELS and model is not base
    return {"decoder" if writes else "encoder": (base, config.num_hidden_layers)}


def visible_keys(config: Any, site: str, queries: int, keys: int) -> Any:
    """Which keys each query of a site of self-attention sees."""
    stack, layer = site.split(".")[:2]
    behind = torch.arange(queries)[:, None] - torch.arange(keys)
    causal = stack == "decoder" or config.model_type in LANGUAGE_MODELS
    visible = behind >= 0 if causal else torch.ones_like(behind, dtype=torch.bool)
    types, window = getattr(config, "layer_types", None), getattr(config, "sliding_window", None)
    if (
        window is not None
        and config.model_type != "llama"
        and (not types or types[int(layer)] == "sliding_attention")
    ):
        visible &= behind.abs() < window + (not causal)
    return visible


def _find(model: Any, paths: list[str], kind: type = torch.nn.Module) -> Any:
    for path in paths:
        for root in (model.base_model, model):
            with contextlib.suppress(AttributeError):
                if isinstance(found := operator.attrgetter(path)(root), kind):
                    return found
    return None


def _add_layers(model: Any, stack: str, depth: int, sites: Layout) -> None:
    config, norms = model.config, []
    for n in range(depth):
        at, layer = f"{stack}.{n}.", LAYERS[config.model_type](config, stack, n)
        sites.outputs.update(
            {at + role: model.base_model.get_submodule(path) for role, path in layer.items()}
        )
        for role, path in layer.items():
            if len(sharing := [other for other in layer if layer[other] == path]) > 1:
                sites.parts[at + role] = sharing.index(role), len(sharing)
        sites.inputs[at + ("ffn.mul" if "ffn.gate" in layer else "ffn.act")] = sites.outputs[at + "ffn.down"]
        for block in (role[:-1] for role in layer if role.endswith(".q")):
            sites.inputs[at + block + "context"] = sites.outputs[at + block + "out"]
            sites.attention[at + block] = model.base_model.get_submodule(
                layer[block + "q"].rpartition(".")[0]
            )
        norms += [at + role for role in layer if role.endswith(".norm")]
    takers = [*norms[1:], f"{stack}.norm"] if config.model_type in PRE_NORM else norms
    for norm, taker in zip(norms, takers, strict=True):
        sites.inputs[norm.replace("norm", "sum")] = sites.outputs[taker]


def _add_head(model: Any, sites: Layout) -> None:
    head = sites.outputs["head"]
    if model.can_generate():
        sites.inputs.update({"decoder.scale": head} if model.config.model_type == "t5" else {})
    elif model.config.model_type == "modernbert":
        sites.outputs.update(
            {"dense": model.head.dense, "dense.act": model.head.act, "dense.norm": model.head.norm}
        )
        sites.inputs.update({"pool": model.head} if "Sequence" in type(model).__name__ else {})
    elif model.config.model_type == "dinov2":
        sites.inputs["head.pool"] = head
    elif type(model).__name__.endswith(("ForTokenClassification", "ForQuestionAnswering")):
        return  # the head reads every token, with no pooling
    elif dense := _find(model, BEFORE_HEAD):
        sites.outputs["dense"] = sites.inputs["pool"] = dense
        sites.inputs["dense.act"] = head
    else:
        sites.inputs["pool"] = head
        if taught := sites.outputs.get("distillation.head"):
            sites.inputs["distillation.pool"] = taught


def _add_sentence_modules(model: Any, sites: Layout) -> None:
    """A module that comes again is dense2 or normalize2."""
    seen: list[str] = []
    for module in model.children():
        if role := {"Pooling": "pool", "Dense": "dense", "Normalize": "normalize"}.get(type(module).__name__):
            seen.append(role)
            name = role + (str(seen.count(role)) if seen.count(role) > 1 else "")
            sites.outputs[name] = module.linear if role == "dense" else module
            if role == "dense":
                sites.outputs[name + ".act"] = module.activation_function


def layout(model: Any) -> Layout:
    inner = transformer(model)
    outputs, inputs = (
        {site: found for site, paths in table.items() if (found := _find(inner, paths)) is not None}
        for table in (OUTPUTS, INPUTS)
    )
    if "decoder" not in stacks(inner):  # a language model that is used as an embedder
        outputs, inputs = (
            {s.replace("decoder.", "encoder."): m for s, m in t.items()} for t in (outputs, inputs)
        )
    sites = Layout(outputs, inputs, {}, {})
    for stack, (_, depth) in stacks(inner).items():
        _add_layers(inner, stack, depth, sites)
    if "head" in outputs:
        _add_head(inner, sites)
    _add_sentence_modules(model, sites)
    return sites


def modules(model: Any) -> dict[str, Any]:
    """The module that returns each site, for the sites that are a module's output."""
    return layout(model).outputs


def is_transposed(module: Any) -> bool:
    """Whether its matrix is [in, out], as GPT-2's are."""
    return isinstance(module, transformers.Conv1D)


def weights(model: Any) -> dict[str, Any]:
    """Each site's weights and "NAME.bias", as views that a fault list's indices fit."""
    inner = transformer(model)
    tensors = {
        f"{stack}.embed": getattr(inner.get_input_embeddings(), "weight", None) for stack in stacks(inner)
    }
    sites = layout(model)
    for site, module in sites.outputs.items():
        weight = getattr(module, "weight", getattr(module, "lambda1", None))
        bias = getattr(module, "bias", None)
        if site in sites.parts:
            part, count = sites.parts[site]
            weight = module.weight.chunk(count, int(is_transposed(module)))[part]
            bias = None if bias is None else bias.chunk(count)[part]
        tensors |= {site: weight, site + ".bias": bias}
    views = {
        site: t.detach() if t.dim() < 3 else t.detach().flatten(1)
        for site, t in tensors.items()
        if t is not None
    }
    for site, paths in TABLES.items():
        if (table := _find(inner, paths, torch.Tensor)) is not None:
            views[site] = table.detach().flatten(0, -2).squeeze(0)
    return views
