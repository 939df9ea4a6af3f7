"""Small seeded models of many architectures, and their exports to ONNX."""

import warnings

import torch
from torch import nn


class Wrapped(nn.Module):
    """Gives one tensor of a model's outputs."""

    def __init__(self, model, key, names=None):
        super().__init__()
        self.model, self.key, self.names = model, key, names

    def forward(self, x, mask=None):
        return self.model(x, **({} if mask is None else {"attention_mask": mask}))[self.key]


class Apply(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def unit(before, after, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())


def mlp():
    return nn.Sequential(
        nn.Flatten(), nn.Linear(192, 40), nn.BatchNorm1d(40), nn.ReLU(), nn.Linear(40, 10), nn.LogSoftmax(1)
    )


def cifar_resnet():
    def forward(x, stem, same, halving, head):
        x = stem(x)
        x = (x + same(x)).relu()
        x = (halving(x) + nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 8, 8))).relu()
        return head(nn.functional.avg_pool2d(x, 16).flatten(1))

    return Apply(forward, unit(3, 16), unit(16, 16), unit(16, 32, 2), nn.Linear(32, 10))


def unet():
    def forward(x, down, middle, up, last):
        x = down(x)
        return last(torch.cat([x, up(middle(nn.functional.max_pool2d(x, 2)))], 1))

    return Apply(forward, unit(3, 8), unit(8, 16), nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(16, 3, 1))


def time_series():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    return nn.Sequential(
        nn.Linear(5, 32), nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), nn.Linear(32, 2)
    )


def lenet():
    return nn.Sequential(
        nn.Conv2d(3, 6, 5),
        nn.Tanh(),
        nn.AvgPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(1600, 10),
    )


def upscaler():
    return nn.Sequential(
        nn.ReflectionPad2d(1),
        nn.Conv2d(3, 16, 3),
        nn.GroupNorm(4, 16),
        nn.PReLU(16),
        nn.Conv2d(16, 12, 1),
        nn.PixelShuffle(2),
        nn.Upsample(scale_factor=2, mode="bicubic"),
    )


def video():
    return nn.Sequential(
        nn.Conv3d(3, 8, 3, padding=1),
        nn.LeakyReLU(),
        nn.MaxPool3d(2),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(8, 4),
    )


def recurrent():
    return Apply(
        lambda x, lstm, gru: gru(lstm(x)[0])[0][:, -1],
        nn.LSTM(5, 8, batch_first=True, bidirectional=True),
        nn.GRU(16, 8, batch_first=True),
    )


def vision(name, *arguments, key=None, **options):
    def make():
        import torchvision

        model = eval("torchvision.models." + name, {"torchvision": torchvision})(*arguments, **options)
        return Wrapped(model, key) if key else model

    return make


def convnext():
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    return ConvNeXt([CNBlockConfig(32, 64, 1), CNBlockConfig(64, None, 1)], layer_scale=0.5, num_classes=10)


def from_timm(name, **options):
    def make():
        import timm

        return timm.create_model(name, num_classes=10, **options)

    return make


def hub(name, key="last_hidden_state", part=None, **options):
    def make():
        import transformers

        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **options))
        return Wrapped(getattr(model, part) if part else model, key)

    return make


def detr():
    import transformers

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_features=["stage2"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        encoder_layers=2,
        decoder_layers=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        num_queries=10,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
    )
    return Wrapped(transformers.DetrForObjectDetection(config), "logits")


def floats(*shape):
    return (torch.randn(1, *shape),)


def text(length):
    mask = torch.ones(1, length, dtype=torch.int64)
    mask[:, -2:] = 0
    return torch.randint(3, 100, (1, length)), mask


SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
WORDS = {"vocab_size": 100, "max_position_embeddings": 64, **SMALL}
SWIN = {"depths": [2, 2], "num_heads": [2, 4], "embed_dim": 16}

