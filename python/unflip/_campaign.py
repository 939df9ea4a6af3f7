"""A call's options as the library's unflip_campaign."""

import json
import math
import numbers
import os
import shlex
from collections.abc import Hashable, Mapping
from typing import Any

from unflip import _c
from unflip._c import Mode
from unflip._data import Files
from unflip._errors import UsageError, call
from unflip._options import DECODING, GUARDING, INJECTING, TABLE, Settings, injects, is_path, spell
from unflip._plugins import BoundSettings, as_list, bindings_of, is_drawn
from unflip._records import Info
from unflip._reports import Plan, stamp


def add_plans(options: dict[str, Any], files: Files) -> None:
    """Turns each Plan into a file."""
    if (given := options.get("protect")) is None:
        return
    protections = as_list(given)
    plans = [i for i, protection in enumerate(protections) if isinstance(protection, Plan)]
    if plans and "store" in options:
        raise UsageError("protect: a store names its plans by their files; save the plan, and give its path")
    for number, i in enumerate(plans, 1):
        path = files.path(f"plan{number}.json", f"plan {number}" if len(plans) > 1 else "plan")
        path.write_text(protections[i].json, encoding="utf-8")
        protections[i] = path
    options["protect"] = spell("protect", protections)


def add_guards(options: dict[str, Any], info: Info, files: Files) -> None:
    add_plans(options, files)
    files.add_data("calibrate", options, info)


def guard_key(options: Mapping[str, Any], mode: Mode, files: Files) -> Hashable:
    """Equal for calls with the same protection. `files` holds what add_guards wrote, and nothing else."""
    names = (*GUARDING, "prefix", *DECODING) if "calibrate" in options else GUARDING
    words = {name: spell(name, options[name]) for name in names if name in options}
    given = [(name, files.rename(word)) for name, word in words.items()]
    stamps = [stamp(words[name]) for name in ("protect", "calibrate") if (name, words.get(name)) in given]
    guards = [binding.given for binding in options.get("guards", ())]
    return *given, *stamps, *guards, "calibrate" in options and mode, files.digest()


def _spell_value(fault: Any) -> Any:
    """JSON has no NaN or infinity, so a list takes those as words."""
    value = fault.get("value") if isinstance(fault, Mapping) else None
    is_word = isinstance(value, numbers.Real) and not math.isfinite(value)
    return {**fault, "value": str(value)} if is_word else fault


def settings_of(options: Mapping[str, Any], files: Files) -> Settings:
    """A list of faults in memory, and a log that is wanted in memory, go through temporary files."""
    listed, log = options.get("faults"), options.get("log_faults")
    if listed is not None and not is_drawn(listed) and not is_path(listed):
        listed = files.write_rows(files.path("faults.jsonl", "faults"), map(_spell_value, listed))
    log = files.path("log.jsonl") if log is True else log
    return BoundSettings({**options, "faults": listed, "log_faults": log, "inject": injects(options)})


def has_faults_in_memory(options: Mapping[str, Any]) -> bool:
    """Or a Python function, which no command can stand for either."""
    listed = options.get("faults", True)
    in_files = options.get("log_faults") is not True and (is_drawn(listed) or is_path(listed))
    return not in_files or bool(bindings_of(options))


def check_outputs(campaign: _c.Borrowed, *inputs: Any) -> None:
    paths = [os.fsencode(path) for path in inputs if is_path(path)]
    call(_c.lib.check_outputs, campaign, None, _c.texts(paths), len(paths))


def read_log(options: Mapping[str, Any], files: Files) -> list[dict[str, Any]] | None:
    if options.get("log_faults") is not True or options.get("dry_run"):
        return None
    with files.path("log.jsonl").open("rb") as log:
        return [json.loads(line) for line in log]


def command_line(verb: str, model: str, options: Mapping[str, Any]) -> str:
    """The command that does the same, for a report's replays. Data must be in files."""
    words = ["unflip", verb, model]
    for name, value in options.items():
        if name in ("progress", "threads") or (name == "faults" and is_drawn(value)):
            continue
        if name in ("isolate", "deadline") and verb != "stress":  # campaigns do not read these defaults
            continue
        if TABLE[name].type != "switch":
            words += TABLE[name].flag, spell(name, value)
        elif value:
            words.append(TABLE[name].flag)
    if options.get("faults") is True and not options.keys() & INJECTING - {"faults"} and verb == "eval":
        words += ["--count", "1"]  # the default, which eval must be asked for
    return shlex.join(words)
