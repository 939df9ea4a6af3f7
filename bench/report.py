"""Results as Markdown."""

from collections.abc import Iterable, Iterator
from typing import Any

Record = dict[str, Any]

CAMPAIGNS = {
    "exact": "Sapkal's grid, exact, MiniLM",
    "exact-12": "Sapkal's grid, exact, MiniLM-L12",
    "exact-bf16": "the same in bf16, MiniLM",
    "exact-int8": "the same in int8, MiniLM",
    "exact-resnet-50": "single activation faults, exact, ResNet-50",
    "exact-swin": "single activation faults, exact, Swin",
    "weights": "single weight faults, MiniLM",
    "dense-vit": "Ma's rates in activations, ViT",
    "dense-t5": "Ma's rates in weights, t5-small",
    "margin-value": "`--margin 1 --shape value`, MiniLM",
    "margin-row": "`--margin 1 --shape row`, MiniLM",
    "margin-weights": "`--margin 1 --target weights`, MiniLM",
}

# A contender whose mean accuracy is lower gets a footnote. A text may turn at any near tie, and stays turned.
LEAST_ACCURACY = {
    "inputs/s": {"f32": 0.99999, "bf16": 0.99, "int8": 0.95},
    "tokens/s": {"f32": 0.8, "bf16": 0.4, "int8": 0.25, "int4": 0.15},
}


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(ours: float, theirs: float | None) -> str:
    """A loss is in bold."""
    return "" if not theirs else f"{ours / theirs:.2f}" if ours >= theirs else f"**{ours / theirs:.2f}**"


