"""unflip's sites, faults and plans in PyTorch's own modules. Needs the extra `unflip[torch]`.

>>> agreement = unflip.torch.replay(unflip.Model(name), texts, "faults.jsonl")
>>> guard = unflip.torch.protect(transformers_model, "plan.json")
"""

from unflip.torch._bits import Struck
from unflip.torch._faults import strike
from unflip.torch._guard import Guard, protect
from unflip.torch._modules import modules
from unflip.torch._reading import record
from unflip.torch._replay import Agreement, Comparison, Outcome, replay

__all__ = [
    "Agreement",
    "Comparison",
    "Guard",
    "Outcome",
    "Struck",
    "modules",
    "protect",
    "record",
    "replay",
    "strike",
]
