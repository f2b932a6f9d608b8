"""Prints docs/options.md, from the CLI."""

from collections import defaultdict

from harness.cli import MEASURING, every_command

INTRODUCTION = """# Options

This page lists every option. `ucurve COMMAND --help` gives a command's usual ones, and `--help-all` all that it has.
A switch such as `--pack` is turned off by `--no-pack`.

In a TOML spec and in `harness.Spec`, the options have the same names. Some are flags only: `--like`, `--dry-run`,
`--yes`, `--no-report`, `--details`, `--min-accuracy`, `--json` and those of the verdict.
"""


def row(option, *more):
    name = " ".join(filter(None, [option.opts[0], option.metavar]))
    default = option.show_default if isinstance(option.show_default, str) else option.default or ""
    cells = [f"`{name}`", option.help, str(default), *more]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page():
    measuring = [command.function.__name__ for command in MEASURING]
    commands = every_command()
    options = {name: [p for p in command.params if p.opts[0].startswith("--")] for name, command in commands.items()}
    groups = defaultdict(dict)
    for name in sorted(measuring, key=lambda name: -len(options[name])):
        for option in options[name]:
            groups[option.rich_help_panel or "The verdict"].setdefault(option.name, (option, []))[1].append(name)

    lines = [INTRODUCTION]
    for group, members in groups.items():
        lines += [f"## {group}\n", "| Option | Meaning | Default | Commands |", "|---|---|---|---|"]
        lines += [
            row(option, "all" if len(users) == len(measuring) else ", ".join(users))
            for option, users in members.values()
        ]
        lines.append("")
    for name in (name for name in commands if name not in measuring):
        if options[name]:
            lines += [f"## `ucurve {name}`\n", "| Option | Meaning | Default |", "|---|---|---|"]
            lines += [*map(row, options[name]), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
