"""Downloads from a mock Hub, and the cache that unflip shares with huggingface_hub."""

import json
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from conftest import BUILD
from huggingface_hub._tree_cache import read_tree_cache
from huggingface_hub.utils import WeakFileLock
from mock_hub import REPO, MockHub, etag

TOKEN = "hf_not_a_real_token"
WEIGHTS = random.Random(0).randbytes(3 << 20)
WEIGHTS_HASH = etag("model.safetensors", WEIGHTS)
PLAIN = {"config.json": b"{}", "tokenizer.json": b"{ }", "model.safetensors": WEIGHTS}
GET_WEIGHTS = ("store", "GET", "model.safetensors")
HEAD_CONFIG = ("hub", "HEAD", "config.json")


def files_named(*names):
    return {name: name.encode() for name in names}


def modules(**paths):
    listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()]
    return {"modules.json": json.dumps(listed).encode()}


def shard_list(name, *shards):
    return {name: json.dumps({"weight_map": {f"t{i}": shard for i, shard in enumerate(shards)}}).encode()}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def answer(*reply, **options):
    return lambda handler: handler.reply(*reply, **options)


def gets_of_weights(hub):
    return [request.headers["Range"] for request in hub.requests if request[:3] == GET_WEIGHTS]


@pytest.fixture
def hub():
    hub = MockHub()
    hub.publish(PLAIN)
    yield hub
    hub.close()


@pytest.fixture
def cached(tmp_path):
    return tmp_path / "hub" / "models--org--model"


@pytest.fixture
def run(drive, hub, tmp_path):
    def run(model=REPO, *args, status=0, timeout=60, **settings):
        env = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": hub.endpoint, "HF_TOKEN": TOKEN} | settings
        done = drive("hub", model, *args, status=status, env=env, cwd=tmp_path, timeout=timeout)
        assert TOKEN not in done.stdout + done.stderr
        assert not any("Authorization" in r.headers for r in hub.requests if r.server == "store")
        return done

    return run


@pytest.fixture
def resolve(run):
    return lambda *args, **settings: Path(run(*args, **settings).stdout.splitlines()[-1])


@pytest.fixture
def error(run):
    return lambda *args, **settings: run(*args, status=1, **settings).stderr


@pytest.fixture
def python_download(hub, cached):
    options = {"cache_dir": cached.parent, "endpoint": hub.endpoint, "token": False}
    return lambda file, **more: Path(huggingface_hub.hf_hub_download(REPO, file, **options, **more))


@pytest.mark.parametrize(
    "wanted, unwanted",
    [
        (
            PLAIN
            | modules(Transformer="", Pooling="1_Pooling", Dense="2_Dense", Normalize="3_Normalize")
            | files_named(
                "sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json"
            )
            | files_named("1_Pooling/config.json", "2_Dense/config.json", "2_Dense/pytorch_model.bin"),
            ["pytorch_model.bin", "vocab.txt", "README.md", "2_Dense_256/config.json", "onnx/model.onnx"],
        ),
        (
            files_named(
                "config.json", "generation_config.json", "source.spm", "vocab.json", "pytorch_model.bin"
            )
            | files_named("special_tokens_map.json", "added_tokens.json"),
            ["target.spm", "tf_model.h5"],
        ),
        (
            files_named("config.json", "preprocessor_config.json", "a.safetensors", "b.safetensors")
            | shard_list("model.safetensors.index.json", "a.safetensors", "b.safetensors", "a.safetensors"),
            ["pytorch_model.bin"],
        ),
        (
            modules(Transformer="0_T")
            | files_named("0_T/config.json", "0_T/vocab.txt", "0_T/model.safetensors"),
            [],
        ),
    ],
)
def test_fetches_what_is_read_and_then_asks_nothing(hub, resolve, wanted, unwanted):
    hub.publish(wanted | files_named(*unwanted))
    folder = resolve()
    assert contents(folder) == wanted
    hub.requests.clear()
    assert resolve() == resolve(f"{REPO}@{folder.name}") == folder
    assert not hub.requests


def test_python_reads_our_cache(resolve, python_download, cached):
    folder = resolve()
    assert all(python_download(file, local_files_only=True) == folder / file for file in PLAIN)
    absent = huggingface_hub.try_to_load_from_cache(REPO, "modules.json", cache_dir=cached.parent)
    assert absent is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(cached.parent)
    assert not scan.warnings and scan.size_on_disk == sum(map(len, PLAIN.values()))
    assert os.readlink(folder / "model.safetensors") == f"../../blobs/{WEIGHTS_HASH}"


