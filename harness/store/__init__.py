"""The run folder: what was measured, what came back, and what it cost."""

from harness.store.folder import RunFolder, numbered, runs_in
from harness.store.learned import Attempts, Learned
from harness.store.manifest import (
    OF_THE_PROMPTS,
    Conclusion,
    Manifest,
    PlannedCell,
    PlanTraits,
    Stored,
    StoredScale,
    TaskTraits,
)
from harness.store.progress import Entry, Progress, cached_tokens, length_ceiling, prompt_mark, unchecked_misses
from harness.store.spending import Charge, Spending, Total, total_of

__all__ = ["Attempts", "Entry", "Learned", "Progress", "RunFolder", "length_ceiling", "numbered", "prompt_mark"]
__all__ += ["OF_THE_PROMPTS", "Conclusion", "Manifest", "PlanTraits", "PlannedCell", "unchecked_misses"]
__all__ += [
    "Charge",
    "Spending",
    "Stored",
    "StoredScale",
    "TaskTraits",
    "Total",
    "cached_tokens",
    "runs_in",
    "total_of",
]
