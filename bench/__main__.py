"""Times unflip beside its peers, and prints Markdown. Exits with 1 if a contender failed."""

import argparse
import itertools
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from bench import campaigns, commands, hooks, imported, inference, machine, peers
from bench.context import Context, Failed, run, say
from bench.data import own_data, read_data
from bench.models import CACHE, MINILM_L12, MODELS, folder
from bench.report import Record, markdown

SUITES = ["inference", "commands", "campaigns", "imported"]
DTYPES = ["f32", "bf16", "int8", "int4"]


def _among(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for word in text.lower().split(","):
            if word not in choices:
                raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join(choices)}")
        return text.lower().split(",")

    return parse


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog=f"Exports are kept in {CACHE}."
    )
    rows = inference.ROWS + campaigns.ROWS + imported.ROWS
    contenders = [
        name.lower() for name in (*peers.LOADERS, commands.PEER, *hooks.INJECTORS, "native", "none")
    ]
    for flag, choices, default, note in (
        ("--suites", SUITES, SUITES, ""),
        (
            "--models",
            list(MODELS),
            [m.name for m in MODELS.values() if not m.extra],
            "; by default the first eight",
        ),
        ("--dtypes", DTYPES, DTYPES, "; int4 is only for language models"),
        ("--rows", rows, rows, ""),
        ("--peers", contenders, None, ""),
    ):
        parser.add_argument(
            flag, type=_among(choices), default=default, metavar="A,B", help=", ".join(choices) + note
        )
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[2], metavar="N", help="one count or several (2)"
    )
    parser.add_argument(
        "--data",
        type=Path,
        help="a folder with sts12/test.jsonl, scifact/corpus.jsonl, newstest-en-fr/source.en and "
        "imagenet-sample/CLASS/IMAGE; without it, inputs are generated",
    )
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).parents[1] / "build", help="where unflip is"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    parser.add_argument("--prepare", action="store_true", help="only download and export")
    parser.add_argument(
        "--smoke", action="store_true", help="try every path on tiny inputs; times mean nothing"
    )
    return parser.parse_args()


def _measure(context: Context, args: argparse.Namespace) -> Record:
    results: Record = {
        "command": shlex.join(["python", "-m", "bench", *sys.argv[1:]]),
        "hardware": machine.hardware(),
        "data": context.data.name,
        "versions": {"unflip": run(args.build / "unflip", "--version").split()[1]} | machine.versions(),
        "problems": context.problems,
    } | {suite: [] for suite in SUITES}
    suites = {
        "inference": inference.measure(
            context, [MODELS[name] for name in args.models], args.dtypes, args.rows
        ),
        "commands": commands.measure(context),
        "campaigns": campaigns.measure(context, args.rows),
        "imported": imported.measure(context, args.rows),
    }
    for suite in args.suites:
        try:
            for record in suites[suite]:
                results[suite].append(record)
        except Failed as error:
            context.complain(suite, error)
        except KeyboardInterrupt:
            context.complain(suite, "interrupted")
            break
        finally:
            context.contenders.close()
    return results


def main() -> int:
    args = _arguments()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        data = read_data(args.data) if args.data else own_data(scratch)
        context = Context(args.build, scratch, data, args.threads, args.peers, args.smoke)
        if args.prepare:
            folder(MINILM_L12)
            for name, dtype in itertools.product(args.models, args.dtypes):
                inference.export(context, MODELS[name], dtype)
            return bool(context.problems)
        results = _measure(context, args)
    print(markdown(results))
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    return bool(context.problems)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, Failed) as error:
        say(str(error))
        sys.exit(1)
