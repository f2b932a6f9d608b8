"""What a newcomer meets: a short --help, and errors that say what was probably wanted."""

import asyncio
import re

import pytest

import harness
from harness.cli import every_command
from harness.cli.help import MOST_NEEDED

COMMANDS = every_command()


def listed(text):
    return re.findall(r"^│[ *]+(--[a-z-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_and_help_all_is_whole(cli, command):
    short, whole = cli(f"{command} --help"), cli(f"{command} --help-all")
    flags = {option.opts[0] for option in COMMANDS[command].params if option.opts[0].startswith("--")}
    assert short.code == whole.code == 0
    assert "--help" in listed(short.out) and len(listed(short.out)) <= 25
    assert set(listed(whole.out)) >= flags
    assert "--help-all" in short.out or listed(short.out) == listed(whole.out)
    assert "<bool>" not in whole.out


@pytest.mark.parametrize("command", MOST_NEEDED)
def test_the_most_needed_options_come_first(cli, command):
    flags = {option.name: option.opts[0] for option in COMMANDS[command].params}
    needed = [flags[name] for name in MOST_NEEDED[command]]
    for switch in ("--help", "--help-all"):
        assert listed(cli(f"{command} {switch}").out)[: len(needed)] == needed


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("run --model sim --lenghts 8k", "Did you mean --lengths?"),
        ("run --model sim --url http://127.0.0.1:9", "Did you mean --base-url?"),
        ("run --model sim --temperature 0", "Did you mean --param?"),
        ("limit --model sim --lengths 8k", "Did you mean --max-length?"),
        ("check --context 8k", "Did you mean --window?"),
        ("run --model sim --precision 0.1", "It is an option of `ucurve limit`."),
        ("run --model sim --zebra", "`ucurve run --help-all`"),
        ("run http://127.0.0.1:9", "Only `ucurve check` takes an address alone."),
        ("http://127.0.0.1:9", "Did you mean `ucurve check URL`?"),
        ("chek", "Did you mean `ucurve check`?"),
        ("benchmark", "Did you mean `ucurve run`?"),
        ("run --model gpt-6", "Did you mean openai:gpt-6?"),
        ("run --model claude-x", "Did you mean anthropic:claude-x?"),
        ("run --model antropic:x", "Did you mean anthropic:x?"),
        ("run --model ollama:qwen3:8b", "Did you mean openai:qwen3:8b, with --base-url?"),
        ("run --model http://127.0.0.1:9", "Give the address as --base-url."),
        ("run --model sim --task fact", "Did you mean facts?"),
    ],
)
def test_an_error_names_what_was_probably_wanted(cli, line, hint):
    result = cli(line)
    assert result.code == 2 and hint in " ".join(result.err.split())


def test_a_key_that_is_typed_as_a_flag_is_not_printed(cli):
    result = cli("run --model sim --api-key=sk-secret")
    assert "Did you mean --api-key-env?" in result.err and "sk-secret" not in result.text


def test_a_value_may_look_like_a_flag_or_an_address(cli):
    assert cli("run --model sim --dry-run --system --zebra --label http://127.0.0.1:9").code == 0


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (lambda: harness.Spec(model="sim", max_time="soon"), "`max_time`"),
        (lambda: harness.Spec(model="sim", max_length=500), "`min_length`"),
        (lambda: harness.run(harness.Spec(model="sim", kv_format="short")), "`kv_format`"),
        (lambda: asyncio.run(harness.run_async(harness.Spec(model="sim", links=7))), "`links`"),
        (lambda: harness.gate("sim", "sim:quality=0.1", max_trials=0), "`max_trials`"),
        (lambda: harness.fit("run", pass_mark=11), "`pass_mark`"),
        (lambda: harness.Spec(model="sim", url="http://127.0.0.1:9"), "'base_url'"),
    ],
)
def test_in_python_an_error_names_the_keyword(call, keyword):
    with pytest.raises(harness.InputError) as raised:
        call()
    assert keyword in str(raised.value) and "--" not in str(raised.value)


def test_on_the_command_line_the_same_error_names_the_flag(cli):
    assert "--max-time" in cli("run --model sim --max-time soon").err


def test_a_command_in_an_error_keeps_its_flags():
    with pytest.raises(harness.InputError, match="`ucurve run --help-all`"):
        harness.Spec(model="sim", zebra=1)
