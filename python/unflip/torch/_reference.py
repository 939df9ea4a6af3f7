"""A checkpoint as transformers and sentence-transformers run it: in fp32, one input at a time."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import transformers

from unflip._c import Mode
from unflip._chat import is_chat
from unflip._errors import UnsupportedError
from unflip._model import Model
from unflip._options import (
    DECODING,
    is_path,
)
from unflip.torch._modules import logits_of

SEQUENCE_CLASS = "AutoModelForSequenceClassification"
HEAD_CLASSES: dict[str | None, str] = {
    "tokens": "AutoModelForTokenClassification",
    "answer": "AutoModelForQuestionAnswering",
}
# unflip's options of decoding, with transformers' names for them.
SEARCH = {"beams": "num_beams"} | {
    name: name
    for name in (
        "max_length",
        "max_new_tokens",
        "min_new_tokens",
        "repetition_penalty",
        "no_repeat_ngram_size",
    )
}


def search_options(model: Model, mode: Mode, given: Mapping[str, Any]) -> dict[str, Any]:
    """The two engines cannot draw alike, so a checkpoint that samples is searched greedily."""
    if drawn := sorted(given.keys() & set(DECODING) - SEARCH.keys()):
        raise UnsupportedError(
            f"{drawn[0]}: PyTorch cannot draw tokens as unflip does, so replay does not sample"
        )
    options = {name: given[name] for name in SEARCH if name in given}
    settings = model.folder / "generation_config.json"
    if mode == "write" and settings.exists() and json.loads(settings.read_bytes()).get("do_sample"):
        options.setdefault("beams", 1)
    return options


class OwnReference:
    """The module of Model.from_torch."""

    def __init__(self, model: Model) -> None:
        self._source, self.module = model._source, model._source.module

    def __call__(self, item: Any) -> Any:
        return self._source(item)


class Reference:
    """`module` is what to hook. Its outputs are those of Model.run, with logits in place of a Prediction."""

    def __init__(self, model: Model, mode: Mode, options: Mapping[str, Any]) -> None:
        folder, self._mode, self._info = os.fspath(model.folder), mode, model.info
        self._prefix: str | None = options.get("prefix")
        self._search = {theirs: options[ours] for ours, theirs in SEARCH.items() if options.get(ours)}
        loading = {"attn_implementation": "eager", "dtype": torch.float32}
        if (model.folder / "adapter_config.json").exists():
            raise UnsupportedError(
                "transformers keeps an adapter apart from the weights; merge it with peft first"
            )
        self._sentence_model = mode == "embed" and (
            not model.info.takes_images or (model.folder / "modules.json").exists()
        )
        config = model.folder / "config.json"
        self._is_timm = config.exists() and "pretrained_cfg" in json.loads(config.read_bytes())
        if self._is_timm:
            import timm

            self.module = (
                timm.create_model(f"local-dir:{folder}", pretrained=True).requires_grad_(False).eval()
            )
            self._processor = timm.data.create_transform(**timm.data.resolve_model_data_config(self.module))
            return
        if model.info.takes_images and not self._sentence_model:
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
            classifies = "classify" in model.info.can
            kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        elif self._sentence_model:
            from sentence_transformers import SentenceTransformer

            self.module = (
                SentenceTransformer(folder, device="cpu", model_kwargs=loading).requires_grad_(False).eval()
            )
            return
        else:
            self._processor = transformers.AutoTokenizer.from_pretrained(folder)
            writes = (
                transformers.AutoModelForCausalLM
                if "score" in model.info.can
                else transformers.AutoModelForSeq2SeqLM
            )
            kind = (
                getattr(transformers, HEAD_CLASSES.get(model.info.head, SEQUENCE_CLASS))
                if mode == "classify"
                else writes
            )
        self.module = kind.from_pretrained(folder, **loading).requires_grad_(False)

    def __call__(self, item: Any) -> Any:
        with torch.no_grad():
            if isinstance(item, Mapping):
                return self._run_arrays(item)
            if self._info.takes_images:
                return self._run_image(item)
            if self._mode == "embed":
                return self.module.encode(item, prompt=self._prefix, show_progress_bar=False)
            inputs = self._tokenize(item)
            if self._mode == "classify":
                return logits_of(self.module(**inputs))[0].numpy()
            return (
                self._write(inputs["input_ids"])
                if self._mode == "write"
                else self._score(inputs["input_ids"])
            )

    def _tokenize(self, item: Any) -> Any:
        how = {"truncation": True, "max_length": self._info.max_tokens, "return_tensors": "pt"}
        if is_chat(item):
            continues = self._mode == "write" and item[-1]["role"] == "assistant"
            how |= {"add_generation_prompt": self._mode == "write" and not continues}
            return self._processor.apply_chat_template(list(item), continue_final_message=continues, **how)
        text, second = (item, None) if isinstance(item, str) else item
        return self._processor((self._prefix or "") + text, second, **how)

    def _run_image(self, item: Any) -> Any:
        import PIL.Image

        if is_path(item):
            with PIL.Image.open(item) as file:
                item = transformers.image_utils.load_image(file)
        image = PIL.Image.fromarray(item) if isinstance(item, np.ndarray) else item.convert("RGB")
        if self._sentence_model:
            return self.module.encode(image, show_progress_bar=False)
        if self._is_timm:
            return self._run_pixels(self._processor(image)[None])
        return self._run_pixels(self._processor(image, return_tensors="pt")["pixel_values"])

    def _run_arrays(self, arrays: Mapping[str, Any]) -> Any:
        if not self._info.takes_images or self._sentence_model:
            raise UnsupportedError("this checkpoint is replayed on texts or images, and not on arrays")
        return self._run_pixels(torch.tensor(arrays["pixel_values"], dtype=torch.float32))

    def _run_pixels(self, pixels: Any) -> Any:
        if self._is_timm:
            features = self.module.forward_features(pixels)
            return self.module.forward_head(features, pre_logits=self._mode == "embed")[0].numpy()
        if self._mode == "classify":
            return self.module(pixels).logits[0].numpy()
        output = self.module.base_model(pixels)
        is_pooled = self.module.config.model_type in ("resnet", "swin")
        return (output.pooler_output.flatten() if is_pooled else output.last_hidden_state[0, 0]).numpy()

    def _write(self, ids: Any) -> str | None:
        finite = []
        with self.module.register_forward_hook(
            lambda _, x, y: finite.append(bool(y.logits.isfinite().all()))
        ):
            written = self.module.generate(
                ids, attention_mask=torch.ones_like(ids), do_sample=False, **self._search
            )
        start = 1 if self.module.config.is_encoder_decoder else ids.shape[1]
        return self._processor.decode(written[0, start:], skip_special_tokens=True) if all(finite) else None

    def _score(self, ids: Any) -> tuple[float, int] | None:
        if ids.shape[1] < 2:
            return 0.0, 0
        logits = self.module(ids[:, :-1]).logits[0]
        loss = torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="sum").item()
        return (loss, len(logits)) if math.isfinite(loss) and logits.isfinite().all() else None
