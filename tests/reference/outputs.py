"""One vector for any kind of model, from unflip and from transformers."""

import numpy as np
import tiny
import torch

import unflip

TEXT = tiny.TEXTS[2]


def input_for(folder):
    sees = any(folder.rglob("*processor_config.json"))
    return tiny.picture(tiny.scratch() / "input.png") if sees else TEXT


def ours(folder, given=None):
    """The embedding, the class logits, the last box, or the logits of the first token written."""
    given = given or input_for(folder)
    with unflip.Model(folder, protect="none", threads=1) as model:
        last = model.sites()[-1].name
        steps = dict(max_new_tokens=1) if "write" in model.info.can else {}
        values = model.read_site(given, last, **steps)
    return values.reshape(-1, values.shape[-1])[-1]


def theirs(model, processor, given=TEXT):
    inputs = tiny.prepare(processor, given)
    with torch.no_grad():
        if model.can_generate():
            options = dict(max_new_tokens=1, output_logits=True, return_dict_in_generate=True)
            return model.generate(**inputs, **options).logits[0][0].numpy()
        result = model(**inputs, return_dict=True)
    if "pred_boxes" in result:
        return result.pred_boxes[0, -1].numpy()
    return (result.logits[0] if "logits" in result else result.last_hidden_state[0].mean(0)).numpy()


def assert_same(got, want, *about):
    assert got.shape == want.shape and np.abs(got - want).max() <= 2e-5 * np.abs(want).max(), about


def refusal(folder):
    try:
        ours(folder)
    except unflip.Error as error:
        return str(error)
    return ""
