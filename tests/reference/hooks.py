"""unflip's sites in transformers' models: PyTorch hooks that read them, or flip their bits."""

import collections
import contextlib

import numpy as np
import torch


def block(name, layer, q, k, v, out, norm):
    return {f"{name}.{role}": layer + path for role, path in dict(q=q, k=k, v=v, out=out, norm=norm).items()}


def projections(name, layer, module, norm, out="o_proj"):
    return block(name, layer, *(f"{module}.{p}" for p in ("q_proj", "k_proj", "v_proj", out)), norm)


def ffn(layer, **paths):
    return {f"ffn.{role}": layer + path for role, path in paths.items()}


def bert_layer(config, stack, n):
    at = f"encoder.layer.{n}."
    if config.model_type == "mpnet":
        sites = block("attn", at + "attention.", "attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")
    else:
        paths = "self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"
        sites = block("attn", at + "attention.", *paths)
    return sites | ffn(at, up="intermediate.dense", down="output.dense", norm="output.LayerNorm")


def distilbert_layer(config, stack, n):
    at = f"transformer.layer.{n}."
    sites = block("attn", at, *(f"attention.{p}_lin" for p in ("q", "k", "v", "out")), "sa_layer_norm")
    return sites | ffn(at, up="ffn.lin1", down="ffn.lin2", norm="output_layer_norm")


def gated_layer(config, stack, n):
    at = f"layers.{n}."
    norms = ["input_layernorm", "post_attention_layernorm", "post_mlp_layernorm"][
        config.model_type == "gte" :
    ]
    sites = ffn(
        at, up="mlp.up_proj", gate="mlp.gate_proj", act="mlp.act_fn", down="mlp.down_proj", norm=norms[1]
    )
    return projections("attn", at, "self_attn", norms[0]) | sites


def vit_layer(config, stack, n):
    at = f"layers.{n}."
    sites = ffn(at, up="mlp.fc1", down="mlp.fc2", norm="layernorm_after")
    return projections("attn", at, "attention", "layernorm_before") | sites


def marian_layer(config, stack, n):
    at = f"{stack}.layers.{n}."
    sites = projections("attn", at, "self_attn", "self_attn_layer_norm", "out_proj")
    if stack == "decoder":
        sites |= projections("cross", at, "encoder_attn", "encoder_attn_layer_norm", "out_proj")
    return sites | ffn(at, up="fc1", down="fc2", norm="final_layer_norm")


def t5_layer(config, stack, n):
    at = f"{stack}.block.{n}.layer."
    sites = block("attn", at + "0.", *(f"SelfAttention.{p}" for p in "qkvo"), "layer_norm")
    if stack == "decoder":
        sites |= block("cross", at + "1.", *(f"EncDecAttention.{p}" for p in "qkvo"), "layer_norm")
    at += "2." if stack == "decoder" else "1."
    inner = dict(up="wi_1", gate="wi_0", act="act") if config.is_gated_act else dict(up="wi")
    return sites | ffn(at + "DenseReluDense.", down="wo", **inner) | ffn(at, norm="layer_norm")


LAYERS = {
    "distilbert": distilbert_layer,
    "gte": gated_layer,
    "llama": gated_layer,
    "vit": vit_layer,
    "marian": marian_layer,
    "t5": t5_layer,
}
PRE_NORM = "vit", "t5", "llama"

# Sites outside the layers: modules' outputs, then modules' inputs. Paths that a model lacks are left out.
OUTPUTS = {
    "encoder.norm": ["embeddings.LayerNorm", "layernorm", "encoder.final_layer_norm"],
    "decoder.norm": ["norm", "decoder.final_layer_norm"],
    "dense": ["pooler.dense", "classifier.dense", "pre_classifier"],
    "head": ["lm_head", "classifier.out_proj", "classifier"],
}
INPUTS = {
    "encoder.embed": ["embeddings.LayerNorm", "encoder.layers.0", "encoder.block.0"],
    "decoder.embed": ["decoder.layers.0", "decoder.block.0", "layers.0.input_layernorm"],
    "encoder.position": ["layers.0.layernorm_before"],
}


def find(model, paths):
    for path in paths:
        for root in (model.base_model, model):
            with contextlib.suppress(AttributeError):
                return root.get_submodule(path)
    return None


def depths(config):
    if config.model_type == "marian":
        return dict(encoder=config.encoder_layers, decoder=config.decoder_layers)
    if config.model_type == "t5":
        return dict(encoder=config.num_layers, decoder=config.num_decoder_layers)
    return {"decoder" if config.model_type == "llama" else "encoder": config.num_hidden_layers}


