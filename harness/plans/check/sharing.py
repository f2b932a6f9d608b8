"""A check as a stranger needs it: with the set-up, and with no local path or address."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from urllib.parse import urlsplit

from harness.core.finding import Finding
from harness.core.review import Review, Table
from harness.plans.check import USUAL_SECONDS, CheckState
from harness.providers.llama_cpp import SAMPLING
from harness.providers.pages import NOT_SET
from harness.results.commands import flags_of
from harness.store import Manifest

_URL = re.compile(r"\b[a-z][\w+]*://[^\s'\"]*[^\s'\".,;:)]", re.IGNORECASE)
_HOST = re.compile(
    r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b"
    r"|\[[0-9a-f:]*:[0-9a-f:]*\](?::\d+)?"
    r"|(?<![\w:/.-])(?:[a-z][\w-]*\.)*[a-z][\w-]*:\d{4,5}(?![\w.,-]*\w)"
    r"|\b[\w.-]+\.(?:local|localdomain|internal|lan|corp|home|svc)\b",
    re.IGNORECASE,
)
_FOLDERS = re.compile(
    r"(?<![\w/.])(?:~|\.\.?)?(?:/+[^\s/'\"]+)*/+(?=[^\s/'\"])"
    r"|\b[A-Za-z]:(?:[/\\]+[^/\\'\":]+)*[/\\]+(?=[^\s/\\'\"])"
)
_PLAIN_WORD = re.compile(r"""[("'`]*(?:-*[A-Za-z_']+|[\d,]+(?:\.\d+)?%?|[<>=+])[)"'`.,:;!?…]*""")
_A_PATH = re.compile(r"(?:[/\\~.]|[A-Za-z]:[/\\]).*|.*[/\\].*\.(?:gguf|bin|safetensors)")
_OF_A_FACT = re.compile(r"^the (?:server's )?| that the \w+ has loaded| of the server's \w+")
_TELL_A_STRANGER_NOTHING = (*SAMPLING, "chat template", "size", "version")
_OF_THE_COMMAND = ("param", "window", "threshold", "max_output_tokens", "seed")


def set_up_of(manifest: Manifest, state: CheckState, window: int | None) -> Table:
    """Tabulate what someone would need in order to repeat the check."""
    revision, preflight = manifest.revision or {}, manifest.preflight
    rows = {
        "ucurve": state.version,
        "Engine": revision.get("the server's version") or preflight.engine or "not recognised",
        "Window": f"{window:,} tokens" if window else "not known",
        "Slots": str(preflight.slots or ""),
        "Settings": "; ".join(_settings(revision)),
        "Command": _command(manifest, state),
    }
    return Table("Set-up", [], [[name, value] for name, value in rows.items() if value])


def _settings(revision: dict[str, str]) -> Iterator[str]:
    for fact, value in revision.items():
        name = _OF_A_FACT.sub("", fact)
        if value != NOT_SET and name not in _TELL_A_STRANGER_NOTHING:
            yield f"{name} {value}"


def _command(manifest: Manifest, state: CheckState) -> str:
    address = [manifest.spec["base_url"]] if manifest.spec.get("base_url") else []
    time = [] if state.max_seconds == USUAL_SECONDS else ["--max-time", f"{state.max_seconds:g}s"]
    return shlex.join(["ucurve", "check", *address, *flags_of(manifest, ["model", *_OF_THE_COMMAND]), *time])


def _plain_opening(message: str) -> str:
    words = message.split()
    plain = list(takewhile(_PLAIN_WORD.fullmatch, words))
    return " ".join(plain if plain == words else [*plain, "…"])


class Scrubber:
    """The remover of a run's paths and addresses."""

    def __init__(self, manifest: Manifest, messages: Iterable[str]) -> None:
        """`messages` are the server's. They may name anything, so each is cut where its plain words end."""
        self._plain_openings = {message: _plain_opening(message) for message in messages}
        names = [manifest.spec["model"].partition(":")[2], *(manifest.revision or {}).values()]
        paths = sorted(filter(_A_PATH.fullmatch, names), key=len, reverse=True)
        self._file_names = {path: re.split(r"[/\\]", path.rstrip("/\\"))[-1] for path in paths}
        self._host = urlsplit(manifest.spec.get("base_url") or "").hostname

    def text(self, text: str) -> str:
        for private, public in (self._plain_openings | self._file_names).items():
            text = text.replace(private, public)
        text = _HOST.sub("HOST", _URL.sub("URL", text))
        if self._host:
            text = re.sub(rf"(?<![\w.:/-]){re.escape(self._host)}(?![\w-])", "HOST", text)
        return _FOLDERS.sub("", text)

    def review(self, review: Review) -> Review:
        """Give what a review says, scrubbed."""
        claim = review.claim and review.claim._replace(reason=self.text(review.claim.reason))
        premises = [replace(each, objection=self.text(each.objection or "")) for each in review.premises]
        observations, tables = map(self._finding, review.observations), map(self._table, review.tables)
        return replace(review, claim=claim, premises=premises, observations=[*observations], tables=[*tables])

    def _finding(self, found: Finding) -> Finding:
        command = found.evidence.get("command")
        return replace(found, text=self.text(found.text), evidence={"command": self.text(command)} if command else {})

    def _table(self, table: Table) -> Table:
        return table._replace(title=self.text(table.title), rows=[list(map(self.text, row)) for row in table.rows])
