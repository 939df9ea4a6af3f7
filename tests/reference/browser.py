"""Headless Chromium, driven through a pair of pipes."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager


class Tab:
    def __init__(self, commands, replies):
        self.commands, self.replies, self.pending = commands, replies, b""
        self.count, self.events, self.session = 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Page", "Network", "Log":
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.pending:
            more = os.read(self.replies, 1 << 20)
            assert more, "Chromium has stopped"
            self.pending += more
        message, self.pending = self.pending.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.count:
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("[location.href, document.readyState]") != [path.as_uri(), "complete"]:
            pass

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")


@contextmanager
def chromium(profile):
    program = shutil.which("chromium")
    assert program, "the page's tests need Chromium"
    (its_in, commands), (replies, its_out) = os.pipe(), os.pipe()
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --remote-debugging-pipe"
    flags += " --disable-component-update --no-first-run --window-size=1000,800"
    # Chromium wants the pipes as descriptors 3 and 4.
    line = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags.split()]
    with subprocess.Popen(
        [*line, f"--user-data-dir={profile}"], stdin=its_in, stdout=its_out, stderr=subprocess.DEVNULL
    ) as process:
        os.close(its_in), os.close(its_out)
        try:
            yield Tab(commands, replies)
        finally:
            os.close(commands), os.close(replies)
            process.terminate()