def _table(heading: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _peers(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(peer for record in records for peer in record["peers"]))


def _is_inaccurate(r: Record, name: str) -> bool:
    return not r["accuracy"].get(name, 1) >= LEAST_ACCURACY[r["unit"]][r["dtype"]]


def _inference_row(r: Record, peers: list[str]) -> list[Any]:
    fastest = max(r["peers"], key=r["peers"].get, default="")
    best = r["peers"].get(fastest)
    name = f"{r['model']}, {r['row']}" if r["row"] in ("prompt", "decoding") else r["model"]
    return [
        *(name, f"{r['tokens']:.0f}", r["batch"], r["threads"], _number(r["unflip"]), _number(r["repair"])),
        *(_number(r["peers"].get(peer)) + "†" * _is_inaccurate(r, peer) for peer in peers),
        *(_ratio(r["unflip"], best), _ratio(r["repair"], best), f"{r['overhead_percent']:+.1f}%"),
        "; ".join(f"{r['accuracy'][name]:.4f}" for name in ("unflip", fastest) if name),
        f"{r['gflops']:.0f} ({r['gflops'] / r['limit_gflops']:.0%})",
    ]


def _inference(records: list[Record]) -> Iterator[str]:
    # The limit is the machine's, so the best of its measurements serves every row with as many threads.
    limits = {
        n: max(r["limit_gflops"] for r in records if r["threads"] == n)
        for n in {r["threads"] for r in records}
    }
    yield "## Inference"
    yield (
        "Inputs a second; for models that write, tokens written a second, greedily, or a prompt's tokens. "
        "Each is the fastest pass of three turns. unflip's time includes tokenizing and decoding images, and "
        "the peers' does not. Accuracy is unflip's and then the fastest peer's: the mean cosine to unflip's "
        "outputs in f32, or the share of their text that matches. "
        f"Ratios are over the fastest peer, with losses in bold. With {records[0]['isa']} kernels, the "
        "machine's fp32 limit is "
        + " and ".join(
            f"{limit:.0f} GFLOP/s on {n} thread{'s' * (n > 1)}" for n, limit in sorted(limits.items())
        )
        + "."
    )
    for dtype in dict.fromkeys(r["dtype"] for r in records):
        rows = [r | {"limit_gflops": limits[r["threads"]]} for r in records if r["dtype"] == dtype]
        peers = _peers(rows)
        heading = ["model", "tokens", "batch", "threads", "unflip", "repair", *peers]
        heading += ["ratio", "under repair", "repair's time", "accuracy", "GFLOP/s (of limit)"]
        yield f"### {dtype}"
        yield _table(heading, (_inference_row(r, peers) for r in rows))
        if notes := [
            f"{name} on {r['model']} ({r['row']}), {accuracy:.4f}"
            for r in rows
            for name, accuracy in r["accuracy"].items()
            if _is_inaccurate(r, name)
        ]:
            yield f"† These were inaccurate, and still count in the ratios: {'; '.join(notes)}."


def _commands(records: list[Record]) -> Iterator[str]:
    yield "## Whole commands"
    yield "Seconds from starting `unflip embed` on MiniLM to its exit, and texts a second under `repair`."
    rows = []
    for r in records:
        seconds, peer = r["seconds"], r["seconds"].get("sentence-transformers")
        times = [_number(value) for value in (seconds["unflip"], seconds["repair"], peer)]
        ratio = _ratio(peer, seconds["repair"]) if peer else ""
        rows.append([r["texts"], *times, ratio, _number(r["texts"] / seconds["repair"])])
    yield _table(
        ["texts", "unflip", "repair", "sentence-transformers", "ratio under repair", "texts/s"], rows
    )


def _campaigns(records: list[Record]) -> Iterator[str]:
    yield "## Campaigns"
    if raced := [r for r in records if r["row"] in CAMPAIGNS]:
        yield (
            f"Runs a second; threads: {raced[0]['threads']}. `hook` is a PyTorch fp32 hook loop over "
            "length-sorted batches (channels-last for ResNet), and `restart` one that starts at the faulty "
            "layer. With `--margin`, "
            "unflip's figure is the runs of an exact scan of the same cells (every row; in weights, "
            "100 trials) over the time of the sampled scan."
        )
        peers = _peers(raced)
        yield _table(
            [
                "campaign",
                "cells",
                "runs made",
                "seconds",
                "unflip",
                *peers,
                "over the hook",
                "over the fastest",
            ],
            (
                [
                    CAMPAIGNS[r["row"]],
                    *(_number(r[key]) for key in ("cells", "runs", "seconds", "unflip")),
                    *(_number(r["peers"].get(peer)) for peer in peers),
                    _ratio(r["unflip"], r["peers"].get("hook")),
                    _ratio(r["unflip"], max(r["peers"].values(), default=None)),
                ]
                for r in raced
            ),
        )
    for r in records:
        if r["row"] == "mpi":
            speeds = f"{_number(r['unflip'])} runs a second, and one makes {_number(r['one_rank'])}"
            yield f"Two MPI ranks of one thread make {speeds}: {_ratio(r['unflip'], r['one_rank'])} times."
        if r["row"] == "memory":
            usual, larger = r["peak_megabytes"]
            yield f"A scan peaks at {usual:.0f} MB, and at {larger:.0f} MB with ten times the faults."


def _imported(records: list[Record]) -> Iterator[str]:
    yield "## Imported models"
    yield (
        "Inputs a second, or a campaign's runs a second, from Python and without protection. `native` is "
        "unflip on the model's own checkpoint. Ratios are over the row's peer, with losses in bold."
    )
    rows = (
        [
            r["row"],
            r["batch"],
            r["threads"],
            _number(r["unflip"]),
            peer,
            _number(speed),
            _ratio(r["unflip"], speed),
        ]
        for r in records
        for peer, speed in (r["peers"] or {"": None}).items()
    )
    yield _table(["model", "batch", "threads", "unflip", "peer", "its speed", "ratio"], rows)


def markdown(results: Record) -> str:
    versions = "; ".join(f"{name} {version}" for name, version in results["versions"].items())
    parts = [
        f"- Command: `{results['command']}`\n- Hardware: {results['hardware']}\n"
        f"- Inputs: {results['data']}\n- Versions: {versions}"
    ]
    for suite, show in (
        ("inference", _inference),
        ("commands", _commands),
        ("campaigns", _campaigns),
        ("imported", _imported),
    ):
        parts += show(results[suite]) if results.get(suite) else []
    if results["problems"]:
        parts += ["## Problems", "\n".join(f"- {problem}" for problem in results["problems"])]
    return "\n\n".join(parts)
