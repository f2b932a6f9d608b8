"""What each engine says of itself: its window, and whether it still serves the same model."""

import asyncio
import json
from pathlib import Path

import pytest

import harness
from harness.providers.probe import probe
from tests.conftest import measure, trials

MODEL = "org/m:Q4"
ITS_QUERY = "?model=org%2Fm%3AQ4&autoload=false"
KEY = "made-up-key-of-the-server"
ONE = {"model": f"openai:{MODEL}", "depths": 50, "trials": 1}


def listing(**fields):
    return {"data": [{"id": MODEL, "object": "model", "created": 1} | fields]}


# Each of these gives an engine's pages. `start` moves whatever differs from one start to the next.


def vllm(window=2048, start=0, root="/weights/a", version="0.36.0", cache_dtype="auto", caching=True, block_size=16):
    labels = {"block_size": block_size, "cache_dtype": cache_dtype, "enable_prefix_caching": caching, "engine": 0}
    labels |= {"num_gpu_blocks": 900 + start, "kv_cache_size_tokens": 14400 + start, "mamba_block_size": window}
    labels |= {"gpu_memory_utilization": 0.9 + start / 100, "kv_cache_memory_bytes": start or None}
    written = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return {
        "/v1/models": listing(owned_by="vllm", root=root, max_model_len=window, created=start),
        "/version": {"version": version},
        "/metrics": f"# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{{{written}}} 1.0\nuptime {start}\n",
    }


def sglang(window=2048, start=0, path="/weights/a", weight_version="default", prefix="/", **settings):
    info = {"version": "1.0.1", "model_path": "/weights/a", "kv_cache_dtype": "auto", "quantization": None}
    info |= {"max_req_input_len": window, "context_length": window, "max_running_requests": 40 + start}
    info |= {"random_seed": start, "api_key": KEY, "launch_command": f"sglang --api-key {KEY}"}
    return {
        "/v1/models": listing(owned_by="sglang", root=MODEL, max_model_len=131072),
        f"{prefix}server_info": info | settings,
        f"{prefix}model_info": {"model_path": path, "weight_version": weight_version},
        "/api/tags": {"models": [{"name": MODEL, "digest": "sha256:sglang0000"}]},
        "/api/ps": {"models": []},
    }


def older_sglang(**settings):
    return sglang(prefix="/get_", **settings)


def llama_cpp(window=2048, start=0, size=5, top_k=40, adapters=(), **props):
    defaults = {"n_ctx": window, "params": {"top_k": top_k, "dry_penalty_last_n": window}}
    usual = {"model_path": "/a.gguf", "build_info": "b1", "chat_template": "{{ a }}", "total_slots": 1 + start}
    return {
        "/v1/models": listing(id="a.gguf", owned_by="llamacpp", meta={"size": size, "n_ctx_train": 131072}),
        "/props": usual | {"default_generation_settings": defaults} | props,
        "/lora-adapters": [{"path": path, "scale": 1.0} for path in adapters],
    }


def router(window=2048, start=0, flags="", status="loaded", **props):
    arguments = f"/bin/llama-server --port {40000 + start} -c {window} -np {1 + start} --api-key {KEY} {flags}"
    models = listing(owned_by="llamacpp", status={"value": status, "args": arguments.split()})
    models["data"].append({"id": "another", "owned_by": "llamacpp", "status": {"value": "unloaded"}})
    dummy = {"role": "router", "model_path": "none", "default_generation_settings": {"params": None, "n_ctx": 0}}
    of_the_model = {f"/props{ITS_QUERY}": llama_cpp(window, start, **props)["/props"]} if status == "loaded" else {}
    return {"/v1/models": models, "/models": models, "/props": dummy} | of_the_model


def router_with_a_plain_list(**settings):
    return router(**settings) | {"/v1/models": listing(owned_by="llamacpp")}


def ollama(window=2048, start=0, digest="abc", version="0.20.0"):
    entry = {"name": MODEL, "digest": digest, "details": {"quantization_level": "Q4_K_M"}}
    return {
        "/v1/models": listing(owned_by="library"),
        "/api/tags": {"models": [entry]},
        "/api/ps": {"models": [entry | {"context_length": window, "size_vram": start}]},
        "/api/version": {"version": version},
    }


