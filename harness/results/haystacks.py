"""Reading trials that share haystacks. The haystack is the cluster, and a fact that is asked twice is one fact."""

from collections.abc import Iterator

import pandas as pd

from harness.core.finding import Finding, note
from harness.core.trial import ITEMS_A_HAYSTACK
from harness.results import GROUP
from harness.results.phrases import count
from harness.stats import haystacks
from harness.stats.means import trials_of_a_haystack
from harness.tasks.shared.sampling import HAYSTACKS_OF_A_PASS

COLUMNS = ["haystacks", "trials_a_haystack", "worth", "worth_among_lengths", "fact_depth"]
"""What a cell of such trials has beside its counts. The two worths are those of one trial, where 1 is independent."""
_TRIALS_LIKE_THE_MEAN = 4  # Added to each cell, so that a thin one does not look certain.


def share_haystacks(trials: pd.DataFrame) -> bool:
    """Say whether the trials are those of a run, and share their haystacks."""
    return "haystack" in trials and bool(len(trials)) and bool(trials["haystack"].notna().all())


def by_haystack(trials: pd.DataFrame) -> pd.DataFrame:
    """Give the trials with their haystack for their `item`, and with their `pick`."""
    if "pick" in trials:
        return trials
    return trials.assign(item=trials["item"] // ITEMS_A_HAYSTACK, pick=trials["item"] % ITEMS_A_HAYSTACK)


def with_their_worth(trials: pd.DataFrame) -> pd.DataFrame:
    """Give the trials with COLUMNS, which are filled for the scored ones that share a haystack."""
    shared = trials.dropna(subset=["haystack", "score"]) if "haystack" in trials else trials.iloc[:0]
    if shared.empty:
        return trials
    lengths = [_worth_at_a_length(rows) for _, rows in shared.groupby([*GROUP, "length"], dropna=False)]
    columns = pd.concat(lengths)
    lengths_of_a_fact = shared.groupby([*GROUP, "haystack", "expected"], dropna=False)["length"].transform("nunique")
    return trials.assign(**columns, worth_among_lengths=columns["worth"] / lengths_of_a_fact)


def _worth_at_a_length(trials: pd.DataFrame) -> pd.DataFrame:
    depth = trials["depth"]
    beside = trials.groupby(["depth", "haystack"])["score"].transform("size").groupby(depth).transform("mean")
    effect = 1 + correlation(trials.assign(trials_a_haystack=beside)) * (beside - 1)
    return pd.DataFrame(
        {
            "haystacks": trials["haystack"].groupby(depth).transform("nunique"),
            "trials_a_haystack": beside,
            "worth": 1 / effect / _times_asked(trials),
            "fact_depth": trials["actual_depth"].groupby(depth).transform("mean"),
        }
    )


def correlation(scored: pd.DataFrame) -> float:
    """Give the correlation of two trials of one haystack, high enough to allow for how little is known of it."""
    others = trials_of_a_haystack(scored) - 1
    if others <= 0:
        return 0.0
    repeats = float(_times_asked(scored).mean())
    totals = scored.groupby("haystack")["score"].agg(["sum", "size"]).to_numpy(float) / repeats
    effect = repeats * haystacks.design_effect(*totals.T)
    return min(1.0, (effect - 1) / others * _dilution(scored))


def _dilution(scored: pd.DataFrame) -> float:
    """Cells that nearly always hit, or miss, cannot vary by haystack. So the others vary more than the totals show."""
    accuracy = scored["score"].mean()
    if accuracy in (0, 1):
        return 1.0
    cells = scored.groupby(["length", "depth"])["score"].agg(["sum", "size"])
    recall = (cells["sum"] + _TRIALS_LIKE_THE_MEAN * accuracy) / (cells["size"] + _TRIALS_LIKE_THE_MEAN)
    spread = ((recall * (1 - recall)) ** 0.5).mean()
    return max(1.0, float(accuracy * (1 - accuracy) / spread**2))


def _times_asked(trials: pd.DataFrame) -> pd.Series:
    """For each trial, how many ask about its fact. No two facts of a haystack have one value."""
    return trials.groupby(["haystack", "expected"])["score"].transform("size")


def haystack_notes(cells: pd.DataFrame) -> Iterator[Finding]:
    """Say how many haystacks the results rest on."""
    if "haystacks" in cells and cells["haystacks"].notna().any():
        by_length = cells.dropna(subset="haystacks").groupby("length")["haystacks"].max()
        yield rests_on(int(by_length.max()), int(by_length.iloc[-1]))


@note
def rests_on(haystacks: int, at_the_longest: int) -> str:
    """Say how many haystacks were read in all, and how many of them to the longest length."""
    text = f"These results rest on {count(haystacks, 'haystack')}"
    if at_the_longest < haystacks:
        text += f", and at the longest length on {at_the_longest:,}"
    if at_the_longest >= HAYSTACKS_OF_A_PASS:
        return f"{text}. The intervals allow for that."
    return f"{text}. The intervals allow for that, but so few may miss a fault that spoils only some prompts."
