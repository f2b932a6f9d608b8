"""A file or a folder of transcripts, held compactly, with an account of what is sent of it and what is not."""

import hashlib
import json
import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import InputError, log
from harness.core.messages import Call, Message, Tool
from harness.inputs.transcripts import NoTranscriptError, in_a_line
from harness.inputs.transcripts.files import Conversation, conversations_in
from harness.inputs.transcripts.schemas import tools_called
from haystacks.documents import NOT_JSON, FileRead, Inventory, note_skipped
from haystacks.folders import Skipped, list_files
from haystacks.text import check_size, kind_of, reading

_KINDS_OF_FILE = (".json", ".jsonl", ".ndjson")
_MESSAGES_A_PACK = 64
_MESSAGES_SAMPLED, _SAMPLED_CHARACTERS = 20, 100
_FORMS = "Give lists of OpenAI's or Anthropic's messages, or Claude Code's logs, as JSON or JSON lines."


class Transcript(NamedTuple):
    """One conversation. Its messages are pickled, since a text with one emoji takes four times the memory."""

    file: Path
    system: str
    packs: list[bytes]
    beginnings: list[
        bytes
    ]  # A hash of its first message, of its first two, and so on. A system prompt may have a clock.
    requests: list[int]  # The index of each message that the user wrote.

    @classmethod
    def of(cls, conversation: Conversation, file: Path) -> "Transcript":
        first, *others = conversation.messages
        system, messages = (first.content, others) if first.role == "system" else ("", conversation.messages)
        digest, beginnings = hashlib.blake2b(digest_size=12), []
        for message in messages:
            digest.update(f"\0{message.role} {message.tool} {message.failed} {message.text}".encode())
            beginnings.append(digest.digest())
        starts = range(0, len(messages), _MESSAGES_A_PACK)
        packs = [pickle.dumps(messages[start : start + _MESSAGES_A_PACK]) for start in starts]
        requests = [index for index, message in enumerate(messages) if message.role == "user" and not message.tool]
        return cls(file, system, packs, beginnings, requests)

    def messages(self, start: int = 0) -> Iterator[Message]:
        pack, place = divmod(start, _MESSAGES_A_PACK)
        return islice(chain.from_iterable(map(pickle.loads, self.packs[pack:])), place, None)


@dataclass(frozen=True)
class Collection:
    """All the transcripts under a path."""

    transcripts: list[Transcript]
    tools: list[Tool]  # Those that are called come first, by how often.
    digest: str
    inventory: Inventory


def read_transcripts(path: Path, encoding: str | None) -> Collection:
    """Read a file or a folder of transcripts, and warn of what is left out."""
    files, skipped = list_files(path) if path.is_dir() else ([path], [])
    skipped += [Skipped(file, NOT_JSON) for file in files if file != path and kind_of(file) not in _KINDS_OF_FILE]
    files = [file for file in files if file == path or kind_of(file) in _KINDS_OF_FILE]
    check_size(files)
    collection = _read(path, tuple(files), tuple(skipped), encoding, tuple(map(_version, files)))
    note_skipped(collection.inventory.skipped, path)
    if not collection.transcripts:
        raise InputError(f"{path} holds no transcripts. {_FORMS}")
    if collection.inventory.left_out:
        log.warning("Left out of %s: %s.", path, in_a_line(collection.inventory.left_out))
    return collection


def _version(file: Path) -> tuple[int, ...]:
    with reading(file):
        status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1)  # A gate and a study make their task several times.
def _read(
    path: Path, files: tuple[Path, ...], skipped: tuple[Skipped, ...], encoding: str | None, _versions: object
) -> Collection:
    inventory = Inventory(skipped=list(skipped))
    left_out: Counter[str] = Counter()
    transcripts: list[Transcript] = []
    declared: dict[str, Tool] = {}
    for file in files:
        try:
            found, tools, not_sent = _read_a_file(file, encoding)
        except NoTranscriptError as error:
            if file == path:
                raise InputError(f"Cannot read {path} as transcripts: {error}. {_FORMS}") from None
            inventory.skipped.append(Skipped(file, str(error)))
            continue
        transcripts += found
        declared = declared | {name: tool for name, tool in tools.items() if name not in declared}
        left_out += not_sent

    kept = _without_copies(transcripts)
    left_out["transcripts that another holds whole"] += len(transcripts) - len(kept)
    inventory.left_out = dict(+left_out)
    called = {tool.name: declared.get(tool.name, tool) for tool in tools_called(_taking_stock(kept, inventory))}
    all_tools = list((called | declared).values())
    inventory.contents["tools"] = len(all_tools)
    content = json.dumps(all_tools).encode() + b"".join(each.system.encode() + each.beginnings[-1] for each in kept)
    return Collection(kept, all_tools, hashlib.sha256(content).hexdigest(), inventory)


def _read_a_file(file: Path, encoding: str | None) -> tuple[list[Transcript], dict[str, Tool], Counter[str]]:
    left_out: Counter[str] = Counter()
    transcripts: list[Transcript] = []
    tools: dict[str, Tool] = {}
    for conversation in conversations_in(file, encoding, left_out):
        transcripts.append(Transcript.of(conversation, file))
        tools |= {tool.name: tool for tool in conversation.tools}
    if not transcripts:
        raise NoTranscriptError("it holds no conversation" + (f", only {in_a_line(+left_out)}" if +left_out else ""))
    return transcripts, tools, left_out


def _without_copies(transcripts: list[Transcript]) -> list[Transcript]:
    """A log of requests has each conversation at every length, and a session that is resumed may be saved again."""
    unfinished = {beginning for transcript in transcripts for beginning in transcript.beginnings[:-1]}
    by_content: dict[bytes, Transcript] = {}
    for transcript in transcripts:
        by_content.setdefault(transcript.beginnings[-1], transcript)
    return [transcript for content, transcript in by_content.items() if content not in unfinished]


def _taking_stock(transcripts: list[Transcript], inventory: Inventory) -> Iterator[Call]:
    """Give every call, and on the way fill in what each file sends."""
    contents: Counter[str] = Counter()
    files: dict[Path, FileRead] = {}
    for transcript in transcripts:
        contents["transcripts"] += 1
        contents["system prompts"] += bool(transcript.system)
        read = files.get(transcript.file) or FileRead(transcript.file, 0, _sample_of(transcript))
        characters = read.characters + len(transcript.system)
        for message in transcript.messages():
            contents["calls, each with its result" if message.tool else "messages"] += 1
            characters += len(message.text) + 1
            yield from message.calls
        files[transcript.file] = read._replace(characters=characters)
    inventory.files, inventory.contents = list(files.values()), dict(contents)


def _sample_of(transcript: Transcript) -> str:
    return "\n".join(message.text[:_SAMPLED_CHARACTERS] for message in islice(transcript.messages(), _MESSAGES_SAMPLED))
