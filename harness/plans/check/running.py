"""From an address or a model to a finished check."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.client.budget import Deadline
from harness.client.pricing import Prices
from harness.core.errors import InputError
from harness.plans.check import USUAL_SECONDS
from harness.plans.check.address import find_the_model
from harness.plans.check.plan import USUAL_WINDOW, Check
from harness.providers import make_provider
from harness.runner import measuring
from harness.runner.experiment import PlanMaker
from harness.runner.forecast import Forecast
from harness.runner.run import Observer, Run
from harness.spec import Spec, values

Model = str | Callable[..., Any] | None

_MOST_WINDOWS_BILLED = 20
_SECONDS_FOR_THE_REPORT = 15
_SHARE_FOR_THE_REPORT = 0.1


async def measure(address: str | None, model: Model, options: dict[str, Any], observer: Observer) -> Run:
    """Run a check."""
    seconds = values.parse(values.Seconds, options.get("max_time") or USUAL_SECONDS, "--max-time")
    deadline = Deadline(seconds, kept_back=min(_SECONDS_FOR_THE_REPORT, _SHARE_FOR_THE_REPORT * seconds))
    async with Deadline(seconds).enforced():  # The runner's own does not cover the reading of the server's pages.
        spec, make_plan = await _prepare(address, model, options | {"max_time": seconds})
        return await measuring.measure(spec, observer, deadline=deadline, make_plan=make_plan)


async def forecast(address: str | None, model: Model, options: dict[str, Any]) -> Forecast:
    """Forecast a check. It reads the pages on which a server tells of itself, and sends no prompt."""
    return await measuring.forecast(*await _prepare(address, model, options))


async def _prepare(address: str | None, model: Model, options: dict[str, Any]) -> tuple[Spec, PlanMaker]:
    if address and options.get("base_url"):
        raise InputError("Give the address once: by itself, or as --base-url.")
    address = address or options.get("base_url")
    if address and not callable(model):
        model, base_url = await find_the_model(address, model, options)
        options = options | {"base_url": base_url}
    if not model:
        raise InputError("Give a server's address, as in `ucurve check http://localhost:8000`, or --model.")

    spec = Spec(**{"retries": 1} | options | {"model": model, "plan": Check.name, "task": Check.name})
    provider = make_provider(spec)
    prices = Prices(provider)
    reported = (await provider.open()).window if address and provider.is_remote else None
    window = spec.window or reported or prices.window
    usual: dict[str, Any] = {"stream": True} if provider.is_remote else {}
    if spec.out:
        usual["fresh"] = True
    if prices.known:  # So that the forecast can give a ceiling.
        usual["max_input_tokens"] = _MOST_WINDOWS_BILLED * (window or USUAL_WINDOW)
    spec = spec.replace(**{name: value for name, value in usual.items() if not spec.is_given(name)})
    return spec, partial(Check, window=window)