def lm_studio(window=2048, start=0, quantization="Q4_K_M", size=5, flash_attention=False):
    config = {"context_length": window, "parallel": 1 + start, "flash_attention": flash_attention}
    model = {"key": "its-key", "quantization": {"name": quantization}, "size_bytes": size, "max_context_length": 131072}
    return {
        "/v1/models": listing(owned_by="organization_owner"),
        "/api/v1/models": {"models": [model | {"loaded_instances": [{"id": MODEL, "config": config}]}]},
    }


def older_lm_studio(window=2048, start=0, quantization="Q4_K_M"):
    return {"/api/v0/models": listing(quantization=quantization, loaded_context_length=window, created=start)}


def tgi(window=2048, start=0, **info):
    usual = {"router": "text-generation-router", "model_id": MODEL, "model_sha": "abc", "version": "3.3.6"}
    limits = {"max_input_tokens": window, "max_total_tokens": window + 512, "max_concurrent_requests": 128 + start}
    return {"/v1/models": listing(owned_by=MODEL), "/info": usual | limits | info}


ENGINES = {
    vllm: ("vLLM", "--max-model-len)"),
    sglang: ("SGLang", "--context-length"),
    older_sglang: ("SGLang", "--context-length"),
    llama_cpp: ("llama.cpp", "--parallel"),
    router: ("llama.cpp", "--parallel"),
    ollama: ("Ollama", "OLLAMA_CONTEXT_LENGTH)"),
    lm_studio: ("LM Studio", "load settings"),
    older_lm_studio: ("LM Studio", "load settings"),
    tgi: ("TGI", "--max-total-tokens"),
}


def probed(server, pages, model=MODEL):
    server.pages = pages
    return asyncio.run(probe(server.url, model, {}, 5))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_past_the_window_is_told_the_setting_and_resumes_once_that_is_raised(server, engine):
    name, setting = ENGINES[engine]
    server.pages = engine()
    measure(server, lengths="1k,4k", **ONE)
    stored = Path("run/run.json").read_text()
    preflight = json.loads(stored)["preflight"]
    assert (preflight["engine"], preflight["window"], KEY in stored) == (name, 2048, False)
    assert setting in trials(outcome="overflow")[0]["error"]

    server.pages = engine(window=8192, start=1)
    resumed = measure(server, lengths="1k,4k", **ONE)
    assert (resumed.asked, resumed.complete) == (1, True)


@pytest.mark.parametrize(
    ("engine", "change", "named"),
    [
        (vllm, {"root": "/weights/b"}, "/weights/a against /weights/b"),
        (vllm, {"version": "0.37.0"}, "vLLM 0.36.0 against vLLM 0.37.0"),
        (vllm, {"cache_dtype": "fp8"}, "cache_dtype .auto against fp8"),
        (vllm, {"caching": False}, "enable_prefix_caching .True against False"),
        (vllm, {"block_size": 32}, "block_size"),
        (sglang, {"path": "/weights/b"}, "/weights/a against /weights/b"),
        (sglang, {"weight_version": "step-2"}, "default against step-2"),
        (sglang, {"quantization": "fp8"}, "quantization .not set against fp8"),
        (sglang, {"json_model_override_args": '{"rope_theta": 1}'}, "rope_theta"),
        (older_sglang, {"path": "/weights/b"}, "/weights/b"),
        (older_sglang, {"kv_cache_dtype": "fp8_e5m2"}, "kv_cache_dtype"),
        (llama_cpp, {"size": 6}, "5 against 6"),
        (llama_cpp, {"build_info": "b2"}, "llama.cpp b2"),
        (llama_cpp, {"chat_template": "{{ b }}"}, "chat template"),
        (llama_cpp, {"top_k": 1}, "top_k"),
        (llama_cpp, {"adapters": ["tuned.gguf"]}, "tuned.gguf"),
        (router, {"model_path": "/b.gguf"}, "/a.gguf against /b.gguf"),
        (router, {"flags": "-ctk q4_0"}, "--cache-type-k .not set against q4_0"),
        (router, {"flags": "--yarn-ext-factor -1 --swa-full"}, "against on.*against -1"),
        (router, {"flags": "--rope-freq-base=100", "status": "unloaded"}, "--rope-freq-base .not set against 100"),
        (router_with_a_plain_list, {"flags": "-ctv q4_0"}, "--cache-type-v"),
        (ollama, {"digest": "def"}, "abc against def"),
        (ollama, {"version": "0.21.0"}, "Ollama 0.21.0"),
        (lm_studio, {"quantization": "Q8_0"}, "Q4_K_M against Q8_0"),
        (lm_studio, {"size": 6}, "5 against 6"),
        (lm_studio, {"flash_attention": True}, "flash_attention .False against True"),
        (older_lm_studio, {"quantization": "Q8_0"}, "Q8_0"),
        (tgi, {"model_sha": "def"}, "abc against def"),
        (tgi, {"model_id": "org/other"}, "org/other"),
    ],
)
def test_other_weights_or_settings_are_another_model(server, engine, change, named):
    server.pages = engine()
    measure(server, **ONE)
    server.pages = engine(**change)
    with pytest.raises(harness.InputError, match=named):
        measure(server, **ONE)


