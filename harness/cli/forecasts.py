"""A forecast in words."""

from harness.cli.asking import ASK_ABOVE_DOLLARS
from harness.results.phrases import count, dollars
from harness.runner.forecast import TYPICAL_REPLY_TOKENS, Forecast

_MANY_TOKENS = 2_000_000


def describe_forecast(forecast: Forecast) -> str:
    """Put a forecast's trials, tokens and cost into words."""
    text = f"{count(forecast.trials, 'trial')} and {forecast.controls} controls, {forecast.input_tokens:,} input tokens"
    if forecast.scorer_tokens:
        cost = "at an unknown price" if forecast.scorer_cost is None else dollars(forecast.scorer_cost)
        text += f", of which up to {forecast.scorer_tokens:,} are the judge's ({cost})"
    if forecast.rough:
        text = f"This plan decides as it goes. A rough guess: {text}"
    sentences = [f"{text}.", _reading(forecast), _cost(forecast), _ceiling(forecast), _without_a_cache(forecast)]
    is_long_or_dear = forecast.input_tokens >= _MANY_TOKENS or (forecast.cost or 0) > ASK_ABOVE_DOLLARS
    return " ".join(filter(None, [*sentences, with_facts(forecast) if is_long_or_dear else ""]))


def with_facts(forecast: Forecast) -> str:
    """Say what the task facts would take, if the server would read much less."""
    facts = forecast.with_facts
    if facts is None or facts.read_tokens > forecast.input_tokens / 2:
        return ""
    tokens = float(f"{facts.read_tokens:.2g}")
    cost = "" if facts.cost is None else f", for about {dollars(facts.cost)}"
    return f"With {facts.flags}, a server with a prefix cache would read about {tokens:,.0f} tokens{cost}."


def _reading(forecast: Forecast) -> str:
    if forecast.read_tokens is None:
        return ""
    return f"With a prefix cache, the server reads only about {forecast.read_tokens:,} of them."


def _cost(forecast: Forecast) -> str:
    if forecast.cost is None:
        return "Cost: unknown."
    cache = "no cache" if forecast.read_tokens is None else "the cache"
    unpriced = f" That leaves out {count(forecast.unpriced, 'model')} of unknown price." if forecast.unpriced else ""
    return (
        f"Cost: about {dollars(forecast.cost)} to {dollars(forecast.cost_high)}, by how the server counts, "
        f"with {cache} and replies of {TYPICAL_REPLY_TOKENS} tokens; "
        f"or {dollars(forecast.cost_at_output_cap)} if every reply reaches the output cap.{unpriced}"
    )


def _ceiling(forecast: Forecast) -> str:
    may_grow = forecast.rough or (forecast.read_tokens is not None and forecast.trials > 0)
    if not may_grow or forecast.most_input_tokens is None:
        return ""
    cost = "" if forecast.most_cost is None else f", or {dollars(forecast.most_cost)}"
    return f"At most, its trials take {forecast.most_input_tokens:,} input tokens{cost}."


def _without_a_cache(forecast: Forecast) -> str:
    cut_down = forecast.without_a_cache
    if cut_down is None:
        return ""
    cost = "" if cut_down.cost is None else f", for about {dollars(cut_down.cost)}"
    trials = count(cut_down.trials, "trial")
    return f"With no cache, it asks {trials}, and the server reads {cut_down.input_tokens:,} tokens{cost}."
