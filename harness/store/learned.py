"""What a model and its server have shown of themselves. It is stored with the run, so it is learned only once."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from harness.core.trial import Makeup


class CountedPrompt(NamedTuple):
    makeup: Makeup
    ours: int
    theirs: int


class Concessions(BaseModel):
    """How requests are changed because the server refused them as they were."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    dropped_settings: tuple[str, ...] = ()
    cap_field: str | None = None
    output_ceiling: int | None = None
    no_cache_marks: bool = False
    turn_after_tool: bool = False


class Learned(BaseModel):
    """docs/run-format.md describes the fields."""

    model_config = ConfigDict(defer_build=True)

    concessions: Concessions = Concessions.model_construct()
    output_needs_room: bool = False
    batch_queue_tokens: int | None = None

    gives_stop_reasons: bool = False
    dropped_a_reply: bool = False
    thinks: bool = False
    begins_in_thought: bool = False

    fixed_count: int | None = None
    counted_prompts: tuple[CountedPrompt, ...] = ()
    template_tokens: int = 0
    count_margin: float = 1.0

    def real_count(self, reported: int | None) -> int | None:
        """The server's count of a prompt, unless it is what this server says whatever the prompt."""
        return None if not reported or reported <= (self.fixed_count or 0) else reported
