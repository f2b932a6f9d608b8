"""`transformers:`, as the runner sees it. torch is not imported until a model is opened."""

from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from harness.core.errors import InputError, MeasurementError, from_extra
from harness.core.headings import INSIDE
from harness.core.trial import Reply, Trial
from harness.inputs.plugins import in_thread
from harness.providers.base import Failure, Kind, Server
from harness.providers.checkpoint import Checkpoint
from harness.providers.transformers import cures
from harness.providers.transformers.prompt import Prompt, answer_in
from harness.spec import OptionSet, Spec, option

if TYPE_CHECKING:
    from harness.providers.transformers.engine import Engine

_ONE_AT_A_TIME = Lock()  # A request that has timed out is still running in its thread.


class Parameters(OptionSet):
    """What --param may set."""

    chat_template: bool = True
    chat_template_kwargs: dict[str, Any] = {}  # noqa: RUF012
    dtype: Literal["float32", "bfloat16", "float16"] | None = None


class Transformers(Checkpoint):
    """The provider of `transformers:`."""

    class Options(Checkpoint.Options):
        attention: bool = option(False, "Record how much attention each part of the prompt gets")
        cure: Literal["attention-sort", "calibrate"] | None = option(None, "Apply a published cure for the U-curve")
        sort_rounds: int | None = option(None, "How often attention-sort sorts: once", metavar="N", ge=1, le=100)

    options: Options
    usual_heading = INSIDE
    _engine: "Engine"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.options.sort_rounds and self.options.cure != "attention-sort":
            raise InputError("--sort-rounds goes with --cure attention-sort.")
        try:
            self._parameters = Parameters(**spec.param)
        except ValidationError as error:
            problem = error.errors()[0]
            known = ", ".join(Parameters.model_fields)
            cause = f"--param {problem['loc'][0]}: {problem['msg']}."
            raise InputError(f"{cause} transformers: decodes greedily, and takes only {known}.") from None
        self.needs_whole_parts = bool(self.options.cure)
        self.reads_parts = self.needs_whole_parts or self.options.attention

    @classmethod
    def takes_plain_text(cls, spec: Spec) -> bool:
        return spec.param.get("chat_template") is False

    def check(self) -> None:
        from_extra("torch", "transformers")
        from_extra("transformers", "transformers")

    async def open(self) -> Server:
        from harness.providers.transformers.engine import Engine

        folder = self.fetch()
        try:
            self._engine = await in_thread(lambda: Engine(folder, self._parameters.dtype))
        except Exception as error:  # The library's errors have no common base.
            cause = str(error).strip().partition("\n")[0]
            raise MeasurementError(
                f"Cannot load {self.name}: {cause}\n"
                "It must be a safetensors checkpoint that transformers runs with no code from the model's repository."
            ) from error
        if self.options.cure == "calibrate" and self._engine.is_encoder_decoder:
            raise InputError(f"--cure calibrate is for decoder-only models, and {self.name} is an encoder-decoder.")
        return Server("transformers", self._engine.window, slots=1)

    async def ask(self, trial: Trial) -> Reply:
        def work() -> Reply:
            with _ONE_AT_A_TIME:
                return self._answer(trial)

        return await in_thread(work)

    async def close(self) -> None:
        with suppress(AttributeError):  # It may never have been opened.
            del self._engine  # The next model of a study needs the memory.

    def _answer(self, trial: Trial) -> Reply:
        engine = self._engine
        is_a_chat = self._parameters.chat_template and bool(engine.tokenizer.chat_template)
        prompt = Prompt.of(trial, engine.tokenizer, self._parameters.chat_template_kwargs if is_a_chat else None)
        cap = self._output_cap(prompt, trial)
        attention = prompt.total_by_part(engine.attention(prompt.ids)) if self.options.attention and trial.parts else []
        cured = self._cured(prompt)

        # A base model does not know when to stop, unless a published protocol says that it runs to its cap.
        runs_on = not (is_a_chat or engine.is_encoder_decoder or trial.prescribed_cap)
        has_ended = (lambda text: answer_in(text) is not None) if runs_on else None
        written = engine.generate(cured.prompt.ids, cap, has_ended, cured.steering)
        answer = answer_in(written.text) if runs_on else None
        at_the_cap = "length" if cap == trial.max_output_tokens else "model_context_window_exceeded"
        return Reply(
            answer or written.text,
            "stop" if answer or written.is_finished else at_the_cap,
            input_tokens=len(prompt.ids),
            output_tokens=written.tokens,
            cached_tokens=written.reused_tokens,
            served_model=" + ".join(filter(None, [self.name, self.options.cure])),
            sent={"max_tokens": cap, "temperature": 0.0, "chat_template": is_a_chat, "dtype": engine.dtype},
            attention=tuple(attention),
            cure_tokens=cured.extra_tokens,
            measures={} if self.reads_parts else written.speed,  # Otherwise the prompt had been read already.
        )

    def _output_cap(self, prompt: Prompt, trial: Trial) -> int:
        window = self.spec.window or self._engine.window
        if window is None:
            return trial.max_output_tokens
        room = window - len(prompt.ids)
        if room < 1:
            cause = f"{len(prompt.ids):,} tokens leave no room for a reply in the window of {window:,}."
            raise Failure(Kind.OVERFLOW, cause, window=window, advice="Use shorter lengths, or raise --window.")
        return trial.max_output_tokens if self._engine.is_encoder_decoder else min(room, trial.max_output_tokens)

    def _cured(self, prompt: Prompt) -> cures.Cured:
        if self.options.cure is None or len(prompt.parts) < 2:
            return cures.Cured(prompt)
        if self.options.cure == "calibrate":
            return cures.calibrate(prompt, self._engine.attention)
        return cures.attention_sort(prompt, self._engine.attention, self.options.sort_rounds or 1)
