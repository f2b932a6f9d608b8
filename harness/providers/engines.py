"""The engines that tell of themselves: how each is known, and what its pages say of a model."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from harness.providers.llama_cpp import llama_cpp
from harness.providers.pages import (
    Account,
    Listing,
    Pages,
    as_entries,
    as_fields,
    entry_of,
    name_of,
    number,
    setting_facts,
    version_fact,
)
from harness.providers.wire import Json

# Only these are kept. The rest of /server_info holds keys, the window, a seed and what follows from free memory.
_SGLANG_SETTINGS = (
    *("revision", "tokenizer_path", "chat_template", "reasoning_parser", "json_model_override_args"),
    *("dtype", "quantization", "kv_cache_dtype", "attention_backend", "speculative_algorithm", "tp_size"),
    *("disable_radix_cache", "allow_auto_truncate"),
)
_LM_STUDIO_SETTINGS = ("flash_attention", "eval_batch_size", "num_experts", "offload_kv_cache_to_gpu")
_VLLM_CACHE_LABELS = re.compile(r"^vllm:cache_config_info\{(.*)\}", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
_AMOUNT = re.compile(r"None|-?\d[\d.e+-]*")
_AMOUNTS_THAT_ARE_SETTINGS = ("block_size", "sliding_window")


class Engine(NamedTuple):
    """One kind of server."""

    name: str
    read: Callable[[Pages, Listing], Awaitable[Account | None]]  # It gives None if the pages are not this engine's.
    owner: str | None = None  # The `owned_by` of its models, if no other engine uses that.
    lists_what_it_serves: bool = True


async def _sglang(pages: Pages, listing: Listing) -> Account | None:
    if listing.owner != "sglang" and "max_model_len" not in listing.served:
        return None
    server, model = await asyncio.gather(_sglangs_info(pages, "server_info"), _sglangs_info(pages, "model_info"))
    latest = server | model  # Only the model's page follows weights that are swapped while the server runs.
    if not latest.keys() & {"model_path", "max_req_input_len", "version"}:
        return None
    facts = {
        "the path of the server's weights": latest.get("model_path"),
        "the version of the server's weights": latest.get("weight_version"),
    }
    facts |= version_fact("SGLang", server.get("version"))
    facts |= setting_facts(server, _SGLANG_SETTINGS)
    return Account(number(server, "max_req_input_len"), facts=facts)


async def _sglangs_info(pages: Pages, name: str) -> Json:
    return await pages.fields(f"/{name}") or await pages.fields(f"/get_{name}")


async def _vllm(pages: Pages, listing: Listing) -> Account | None:
    if listing.owner != "vllm" and "max_model_len" not in listing.named:
        return None
    version, metrics = await asyncio.gather(pages.fields("/version"), pages.text("/metrics"))
    found = _VLLM_CACHE_LABELS.search(metrics)
    labels = dict(_LABEL.findall(found[1])) if found else {}
    # Nearly every amount there follows from free memory or from the window, and each release adds some.
    chosen = [name for name in labels if name in _AMOUNTS_THAT_ARE_SETTINGS or not _AMOUNT.fullmatch(labels[name])]
    return Account(facts=version_fact("vLLM", version.get("version")) | setting_facts(labels, chosen))


async def _ollama(pages: Pages, listing: Listing) -> Account | None:
    running, stored = await asyncio.gather(pages.fields("/api/ps"), pages.fields("/api/tags"))
    loaded = entry_of(listing.model, running.get("models"))
    entry = entry_of(listing.model, stored.get("models")) or loaded
    if not entry:
        return Account() if "models" in running else None
    version = await pages.fields("/api/version")
    facts = {
        "the digest of the server's model": entry.get("digest"),
        "the server's quantisation": as_fields(entry.get("details")).get("quantization_level"),
    }
    return Account(number(loaded, "context_length"), facts=facts | version_fact("Ollama", version.get("version")))


async def _lm_studio(pages: Pages, listing: Listing) -> Account | None:
    models = as_entries((await pages.fields("/api/v1/models")).get("models"))
    # A model that is loaded may go by another name than its key.
    instances = {name_of(each): (model, each) for model in models for each in as_entries(model.get("loaded_instances"))}
    model, instance = instances.get(listing.model) or (entry_of(listing.model, models), {})
    if "loaded_instances" not in model:
        return None
    config = as_fields(instance.get("config"))
    facts = {
        "the server's quantisation": as_fields(model.get("quantization")).get("name"),
        "the size of the server's weights": number(model, "size_bytes"),
        "the variant of the server's model": model.get("selected_variant"),
    }
    facts |= setting_facts(config, _LM_STUDIO_SETTINGS)
    trained_window = number(model, "max_context_length")
    return Account(number(config, "context_length"), number(config, "parallel"), facts, trained_window)


async def _older_lm_studio(pages: Pages, listing: Listing) -> Account | None:
    entry = entry_of(listing.model, (await pages.fields("/api/v0/models")).get("data"))
    if not entry:
        return None
    facts = {"the server's quantisation": entry.get("quantization")}
    return Account(number(entry, "loaded_context_length"), facts=facts)


async def _tgi(pages: Pages, listing: Listing) -> Account | None:
    info = await pages.fields("/info")
    if not {"model_id", "max_total_tokens"} <= info.keys():
        return None
    facts = {
        "the weights that the server has loaded": info["model_id"],
        "the revision of the server's weights": info.get("model_sha"),
        "the commit of the server's build": info.get("sha"),
    }
    limits = [number(info, name) for name in ("max_input_tokens", "max_input_length", "max_total_tokens")]
    # Its max_concurrent_requests is the length of a queue, and no number of slots.
    return Account(min(filter(None, limits), default=None), facts=facts | version_fact("TGI", info.get("version")))


async def _mlx_lm(pages: Pages, listing: Listing) -> Account | None:
    """It has no page of its own."""
    return Account() if listing.is_mlx_lms else None


# An engine comes before those whose routes it imitates: SGLang answers Ollama's, with one digest for every model.
ENGINES = (
    Engine("SGLang", _sglang, owner="sglang"),
    Engine("llama.cpp", llama_cpp, owner="llamacpp"),
    Engine("Ollama", _ollama),
    Engine("LM Studio", _lm_studio),
    Engine("LM Studio", _older_lm_studio),
    Engine("TGI", _tgi),
    Engine("vLLM", _vllm, owner="vllm"),
    Engine("mlx-lm", _mlx_lm, lists_what_it_serves=False),
)