def modules(model):
    """Two maps from sites to modules: those that the module returns, and those that it is given."""
    config = model.config
    outputs, inputs = (
        {site: find(model, paths) for site, paths in table.items()} for table in (OUTPUTS, INPUTS)
    )
    for stack, depth in depths(config).items():
        norms = []
        for n in range(depth):
            at = f"{stack}.{n}."
            layer = LAYERS.get(config.model_type, bert_layer)(config, stack, n)
            outputs |= {at + role: model.base_model.get_submodule(path) for role, path in layer.items()}
            inputs[at + ("ffn.mul" if "ffn.gate" in layer else "ffn.act")] = outputs[at + "ffn.down"]
            inputs |= {at + b + ".context": outputs.get(at + b + ".out") for b in ("attn", "cross")}
            norms += [at + role for role in layer if role.endswith(".norm")]
        takers = [*norms[1:], f"{stack}.norm"] if config.model_type in PRE_NORM else norms
        inputs |= {
            norm.replace("norm", "sum"): outputs[taker] for norm, taker in zip(norms, takers, strict=True)
        }
    return tuple({site: m for site, m in table.items() if m is not None} for table in (outputs, inputs))


class Watch(torch.overrides.TorchFunctionMode):
    """Calls visit(site, tensor, first) for every site of a batch of one. The tensor, which `visit` may change
    in place, is [rows, columns] or [heads, queries, keys]; `first` is its first row's token."""

    def __init__(self, model, visit):
        super().__init__()
        self.model, self.visit = model, visit
        self.rows = collections.Counter()
        self.block, self.products = None, 2

    def see(self, site, tensor):
        tensor = tensor[0] if tensor.dim() > 2 else tensor
        self.rows[site] += tensor.shape[-2]
        end = self.rows["decoder.embed"] if site == "head" and self.model.can_generate() else self.rows[site]
        self.visit(site, tensor, end - tensor.shape[-2])
        if site.endswith(".q"):
            self.block, self.products = site[:-1], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        """Eager attention takes two products after its projections: the scores, then the context."""
        product = None
        if function is torch.matmul:
            product, self.products = self.products, self.products + 1
        if product == 0 and self.model.config.model_type in ("gte", "llama"):
            queries, keys = args[0], args[1].transpose(2, 3)
            group = queries.shape[1] // getattr(self.model.config, "num_key_value_heads", queries.shape[1])
            for role, tensor in ("q_rotary", queries), ("k_rotary", keys[:, ::group, -queries.shape[2] :]):
                self.see(self.block + role, tensor.transpose(1, 2).flatten(2).clone())
        if product == 1:
            self.see(self.block + "softmax", args[0])
        result = function(*args, **(kwargs or {}))
        if product == 0:
            self.see(self.block + "scores", result)
        return result

    def __enter__(self):
        outputs, inputs = modules(self.model)
        self.handles = [
            m.register_forward_hook(lambda _, x, y, s=s: self.see(s, y)) for s, m in outputs.items()
        ]
        self.handles += [
            m.register_forward_pre_hook(lambda _, x, s=s: self.see(s, x[0])) for s, m in inputs.items()
        ]
        return super().__enter__()

    def __exit__(self, *exception):
        for handle in self.handles:
            handle.remove()
        return super().__exit__(*exception)


def record(model, run):
    """Each site's values during run(), as [heads, rows, columns]; masked keys are 0."""
    pieces = collections.defaultdict(list)
    with Watch(model, lambda site, tensor, first: pieces[site].append((first, tensor.numpy().copy()))):
        run()
    sites = {}
    for site, parts in pieces.items():
        first, last = parts[-1]
        whole = np.zeros(
            (len(last) if last.ndim == 3 else 1, first + last.shape[-2], last.shape[-1]), np.float32
        )
        for first, part in parts:
            whole[:, first : first + part.shape[-2], : part.shape[-1]] = part
        sites[site] = np.tril(whole) if site.startswith("decoder") and site.endswith("attn.scores") else whole
    if model.config.model_type == "marian":
        sites["head"] += model.final_logits_bias.numpy()
    return sites


def flip(tensor, index, bit):
    """Returns the old value."""
    old = tensor[tuple(index)].item()
    tensor.numpy().view(np.uint32)[tuple(index)] ^= np.uint32(1 << bit)
    return old


@contextlib.contextmanager
def striking(model, fault):
    """Makes one line of a fault list happen. Yields a list, which gets the value that was struck."""
    struck = []
    if fault.get("target") == "weights":
        site, bias = fault["site"].removesuffix(".bias"), fault["site"].endswith(".bias")
        module = model.get_input_embeddings() if site.endswith(".embed") else modules(model)[0][site]
        tensor = module.bias if bias else module.weight
        struck.append(flip(tensor, fault["index"], fault["bit"]))
        yield struck
        flip(tensor, fault["index"], fault["bit"])
        return

    def visit(site, tensor, first):
        *head, row, column = fault["index"]
        if site == fault["site"] and first <= row < first + tensor.shape[-2]:
            struck.append(flip(tensor, [*head, row - first, column], fault["bit"]))

    with Watch(model, visit):
        yield struck
