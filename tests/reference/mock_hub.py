"""A Hub on loopback with one repository, and a second server that stores its large files."""

import hashlib
import json
import threading
from collections import defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

REPO = "org/model"

Request = namedtuple("Request", "server method file headers")


def is_large(file):
    return file.endswith((".safetensors", ".bin"))


def etag(file, content):
    if is_large(file):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, headers=None, body=b"", cut=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def send_file(self, content, headers=None, cut=None):
        if "Range" not in self.headers:
            return self.reply(200, headers, content, cut)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        span = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        self.reply(206, (headers or {}) | span, content[start:], cut)

    def send_tree(self):
        hub = self.server.hub
        hub.requests.append(Request("hub", "GET", "tree", self.headers))
        if script := hub.scripts["hub", "GET", "tree"]:
            return script.pop(0)(self)
        commit = self.path.split("?")[0].rsplit("/", 1)[1]
        listed = [
            {"type": "file", "path": file, "size": len(content), "oid": etag("", content)}
            for file, content in hub.commits[commit].items()
        ]
        self.reply(200, body=json.dumps(listed).encode())

    def do_GET(self):
        hub = self.server.hub
        if self.path.startswith(f"/api/models/{REPO}/tree/"):
            return self.send_tree()
        org, name, route, revision, file = self.path[1:].split("?")[0].split("/", 4)
        request = Request(
            "hub" if self.server is hub.servers[0] else "store", self.command, file, self.headers
        )
        hub.requests.append(request)
        commit = hub.refs.get(unquote(revision), revision)
        if script := hub.scripts[request[:3]]:
            return script.pop(0)(self)
        if hub.refuses_tokens and "Authorization" in self.headers:
            return self.reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if f"{org}/{name}" != REPO:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if file not in hub.commits[commit]:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = hub.commits[commit][file]
        if request.server == "store":
            return self.send_file(content, {"ETag": '"not-the-hash"'})
        tag, place = f'"{etag(file, content)}"', f"/{REPO}/stored/{commit}/{file}?signature=1"
        if is_large(file):
            linked = {"X-Linked-Etag": tag, "X-Linked-Size": len(content), "ETag": f'"{"0" * 40}"'}
            return self.reply(
                302, linked | {"X-Repo-Commit": commit, "Location": hub.store + place}, b"Found"
            )
        if route == "resolve":
            return self.reply(
                307, {"X-Repo-Commit": commit, "X-Linked-Etag": tag, "Location": place}, b"Moved"
            )
        self.send_file(content, {"X-Repo-Commit": commit, "ETag": f"W/{tag}"})

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class MockHub:
    def __init__(self):
        self.commits, self.refs, self.requests = {}, {}, []
        self.refuses_tokens = False
        # (server, method, file): functions of the handler, which answer the next such requests
        self.scripts = defaultdict(list)
        self.servers = [Server(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.endpoint, self.store = (f"http://127.0.0.1:{server.server_port}" for server in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, files, ref="main"):
        commit = self.refs[ref] = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = files
        return commit

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
