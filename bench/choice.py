"""A campaign on multiple-choice questions with SmolLM2: python -m bench.choice. Prints Markdown.

Each run flips one exponent bit of attn.v, layer by layer. The peer is a PyTorch hook loop that scores as
lm-evaluation-harness does: each choice with its context, in batches of like lengths. A second loop computes
logits only for the choices' tokens. unflip's time includes tokenizing, the clean runs and the scoring."""

import argparse
import importlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from bench import hooks
from bench.package import import_unflip

ROOT = Path(__file__).resolve().parents[1]
MODEL, BITS = "HuggingFaceTB/SmolLM2-135M-Instruct", range(23, 31)
BATCH_QUESTIONS = 2  # a few hundred tokens, past which a batch gains nothing and pads more

Question = tuple[str, list[str]]  # a prompt and its choices
Job = Callable[[], int]  # returns how many runs it made


def read_questions(path: Path | None, count: int) -> list[Question]:
    """ARC in LLM Foundry's layout, or PIQA; without a file, generated ones of ARC's lengths."""
    rows: list[Any]
    if path is None:
        rng, words = np.random.default_rng(0), __doc__.lower().split()
        rows = [
            {
                "query": "Question: " + " ".join(rng.choice(words, 18)),
                "choices": [" ".join(rng.choice(words, rng.integers(1, 7))) for _ in range(4)],
            }
            for _ in range(count)
        ]
    else:
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()[:count]]
    return [
        (row["query"] + "\nAnswer:", row["choices"])
        if "query" in row
        else (f"Question: {row['goal']}\nAnswer:", [row["sol1"], row["sol2"]])
        for row in rows
    ]


def hook_loop(model: Any, tokenizer: Any, questions: list[Question], all_logits: bool) -> Job:
    """One layer stands for all, since a pass takes as long wherever it is struck."""
    rng, batches = np.random.default_rng(0), []
    ordered = sorted(questions, key=lambda question: len(question[0]) + max(map(len, question[1])))
    for first in range(0, len(ordered), BATCH_QUESTIONS):
        pairs = [(p, c) for p, choices in ordered[first : first + BATCH_QUESTIONS] for c in choices]
        texts = tokenizer(
            [f"{p} {c}" for p, c in pairs], padding=True, padding_side="right", return_tensors="pt"
        )
        starts = torch.tensor([len(tokenizer(p).input_ids) for p, _ in pairs])
        scored = texts.attention_mask.bool() & (torch.arange(texts.input_ids.shape[1]) >= starts[:, None])
        batches.append((texts.input_ids, scored[:, 1:]))

    def strike(module: Any, inputs: Any, values: Any) -> None:
        places, bits = rng.integers(values.numel(), size=BATCH_QUESTIONS), rng.choice(BITS, BATCH_QUESTIONS)
        hooks.flip(values, torch.from_numpy(places), torch.from_numpy(bits))

    def job() -> int:
        with model.model.layers[0].self_attn.v_proj.register_forward_hook(strike), torch.inference_mode():
            for ids, scored in batches:
                states = model.model(ids[:, :-1], use_cache=False).last_hidden_state
                logits = model.lm_head(states)[scored] if all_logits else model.lm_head(states[scored])
                likelihoods = logits.log_softmax(-1).gather(1, ids[:, 1:][scored][:, None])[:, 0]
                torch.zeros(len(ids)).index_add_(0, scored.nonzero()[:, 0], likelihoods)
        return len(questions)

    return job


def campaign(questions: list[Question], options: argparse.Namespace) -> Job:
    model = importlib.import_module("unflip").Model(MODEL, threads=options.threads, protect="none")
    rows = [{"prompt": prompt, "choices": choices, "gold": 0} for prompt, choices in questions]

    def job() -> int:
        faults = {"sites": "attn.v", "bits": BITS, "trials": options.trials}
        results = model.scan(rows, task="choice", by="layer", progress=False, **faults)
        return sum(cell["runs"] for cell in results["cells"])

    return job


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.choice", description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a .jsonl file of ARC or PIQA; without it, texts are generated"
    )
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--trials", type=int, default=1, help="in each layer")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="where unflip is")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    import_unflip(options.build)
    torch.set_num_threads(options.threads)

    questions = read_questions(options.data, options.questions)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    jobs = {
        "unflip": campaign(questions, options),
        "hook loop": hook_loop(model, tokenizer, questions, all_logits=True),
        "hook loop, only the choices' logits": hook_loop(model, tokenizer, questions, all_logits=False),
    }
    clock = time.process_time if options.cpu_time else time.perf_counter
    speeds = dict.fromkeys(jobs, 0.0)
    for name, job in list(jobs.items()) * options.turns:
        start = clock()
        speeds[name] = max(speeds[name], job() / (clock() - start))
    print("| `choice`, SmolLM2-135M | runs a second | unflip over it |\n|---|--:|--:|")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:.2f} | {speeds['unflip'] / speed:.1f} |")


if __name__ == "__main__":
    main()
