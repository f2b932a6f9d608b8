"""What llama.cpp's server says of a model, when it serves one and when it is a router of several."""

import hashlib
import re
from collections import defaultdict
from urllib.parse import quote

from harness.providers.pages import (
    NOT_SET,
    Account,
    Listing,
    Pages,
    as_entries,
    as_fields,
    entry_of,
    number,
    setting_facts,
    version_fact,
)
from harness.providers.wire import Json

SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "frequency_penalty")
# Only these of a router's arguments are kept. The others hold keys, the window, and a port that is new at each load.
_FLAGS = (
    *("--model", "--hf-repo", "--hf-file", "--model-draft", "--lora", "--lora-scaled", "--override-kv"),
    *("--cache-type-k", "--cache-type-v", "--cache-reuse", "--swa-full", "--context-shift"),
    *("--flash-attn", "--batch-size", "--ubatch-size"),
    *("--rope-scaling", "--rope-scale", "--rope-freq-base", "--rope-freq-scale"),
    *("--yarn-orig-ctx", "--yarn-ext-factor", "--yarn-attn-factor", "--yarn-beta-slow", "--yarn-beta-fast"),
    *("--chat-template", "--chat-template-file", "--chat-template-kwargs", "--reasoning", "--reasoning-budget"),
)
_OTHER_SPELLINGS = {
    "-m": "--model",
    "-hf": "--hf-repo",
    "-hff": "--hf-file",
    "-md": "--model-draft",
    "-ctk": "--cache-type-k",
    "-ctv": "--cache-type-v",
    "-fa": "--flash-attn",
    "-b": "--batch-size",
    "-ub": "--ubatch-size",
}
_FLAG = re.compile(r"--?[a-z]")  # A value may begin with a minus too.


async def llama_cpp(pages: Pages, listing: Listing) -> Account | None:
    """Ask llama.cpp about the model, without making it load one."""
    own_props = await pages.fields("/props")
    is_router = own_props.get("role") == "router" or "value" in as_fields(listing.named.get("status"))
    if not (is_router or own_props.keys() & {"default_generation_settings", "model_path"}):
        return None

    facts: dict[str, object] = {"the file that the server has loaded": own_props.get("model_path")}
    if is_router:  # Its own props are those of no model.
        entry = await _routers_entry(pages, listing)
        query = f"?model={quote(listing.model, safe='')}&autoload=false"
        props = await pages.fields(f"/props{query}")
        facts["the file that the router has loaded"] = props.get("model_path")
        facts |= setting_facts(_flags(as_fields(entry.get("status")).get("args")), _FLAGS)
    else:
        entry, query, props = listing.served, "", own_props

    defaults = as_fields(props.get("default_generation_settings"))
    facts |= version_fact("llama.cpp", (own_props | props).get("build_info"))
    facts["the size of the server's weights"] = number(entry.get("meta"), "size")
    facts["the server's chat template"] = _digest(props.get("chat_template"))
    facts |= setting_facts(as_fields(defaults.get("params")), SAMPLING)
    if props and not props.get("is_sleeping"):  # This route would wake it.
        facts["the server's adapters"] = _adapters(await pages.document(f"/lora-adapters{query}"))
    trained_window = number(entry.get("meta"), "n_ctx_train")
    return Account(number(defaults, "n_ctx"), number(props, "total_slots"), facts, trained_window)


async def _routers_entry(pages: Pages, listing: Listing) -> Json:
    if "status" in listing.named:
        return listing.named
    entries = as_entries((await pages.fields("/models")).get("data"))
    with_aliases = (entry for entry in entries if isinstance(entry.get("aliases"), list))
    aliased = next((entry for entry in with_aliases if listing.model in entry["aliases"]), {})
    return entry_of(listing.model, entries) or aliased


def _flags(arguments: object) -> Json:
    """Give each flag of a command line with the words that follow it, or with "on" if none do."""
    words_after: defaultdict[str, list[str]] = defaultdict(list)
    words: list[str] = []  # The program's own path follows no flag.
    for argument in map(str, arguments if isinstance(arguments, list) else []):
        if _FLAG.match(argument):
            flag, *attached = argument.split("=", 1)
            words = words_after[_OTHER_SPELLINGS.get(flag, flag)]
            words += attached
        else:
            words.append(argument)
    return {flag: " ".join(words) or "on" for flag, words in words_after.items()}


def _digest(text: object) -> str | None:
    return hashlib.sha256(ascii(text).encode()).hexdigest() if text else None


def _adapters(adapters: object) -> str | None:
    if not isinstance(adapters, list):
        return None
    return ", ".join(f"{each.get('path')} at {each.get('scale')}" for each in as_entries(adapters)) or NOT_SET