def test_another_engine_with_the_same_weights_is_another_model(server):
    server.pages = vllm(root=MODEL)
    measure(server, **ONE)
    server.pages = sglang()
    with pytest.raises(harness.InputError, match=r"vLLM 0\.36\.0 against SGLang 1\.0\.1"):
        measure(server, **ONE)


@pytest.mark.parametrize(
    ("engine", "revision"),
    [
        (vllm, {"the weights that the server has loaded": "/weights/a"}),
        (sglang, {"the weights that the server has loaded": MODEL, "the digest of the server's model": "sglang0000"}),
        (llama_cpp, {"the file that the server has loaded": "/a.gguf", "the size of the server's weights": "5"}),
        (router, {"the file that the server has loaded": "none"}),
        (ollama, {"the digest of the server's model": "abc"}),
        (lm_studio, {"the server's quantisation": "Q4_K_M"}),
        (tgi, {}),
    ],
)
def test_a_folder_of_the_second_release_resumes(server, engine, revision):
    server.pages = engine()
    measure(server, **ONE)
    manifest = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(manifest | {"revision": revision}))
    assert measure(server, **ONE | {"trials": 2}).asked == 1


def test_a_router_that_has_since_loaded_or_unloaded_the_model_serves_the_same_one(server):
    asked = []
    for count, status in enumerate(("unloaded", "loaded", "unloaded"), 1):
        server.pages = router(status=status, flags="-m /a.gguf", start=count)
        server.pages.setdefault(f"/props{ITS_QUERY}", {"error": "The model is not loaded."})
        asked.append(measure(server, **ONE | {"trials": count}).asked)
    assert asked[1:] == [1, 1]


def test_a_router_is_never_asked_in_a_way_that_loads_the_model(server):
    would_load = {f"{route}{ITS_QUERY.partition('&')[0]}": {} for route in ("/props", "/lora-adapters")}
    probed(server, router() | would_load | {f"/lora-adapters{ITS_QUERY}": []})
    assert [route for route in server.gets if "?" in route] == [f"/props{ITS_QUERY}", f"/lora-adapters{ITS_QUERY}"]


def test_a_sleeping_llama_cpp_is_not_woken(server):
    assert probed(server, llama_cpp(is_sleeping=True)).server.window == 2048
    assert "/lora-adapters" not in server.gets


def test_an_engine_that_names_itself_is_asked_only_its_own_routes(server):
    probed(server, sglang())
    assert sorted(server.gets) == ["/model_info", "/server_info", "/v1/models"]


def test_sglang_answers_to_any_name_with_its_one_model(server):
    found = probed(server, sglang(), model="default")
    assert (found.server.window, "/weights/a" in found.loaded.values()) == (2048, True)


@pytest.mark.parametrize(("engine", "slots"), [(llama_cpp, 2), (router, 2), (lm_studio, 2), (tgi, None)])
def test_slots(server, engine, slots):
    assert probed(server, engine(start=1)).server.slots == slots


def test_what_mlx_lm_lists_is_not_what_it_has_loaded(server):
    found = probed(server, {"/v1/models": listing()}, model="default_model")
    assert (found.server.engine, found.server.models, found.loaded) == ("mlx-lm", (), {})
    other = probed(server, {"/v1/models": listing(owned_by="someone")}).server
    assert (other.engine, other.models) == (None, (MODEL,))


def spoiled(value, junk, depth):
    """The value with all that lies so deep in it replaced."""
    if depth == 0:
        return junk
    if isinstance(value, dict):
        return {name: spoiled(inner, junk, depth - 1) for name, inner in value.items()}
    return [spoiled(inner, junk, depth - 1) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("engine", ENGINES)
def test_pages_of_another_shape_give_no_false_window(server, engine):
    for junk in (None, "<html>", [[]], {"a": {}}, -1):
        for depth in range(1, 7):
            assert probed(server, spoiled(engine(), junk, depth)).server.window in (None, 2048, 131072)
