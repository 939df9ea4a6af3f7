"""What every suite is given, and how it runs the unflip command."""

import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.data import Data
from bench.timing import TURNS, Contenders


class Failed(Exception):
    """A command that exited with an error."""


def run(*command: object, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", env=env)
    if done.returncode:
        raise Failed(done.stderr.strip()[-300:] or f"{command[0]}: exit status {done.returncode}")
    return done.stdout


@dataclass
class Context:
    build: Path
    scratch: Path
    data: Data
    threads: list[int]
    peers: list[str] | None  # None for all
    smoke: bool
    contenders: Contenders = field(default_factory=Contenders)
    problems: list[str] = field(default_factory=list)

    @property
    def turns(self) -> int:
        return 1 if self.smoke else TURNS

    def size(self, usual: int, smoke: int = 1) -> int:
        return smoke if self.smoke else usual

    def wants(self, peer: str) -> bool:
        return self.peers is None or peer.lower() in self.peers

    def unflip(self, *args: object) -> str:
        return run(self.build / "unflip", *args, "--quiet")

    def unflip_json(self, *args: object) -> Any:
        return json.loads(self.unflip(*args, "--json"))

    def write(self, name: str, lines: Iterable[str]) -> Path:
        path = self.scratch / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    def complain(self, where: str, what: object) -> None:
        """Notes a failure or a disagreement; the run goes on, and ends with status 1."""
        self.problems.append(f"{where}: {' '.join(str(what).split())[:300]}")
        say(self.problems[-1])


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)
