"""Which option a user probably meant by a name that is none."""

from collections.abc import Collection
from difflib import get_close_matches

# What other tools call an option, and what it is here. The first that the command has is meant.
SAID_OTHERWISE = {
    **dict.fromkeys(("url", "host", "endpoint", "server", "api_base"), ("base_url",)),
    **dict.fromkeys(("api_key", "key", "token"), ("api_key_env",)),
    **dict.fromkeys(("length", "context", "context_length", "ctx"), ("lengths", "max_length", "window")),
    "lengths": ("max_length", "window"),
    "max_length": ("lengths", "window"),
    **dict.fromkeys(("n", "samples", "repeats", "runs"), ("trials",)),
    **dict.fromkeys(("output", "output_dir", "dir"), ("out",)),
    **dict.fromkeys(("docs", "files", "logs", "transcripts"), ("haystack", "corpus")),
    **dict.fromkeys(("temperature", "top_p", "extra_body"), ("param",)),
    **dict.fromkeys(("parallel", "workers", "threads"), ("concurrency",)),
    **dict.fromkeys(("force", "overwrite"), ("fresh",)),
    "max_tokens": ("max_output_tokens",),
    "budget": ("max_cost",),
    "name": ("label",),
}


def probably_meant(name: str, known: Collection[str]) -> str | None:
    """Give the known option that means the same as a name, or else the one that is spelt most like it."""
    alike = [other for other in SAID_OTHERWISE.get(name, ()) if other in known]
    alike += get_close_matches(name, known, n=1, cutoff=0.7)
    return alike[0] if alike else None
