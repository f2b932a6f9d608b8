"""The search: find the effective length without asking every length."""

from typing import Literal

from pydantic import Field

from harness.store import Stored


class SearchRange(Stored):
    """The lengths that a search may ask, and the precision at which it stops. It is the plan's state."""

    shortest: int = Field(ge=1)
    longest: int = Field(ge=2)
    precision: float = Field(gt=0, le=1)
    ends_at: Literal["window", "material"] | None = None  # What keeps `longest` under --max-length, if anything.

    def holds(self, length: int) -> bool:
        return self.shortest <= length <= self.longest