# A row has the model, and the shape of its input or the length of its text. A second one makes that free.
CENSUS = {
    "mlp": (mlp, (3, 8, 8)),
    "cifar_resnet": (cifar_resnet, (3, 32, 32)),
    "unet": (unet, (3, 16, 16), (3, 24, 20)),
    "time_series": (time_series, (12, 5)),
    "bert": (hub("bert", **WORDS), 9, 13),
    "gpt2": (hub("gpt2", use_cache=False, bos_token_id=1, eos_token_id=1, **WORDS), 9, 13),
    "vit": (hub("vit", image_size=32, patch_size=8, **SMALL), (3, 32, 32)),
    "swin": (hub("swin", image_size=56, attn_implementation="eager", **SWIN), (3, 56, 56)),
    "dinov2": (hub("dinov2", image_size=70, **SMALL), (3, 42, 42)),
    "detr": (detr, (3, 48, 64)),
    "whisper": (
        hub(
            "whisper",
            part="encoder",
            d_model=32,
            encoder_layers=2,
            decoder_layers=1,
            encoder_attention_heads=2,
            decoder_attention_heads=2,
            encoder_ffn_dim=64,
            max_source_positions=50,
        ),
        (80, 100),
    ),
    "wav2vec2": (
        hub("wav2vec2", conv_dim=[16] * 7, num_conv_pos_embedding_groups=2, **SMALL),
        (4000,),
        (6000,),
    ),
    "resnet18": (vision("resnet18"), (3, 64, 64), (3, 80, 48)),
    "mobilenet_v2": (vision("mobilenet_v2"), (3, 64, 64)),
    "mobilenet_v3_small": (vision("mobilenet_v3_small"), (3, 64, 64)),
    "efficientnet_b0": (vision("efficientnet_b0"), (3, 64, 64)),
    "lraspp": (
        vision("segmentation.lraspp_mobilenet_v3_large", key="out", weights_backbone=None),
        (3, 64, 64),
    ),
    "convnext": (convnext, (3, 32, 32)),
    "torchvision_swin": (
        vision("SwinTransformer", [4, 4], window_size=[7, 7], num_classes=10, **SWIN),
        (3, 64, 64),
    ),
    "torchvision_vit": (vision("VisionTransformer", 32, 8, 2, 2, 32, 64, 0.0, 0.0, 10), (3, 32, 32)),
}
BEYOND = {
    "lenet": (lenet, (3, 32, 32)),
    "upscaler": (upscaler, (3, 12, 12), (3, 9, 14)),
    "video": (video, (3, 4, 8, 8)),
    "recurrent": (recurrent, (6, 5)),
    "shufflenet": (vision("shufflenet_v2_x0_5"), (3, 64, 64)),
    "densenet": (vision("DenseNet", 8, (6, 2), 16), (3, 32, 32)),
    "squeezenet": (vision("squeezenet1_1"), (3, 64, 64)),
    "mixer": (
        lambda: __import__("timm").models.MlpMixer(10, 32, patch_size=8, num_blocks=2, embed_dim=32),
        (3, 32, 32),
    ),
    "llama": (hub("llama", num_key_value_heads=1, use_cache=False, **WORDS), 9, 13),
    "roberta": (hub("roberta", **WORDS), 9, 13),
    "t5": (
        hub("t5", part="encoder", vocab_size=100, d_model=32, d_kv=16, d_ff=64, num_layers=2, num_heads=2),
        9,
        13,
    ),
    "segformer": (hub("segformer", depths=[1] * 4, hidden_sizes=[16, 16, 40, 32]), (3, 64, 64)),
}
MODELS = CENSUS | BEYOND


def examples(name):
    torch.manual_seed(1)
    return [text(size) if isinstance(size, int) else floats(*size) for size in MODELS[name][1:]]


def build(name, example):
    """With weights and statistics that let a signal through: some models start with layers of zeros."""
    torch.manual_seed(0)
    model = MODELS[name][0]().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
        norms = [part for part in model.modules() if isinstance(part, nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1
        if norms:
            model(torch.randn(4, *example[0].shape[1:]))
    return model.eval()


def export(name, path, dynamo):
    first, *others = examples(name)
    names = ["x", "mask"][: len(first)]
    free = [
        [axis for axis, size in enumerate(x.shape) if others and size != others[0][0].shape[axis]]
        for x in first
    ]
    if dynamo:
        options = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free]}
    else:
        options = {"dynamic_axes": dict(zip(names, free, strict=True))}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            build(name, first), first, path, input_names=names, dynamo=dynamo, verbose=False, **options
        )
