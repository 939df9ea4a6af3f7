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
    return _projections("attn", at, "self_attn", first) | sites | _ffn(at, norm=second)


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


LAYERS = dict.fromkeys(["bert", "roberta", "xlm-roberta", "mpnet"], _bert_layer) | {
    "distilbert": _distilbert_layer,
    "gte": _gated_layer,
    "llama": _gated_layer,
    "vit": _vit_layer,
    "marian": _marian_layer,
    "t5": _t5_layer,
}
PRE_NORM = "vit", "t5", "llama"
ROTARY = "gte", "llama"

# Sites outside the layers. A model has the first of the paths that it knows, or else lacks the site.
OUTPUTS = {
    "encoder.position": ["embeddings.position_embeddings", "encoder.embed_positions"],
    "decoder.position": ["decoder.embed_positions"],
    "encoder.embed": ["embeddings.patch_embeddings.projection"],
    "encoder.norm": ["embeddings.LayerNorm", "layernorm", "encoder.final_layer_norm"],
    "decoder.norm": ["norm", "decoder.final_layer_norm"],
    "head": ["lm_head", "classifier.out_proj", "classifier", "qa_outputs"],
}
INPUTS = {
    "encoder.embed": ["embeddings.LayerNorm", "encoder.layers.0", "encoder.block.0"],
    "decoder.embed": ["decoder.layers.0", "decoder.block.0", "layers.0.input_layernorm"],
    "encoder.position": ["layers.0.layernorm_before"],
}
BEFORE_HEAD = ["pooler.dense", "classifier.dense", "pre_classifier"]
TABLES = {
    "encoder.position": ["embeddings.position_embeddings.weight", "embeddings.position_embeddings"],
    "encoder.type": ["embeddings.token_type_embeddings.weight"],
    "encoder.class": ["embeddings.cls_token"],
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
    return {"decoder" if config.model_type == "llama" else "encoder": (base, config.num_hidden_layers)}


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
    elif type(model).__name__.endswith(("ForTokenClassification", "ForQuestionAnswering")):
        return  # the head reads every token, with no pooling
    elif dense := _find(model, BEFORE_HEAD):
        sites.outputs["dense"] = sites.inputs["pool"] = dense
        sites.inputs["dense.act"] = head
    else:
        sites.inputs["pool"] = head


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
    sites = Layout(outputs, inputs, {})
    for stack, (_, depth) in stacks(inner).items():
        _add_layers(inner, stack, depth, sites)
    if "head" in outputs:
        _add_head(inner, sites)
    _add_sentence_modules(model, sites)
    return sites


def modules(model: Any) -> dict[str, Any]:
    """The module that returns each site, for the sites that are a module's output."""
    return layout(model).outputs


def weights(model: Any) -> dict[str, Any]:
    """Each site's weights and "NAME.bias", as views that a fault list's indices fit."""
    inner = transformer(model)
    tensors = {
        f"{stack}.embed": getattr(inner.get_input_embeddings(), "weight", None) for stack in stacks(inner)
    }
    for site, module in modules(model).items():
        tensors |= {site: getattr(module, "weight", None), site + ".bias": getattr(module, "bias", None)}
    views = {
        site: t.detach() if t.dim() < 3 else t.detach().flatten(1)
        for site, t in tensors.items()
        if t is not None
    }
    for site, paths in TABLES.items():
        if (table := _find(inner, paths, torch.Tensor)) is not None:
            views[site] = table.detach().flatten(0, -2).squeeze(0)
    return views