def cache_with_python(python_download, files, absent=()):
    for file in absent:
        with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
            python_download(file)
    (folder,) = {python_download(file).parent for file in files}
    return folder


def test_we_read_pythons_cache(hub, resolve, python_download):
    folder = cache_with_python(
        python_download, PLAIN, absent=["modules.json", "tokenizer_config.json", "adapter_config.json"]
    )
    hub.requests.clear()
    assert resolve(HF_HUB_OFFLINE="True") == folder and not hub.requests
    hub.scripts["hub", "HEAD", "preprocessor_config.json"] = [answer(503)]
    assert resolve() == folder and len(hub.requests) == 1
    assert resolve() == folder and all(request.method == "HEAD" for request in hub.requests)


@pytest.mark.parametrize(
    "config, file, matters",
    [
        ({"architectures": ["BertModel"]}, "modules.json", True),
        ({"architectures": ["BertModel"]}, "tokenizer_config.json", True),
        ({"architectures": ["BertModel"]}, "generation_config.json", False),
        ({"architectures": ["BertForSequenceClassification"]}, "modules.json", False),
        ({"architectures": ["LlamaForCausalLM"]}, "generation_config.json", True),
        ({"is_encoder_decoder": True}, "generation_config.json", True),
        ({"is_encoder_decoder": True}, "modules.json", False),
    ],
)
def test_an_uncached_file_is_not_taken_to_be_absent(
    hub, resolve, error, python_download, config, file, matters
):
    hub.publish(PLAIN | {"config.json": json.dumps(config).encode(), file: b"[]"})
    others = {"modules.json", "tokenizer_config.json", "generation_config.json"} - {file}
    folder = cache_with_python(python_download, PLAIN, absent=others)
    if matters:
        message = error(HF_HUB_OFFLINE="1")
        assert f"{file} is not in the cache" in message and str(folder) in message
        hub.scripts["hub", "HEAD", file] = [answer(400)]
        assert "HTTP 400" in error()
    else:
        assert resolve(HF_HUB_OFFLINE="1") == folder
    assert file in contents(resolve()) and resolve(HF_HUB_OFFLINE="1") == folder


def test_pythons_file_list_settles_what_is_absent(hub, resolve, error, python_download, cached):
    (folder,) = {python_download(file).parent for file in PLAIN}
    tree = cached / "trees" / f"{folder.name}.json"
    tree.parent.mkdir(exist_ok=True)
    tree.write_text(json.dumps({"format_version": 1, "files": dict.fromkeys(PLAIN, {})}))
    hub.requests.clear()
    assert resolve() == folder and not hub.requests
    tree.write_text(json.dumps({"format_version": 1, "files": dict.fromkeys([*PLAIN, "modules.json"], {})}))
    assert "modules.json is not in the cache" in error(HF_HUB_OFFLINE="1")


def test_a_named_revision_updates(hub, resolve):
    old, commit = resolve(), hub.publish(PLAIN | {"config.json": b"[]"})
    assert resolve() == old
    assert resolve(f"{REPO}@main").name == resolve().name == commit
    hub.scripts[HEAD_CONFIG] = [answer(503)]
    assert resolve(f"{REPO}@main").name == commit
    assert hub.publish(PLAIN, "refs/pr/9") == resolve(f"{REPO}@refs/pr/9").name
    assert gets_of_weights(hub) == [None]


def test_places_from_the_environment(hub, resolve, tmp_path):
    for settings, cache in [
        ({"HF_HUB_CACHE": "~/a"}, "a"),
        ({"HF_HOME": "$HOME/${PART}x/$UNSET", "PART": "c"}, "cx/$UNSET/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": str(tmp_path / "b")}, "b/huggingface/hub"),
        ({"HF_HOME": "", "HF_ENDPOINT": hub.endpoint + "/"}, ".cache/huggingface/hub"),
    ]:
        assert resolve(HOME=str(tmp_path), **settings).parents[2] == tmp_path / cache


