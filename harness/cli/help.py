"""What --help shows: the few options that most people need. --help-all shows the rest too."""

from dataclasses import fields
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from harness.cli.switches import Switches

HELP_ALL = "--help-all"

_OF_THE_MODEL = ("model", "base_url", "api_key_env", "label")
_OF_A_GRID = ("task", "lengths", "trials", "haystack")
_OF_THE_RUN = ("dry_run", "max_time", "max_cost", "out", "fresh", "as_json")
_OF_THE_MATERIAL = ("task", "haystack", "questions", "corpus")
MOST_NEEDED = {
    "check": ("model", "api_key_env", "max_time", "window", "threshold", "dry_run", "out", "as_json"),
    "demo": ("model", "out", "fresh", "dry_run"),
    "run": (*_OF_THE_MODEL, *_OF_A_GRID, "depths", "stream", "like", *_OF_THE_RUN),
    "limit": (*_OF_THE_MODEL, *_OF_THE_MATERIAL, "max_length", "threshold", "precision", *_OF_THE_RUN),
    "gate": (*_OF_THE_MODEL, *_OF_A_GRID, *_OF_THE_RUN),
    "audit": (*_OF_THE_MODEL, "concurrency", "conditions", "lengths", "trials", *_OF_THE_RUN),
    "liu": (*_OF_THE_MODEL, "documents", "pairs", "trials", *_OF_THE_RUN),
    "rag": (*_OF_THE_MODEL, "questions", "corpus", "documents", "scorer", "judge", *_OF_THE_RUN),
    "rescore": ("scorer", "judge", "judge_base_url", "max_cost"),
}


class CommandWithHelp(TyperCommand):
    """A command with a short --help, and a whole --help-all."""

    shows_every_option = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.shows_every_option = HELP_ALL in args
        return super().parse_args(ctx, ["--help" if word == HELP_ALL else word for word in args])

    def format_help(self, ctx: Any, formatter: Any) -> None:
        by_name = {option.name: option for option in self.params if isinstance(option, TyperOption)}
        first = [by_name[name] for name in MOST_NEEDED.get(self.name or "", ())]
        for option in first:
            option.rich_help_panel = None  # The panel with no name is printed before the others.
        others = [parameter for parameter in self.params if parameter not in first]
        if first and not self.shows_every_option:
            shared = _names_of_the_shared_options()
            others = [parameter for parameter in others if parameter.name not in shared]
            self.epilog = f"`ucurve {self.name} {HELP_ALL}` lists the other options."
        self.params = [*first, *others]
        _show_switches_by_name_alone(self.get_params(ctx))
        super().format_help(ctx, formatter)


class GroupWithHelp(TyperGroup):
    """The list of commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _show_switches_by_name_alone(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _names_of_the_shared_options() -> set[str]:
    """The others are a command's own, or those of a plug-in that the user has named, and are always shown."""
    from harness.spec import known_options  # Not needed for the list of commands.

    return {*known_options({}), *(switch.name for switch in fields(Switches))}


def _show_switches_by_name_alone(parameters: list[Any]) -> None:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
            parameter.secondary_opts = []  # A column for the --no- forms would cut long names short.
