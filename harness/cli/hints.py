"""What the user probably wanted, when a command line has a word that its command does not know."""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from typing import Any

from harness.cli.help import HELP_ALL
from harness.core.errors import InputError

_ADDRESS = re.compile(r"https?://|(localhost|[\d.]+):\d+")
_OTHER_WORDS_FOR_A_COMMAND = {
    "check": ("test", "probe", "doctor", "verify"),
    "run": ("bench", "benchmark", "eval", "measure", "needle", "resume", "study", "facts"),
    "limit": ("search", "compact", "agent", "cloze"),
    "compare": ("diff",),
    "report": ("plot", "rank", "html"),
    "show": ("list", "failures"),
}


def refuse_an_unknown_command(word: str, commands: Collection[str]) -> None:
    """Raise InputError, unless the first word of a command line is a command or an option."""
    if word in commands or word.startswith("-"):
        return
    if _ADDRESS.match(word):
        raise InputError("An address needs a command before it. Did you mean `ucurve check URL`?")
    meant = [name for name, words in _OTHER_WORDS_FOR_A_COMMAND.items() if word in words]
    meant += get_close_matches(word, commands, n=1, cutoff=0.7)
    hint = f"Did you mean `ucurve {meant[0]}`?" if meant else "`ucurve --help` lists the commands."
    raise InputError(f"No such command {word!r}. {hint}")


def refuse_unknown_words(command: Any, words: list[str], every_command: Callable[[], Mapping[str, Any]]) -> None:
    """Raise InputError for a flag that the command lacks, or for an address where it takes none."""
    flags = _flags_of(command)
    remaining = iter(words)
    for word in remaining:
        name, has_its_value, _ = word.partition("=")
        if word in ("--", "--help", HELP_ALL):
            return
        if name in flags and not (flags[name].is_flag or has_its_value):
            next(remaining, None)
        elif name.startswith("--") and name not in flags:
            raise InputError(f"No such option: {name}. {_hint_for(name, command, every_command())}")
        elif _ADDRESS.match(word) and "--base-url" in flags and command.name != "check":
            raise InputError(
                f"`ucurve {command.name}` takes a server as --model openai:NAME --base-url URL. "
                "Only `ucurve check` takes an address alone."
            )


def _hint_for(unknown: str, command: Any, commands: Mapping[str, Any]) -> str:
    from harness.spec import flag
    from harness.spec.suggestions import SAID_OTHERWISE, probably_meant

    name = unknown.removeprefix("--").replace("-", "_")
    own = [each.removeprefix("--").replace("-", "_") for each in _flags_of(command)]
    meant = probably_meant(name, own)
    owners = [f"`ucurve {other}`" for other in commands if unknown in _flags_of(commands[other])]
    is_only_spelt_alike = meant not in SAID_OTHERWISE.get(name, ())
    if owners and is_only_spelt_alike:
        return f"It is an option of {', '.join(owners)}."
    return f"Did you mean {flag(meant)}?" if meant else f"`ucurve {command.name} --help-all` lists the options."


def _flags_of(command: Any) -> dict[str, Any]:
    named = ((name, option) for option in command.params for name in (*option.opts, *option.secondary_opts))
    return {name: option for name, option in named if name.startswith("--")}