def test_token(hub, resolve, error, tmp_path):
    assert "not one word" in error(HF_TOKEN=f"{TOKEN}\r\nX-Other: 1")
    (tmp_path / "token").write_text(TOKEN + "\n")
    elsewhere = f"{hub.store}/{REPO}/stored/main/tokenizer.json"
    hub.scripts["hub", "GET", "tokenizer.json"] = [answer(301, {"Location": elsewhere})]
    assert contents(resolve(HF_TOKEN="")) == PLAIN
    assert {r.headers["Authorization"] for r in hub.requests if r.server == "hub"} == {f"Bearer {TOKEN}"}
    assert {r.file for r in hub.requests if r.server == "store"} == {"tokenizer.json", "model.safetensors"}


def test_the_token_can_be_withheld(hub, resolve, error, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    assert contents(resolve(HF_HUB_DISABLE_IMPLICIT_TOKEN="1")) == PLAIN
    assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" in error("org/private", HF_HUB_DISABLE_IMPLICIT_TOKEN="on")
    assert not any("Authorization" in request.headers for request in hub.requests)


def test_a_stale_token_does_not_hide_a_public_model(hub, resolve, error):
    hub.refuses_tokens = True
    assert contents(resolve()) == PLAIN
    assert sum("Authorization" in request.headers for request in hub.requests) == 1
    assert "token file was refused" in error("org/private")


def test_a_cache_without_symbolic_links(resolve):
    folder = resolve(HF_HUB_DISABLE_SYMLINKS="1")
    assert contents(folder) == PLAIN and not any(path.is_symlink() for path in folder.iterdir())


@pytest.mark.parametrize("headers", [{}, {"X-Error-Code": "EntryNotFound"}, {"X-Repo-Commit": "0" * 40}])
def test_an_unexplained_404_is_not_recorded(hub, resolve, error, cached, headers):
    hub.publish(files := PLAIN | modules(Transformer=""))
    hub.scripts["hub", "HEAD", "modules.json"] = [answer(404, headers)] * 4
    assert "modules.json: the Hub lists the file" in error()
    next_page = answer(200, {"Link": '<x>; rel="next"'}, b'[{"type": "file", "path": "a"}]')
    for listing in [answer(404), answer(200, body=b"[]"), next_page]:
        hub.scripts["hub", "GET", "tree"] = [listing]
        assert "modules.json: HTTP 404" in error()
    assert not (cached / ".no_exist").exists() and not (cached / "trees").exists()
    assert contents(resolve()) == files


def test_a_mirror_of_bare_404s_is_asked_for_its_list(hub, resolve, cached):
    hub.scripts["hub", "HEAD", "modules.json"] = [answer(404)]
    folder = resolve()
    assert contents(folder) == PLAIN and not (cached / ".no_exist" / folder.name / "modules.json").exists()
    sizes = {file: entry.size for file, entry in read_tree_cache(str(cached), folder.name).items()}
    assert sizes == {file: len(content) for file, content in PLAIN.items()}
    hub.requests.clear()
    assert resolve() == folder and not hub.requests


@pytest.mark.parametrize("header", [{"RateLimit": '"resolvers";r=0;t=0'}, {"Retry-After": 1}])
def test_waits_as_long_as_a_rate_limit_asks(hub, resolve, header):
    times = []

    def refuse(headers):
        return lambda handler: (times.append(time.monotonic()), handler.reply(429, headers))

    hub.scripts[HEAD_CONFIG] = [refuse(header), refuse({"RateLimit": '"api";r=7;t=9999'})]
    assert contents(resolve()) == PLAIN and times[1] - times[0] >= 1


def test_a_long_rate_limit_is_named(hub, error):
    hub.scripts[HEAD_CONFIG] = [answer(429, {"ratelimit": '"api";r=5;t=1, "resolvers"; r=0; t=3600'})]
    assert "try again in 60 minutes" in error()


def test_an_adapters_base_model_is_fetched(resolve, error, cached, tmp_path):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    (adapter / "adapter_model.safetensors").touch()
    config = adapter / "adapter_config.json"
    config.write_text(json.dumps({"peft_type": "LORA", "base_model_name_or_path": REPO}))
    assert resolve(adapter) == adapter
    (snapshot,) = (cached / "snapshots").iterdir()
    assert contents(snapshot) == PLAIN
    config.write_text(json.dumps({"peft_type": "LORA", "base_model_name_or_path": "org/other"}))
    assert "the adapter's base model: org/other: " in error(adapter)


def test_names_and_folders(hub, resolve, error, tmp_path):
    (tmp_path / "file").touch()
    assert resolve(tmp_path) == tmp_path
    assert "give the folder" in error("file")
    for name in [
        "./gone",
        tmp_path / "gone",
        "a/b/c",
        "gone/",
        "~/gone",
        "a--b",
        f"{REPO}@../x",
        f"{REPO}@",
        "",
    ]:
        assert error(name).startswith(f"{name}: no such folder, and not a Hub name")
    assert "HF_HUB_OFFLINE" in error(HF_HUB_OFFLINE="1")
    assert not hub.requests
    assert "org/other: no such folder, and the Hub has no such model" in error("org/other")
    assert "no revision v2" in error(f"{REPO}@v2")
    hub.scripts[HEAD_CONFIG] = [answer(403, {"X-Error-Code": "GatedRepo"})]
    assert "gated" in error()


@pytest.mark.parametrize("missing", PLAIN)
def test_incomplete_repository(hub, error, cached, missing):
    hub.publish({name: content for name, content in PLAIN.items() if name != missing})
    assert f"the repository has no {missing}" in error()
    assert not (cached / ".no_exist").exists() and not (cached / "refs").exists()


def test_retries(hub, resolve):
    def hang_up(handler):
        handler.close_connection = True

    hub.scripts[HEAD_CONFIG] = [hang_up, answer(429, {"Retry-After": 0})]
    hub.scripts[GET_WEIGHTS] = [answer(500, body=b"<html>")]
    assert contents(resolve()) == PLAIN


def test_gives_up(hub, error):
    hub.scripts[HEAD_CONFIG] = [answer(503)] * 9
    assert "HTTP 503" in error() and len(hub.requests) == 5


def test_resumes_after_dropped_connections(hub, resolve):
    hub.scripts[GET_WEIGHTS] = [lambda handler: handler.send_file(WEIGHTS, cut=1000)] * 6
    assert contents(resolve()) == PLAIN
    assert gets_of_weights(hub) == [None] + [f"bytes={n}000-" for n in range(1, 7)]


def test_server_that_ignores_the_range(hub, resolve):
    hub.scripts[GET_WEIGHTS] = [answer(200, body=WEIGHTS, cut=1000), answer(200, body=WEIGHTS)]
    assert contents(resolve()) == PLAIN and len(gets_of_weights(hub)) == 2


@pytest.mark.parametrize("damaged", [False, True])
def test_cancels_and_resumes(hub, run, error, resolve, cached, damaged):
    hub.scripts[GET_WEIGHTS] = [answer(200, body=WEIGHTS, cut=5000)]
    assert "stopped" in error(REPO, 4999)
    assert "the cache" in error(HF_HUB_OFFLINE="1")
    if damaged:
        (cached / "blobs" / f"{WEIGHTS_HASH}.incomplete").write_bytes(bytes(5000))
    assert f"model.safetensors {len(WEIGHTS)} {len(WEIGHTS)}" in run().stdout
    assert contents(resolve()) == PLAIN
    assert gets_of_weights(hub) == [None, "bytes=5000-"] + [None] * damaged


def test_a_silent_connection_is_given_up(hub, resolve):
    hub.scripts[GET_WEIGHTS] = [lambda handler: handler.rfile.read()]  # until the client hangs up
    assert contents(resolve(HF_HUB_DOWNLOAD_TIMEOUT="1")) == PLAIN and len(gets_of_weights(hub)) == 2


def test_a_failed_write_never_leaves_a_wrong_file(hub, error, resolve, cached):
    hub.publish(files := PLAIN | {"model.safetensors": WEIGHTS[:999]})
    failing = {"LD_PRELOAD": str(BUILD / "tests" / "failures" / "libfailing.so")}
    for n in range(1, 3 * len(files) + 1):  # each is written, flushed and renamed
        write = n + 2 * ((n - 1) // 3)  # a note is then flushed and renamed, and its loss is no error
        assert "No space left" in error(FAIL_WRITE=str(write), **failing)
        assert contents(resolve()) == files
        shutil.rmtree(cached)
    assert contents(resolve(FAIL_WRITE="4", **failing)) == files


def test_fetches_a_deleted_blob_again(resolve, cached):
    resolve()
    (cached / "blobs" / WEIGHTS_HASH).unlink()
    assert contents(resolve()) == PLAIN


def test_wrong_bytes_never_enter_the_cache(hub, error, resolve, cached):
    hub.scripts["hub", "GET", "config.json"] = [answer(200, body=b"[]")]
    assert "config.json: the download does not have the hash" in error()
    hub.scripts[GET_WEIGHTS] = [answer(200, body=WEIGHTS[::-1]), answer(200, body=WEIGHTS + b"!")]
    assert "model.safetensors: the download does not have the hash" in error()
    assert "more bytes than it announced" in error()
    assert not (cached / "blobs" / WEIGHTS_HASH).exists()
    assert contents(resolve()) == PLAIN


def test_hostile_answers(hub, error, tmp_path):
    for bad in ["../../../escaped", "../" + "a" * 37, "a" * 200, "", TOKEN]:
        hub.scripts[HEAD_CONFIG] = [answer(200, {"X-Repo-Commit": bad})]
        assert "no valid commit" in error()
        hub.scripts["hub", "HEAD", "modules.json"] = [answer(200, {"ETag": f'"{bad}"'})]
        assert "no valid hash" in error()
    hub.scripts[HEAD_CONFIG] = [answer(302, {"Location": (tmp_path / "secret").as_uri()})]
    assert "not an https:// address" in error()
    hub.scripts[HEAD_CONFIG] = [answer(302, {"Location": "config.json"})] * 99
    assert "redirects more than 10 times" in error()
    assert not any(tmp_path.iterdir())


def test_hostile_paths(hub, error):
    for path in ["..", "../../x", "/x", "a/../../x", "a?b", "%2e%2e", "a\\b"]:
        hub.publish(PLAIN | modules(Pooling=path))
        assert "modules.json: " in error()
    for shard in ["../x.bin", "x?.bin"]:
        hub.publish(
            files_named("config.json", "vocab.txt") | shard_list("pytorch_model.bin.index.json", shard)
        )
        assert "pytorch_model.bin.index.json: " in error()


def test_downloads_at_once_share_the_work(hub, resolve):
    with ThreadPoolExecutor() as pool:
        (folder,) = set(pool.map(lambda _: resolve(), range(4)))
    assert contents(folder) == PLAIN and gets_of_weights(hub) == [None]


def test_waits_for_pythons_lock(hub, run, cached):
    lock = cached.parent / ".locks" / cached.name / f"{WEIGHTS_HASH}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock), pytest.raises(subprocess.TimeoutExpired):
        run(timeout=1)
    assert not gets_of_weights(hub)


def test_the_real_hub(drive, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = Path(
        drive("hub", name, env=os.environ | {"HF_HUB_CACHE": str(tmp_path)}).stdout.splitlines()[-1]
    )
    for file in ["model.safetensors", "tokenizer.json", "1_Pooling/config.json"]:
        assert (folder / file).read_bytes() == Path(huggingface_hub.hf_hub_download(name, file)).read_bytes()


GRAPHS = files_named("onnx/model.onnx", "onnx/model.onnx_data", "onnx/model.onnx_data_1", "onnx/small.onnx")


def test_an_onnx_file_stands_in_only_for_absent_weights(hub, resolve):
    settings = {"config.json": b'{"model_type": "mamba"}', "tokenizer.json": b"{ }"}
    hub.publish(settings | GRAPHS, "graphs")
    commit = hub.refs["graphs"]
    graph = resolve(f"{REPO}@graphs")
    assert graph.parts[-3:] == (commit, "onnx", "model.onnx")
    assert set(contents(graph.parents[1])) == {*settings, *GRAPHS} - {"onnx/small.onnx"}
    hub.requests.clear()
    assert resolve(f"{REPO}@{commit}") == graph and not hub.requests


def test_an_onnx_file_can_be_named(hub, resolve, error, tmp_path):
    hub.publish(PLAIN | GRAPHS)
    graph = resolve(f"{REPO}/onnx/model.onnx")
    assert graph.read_bytes() == b"onnx/model.onnx" and not gets_of_weights(hub)
    assert resolve(graph) == graph
    assert resolve() == graph.parents[1] and gets_of_weights(hub)  # the bare name is still the checkpoint
    assert "has no onnx/other.onnx" in error(f"{REPO}/onnx/other.onnx")
    assert "not a Hub name" in error(f"{REPO}/../../other.onnx")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_damaged_blob_is_never_used(resolve, error, file):
    blob = (resolve() / file).resolve()
    resolve(HF_HUB_OFFLINE="1")
    damaged, before = bytearray(PLAIN[file]), blob.stat()
    damaged[len(damaged) // 2] ^= 1
    blob.write_bytes(damaged)
    os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{file} is damaged in the cache" in error(HF_HUB_OFFLINE="1")
    assert blob.read_bytes() == damaged
    assert contents(resolve()) == PLAIN
