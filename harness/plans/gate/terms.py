"""What a gate is asked to decide, and the command that asks it again."""

import shlex
from typing import Any, NamedTuple

from harness.core.headings import MODEL
from harness.results.commands import flags_for
from harness.results.compare.slices import Margins
from harness.spec import Spec
from harness.spec.study import ONE_FOR_EACH_MODEL
from harness.store import RunFolder

# How a base was paid for says nothing of how its gate should be.
NOT_INHERITED = {"max_cost": None, "max_input_tokens": None, "batch": False}
_NOT_OF_A_GATE = ("threshold", "margin")


class GateTerms(NamedTuple):
    """What a gate is asked to decide."""

    base: Spec | RunFolder
    new: Spec
    margins: Margins
    max_trials: int | None

    def command(self) -> str:
        """Give the command that gates afresh. It is empty if the two models differ as only a spec file can say."""
        models = self._beside_a_run(self.base) if isinstance(self.base, RunFolder) else self._of_two_models(self.base)
        if not models:
            return ""
        own = ["--max-trials", str(self.max_trials)] if self.max_trials else []
        for name, margin, usual in zip(("--margin", "--slice-margin"), self.margins, Margins(), strict=True):
            own += [] if margin == usual else [name, f"{margin * 100:g}"]
        return shlex.join(["ucurve", "gate", *models, *own, "--fresh"])

    def _beside_a_run(self, base: RunFolder) -> list[str]:
        manifest, known = base.manifest(), self.new.known_options()
        inherited = manifest.spec | {"tokenizer": manifest.spec.get("tokenizer") or manifest.default_tokenizer}
        inherited |= NOT_INHERITED
        options = _options_of(self.new)
        changed = [name for name, value in options.items() if value != inherited.get(name, known[name].default)]
        own = {
            name: value
            for name, value in options.items()
            if name in changed or known[name].declaration.heading == MODEL
        }
        return [str(base.path), *flags_for(own, self.new.model_fields_set, changed)]

    def _of_two_models(self, base: Spec) -> list[str]:
        old, new = _options_of(base), _options_of(self.new)
        differing = [name for name in old | new if old.get(name) != new.get(name) or name == "model"]
        if not all(name in ONE_FOR_EACH_MODEL and old[name] and new[name] for name in differing):
            return []
        each = [flag for side in (old, new) for flag in flags_for({name: side[name] for name in differing})]
        shared = {name: value for name, value in new.items() if name not in differing}
        return [*each, *flags_for(shared, given=self.new.model_fields_set)]


def _options_of(spec: Spec) -> dict[str, Any]:
    return {name: value for name, value in spec.stored().items() if name not in _NOT_OF_A_GATE}
