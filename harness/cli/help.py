"""How --help is laid out: the few options that most people need come first."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

_OF_THE_MODEL = ("model", "base_url")
_OF_THE_RUN = ("dry_run", "max_cost", "out")
MOST_NEEDED = {
    "demo": ("model", "out"),
    "run": (*_OF_THE_MODEL, "task", "lengths", "trials", *_OF_THE_RUN),
    "limit": (*_OF_THE_MODEL, "max_length", "task", "questions", "corpus", *_OF_THE_RUN),
    "gate": (*_OF_THE_MODEL, "label", "task", "lengths", "trials", *_OF_THE_RUN),
    "audit": (*_OF_THE_MODEL, "concurrency", "lengths", *_OF_THE_RUN),
    "liu": (*_OF_THE_MODEL, "documents", "pairs", "trials", *_OF_THE_RUN),
    "rag": (*_OF_THE_MODEL, "questions", "corpus", "documents", *_OF_THE_RUN),
    "rescore": ("scorer", "judge"),
}


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        by_name = {option.name: option for option in self.params if isinstance(option, TyperOption)}
        first = [by_name[name] for name in MOST_NEEDED.get(self.name or "", ())]
        for option in first:
            option.rich_help_panel = None  # The panel with no name is printed before the others.
        self.params = [*first, *(parameter for parameter in self.params if parameter not in first)]
        _show_no_type_for_switches(self.get_params(ctx))
        super().format_help(ctx, formatter)


class CommandGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _show_no_type_for_switches(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _show_no_type_for_switches(parameters: list[Any]) -> None:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
