"""What transformers: does before it needs torch."""

import subprocess
import sys

import pytest

from harness.providers.transformers.prompt import answer_in


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (" 7421\n\nQuestion: What", " 7421"),
        ("\n\n7421\n", "\n\n7421"),
        (" The code is 7421. The harbour", " The code is 7421."),
        (" Dr. Lee of the U.S. Navy\nQ", " Dr. Lee of the U.S. Navy"),
        (" approx. 3.5 metres\n", " approx. 3.5 metres"),
        (' "7421",\n "3fa": "9"', ' "7421",'),
        (" They are:\n1. 7421\n2. 8810\n\nQuestion: W", " They are:\n1. 7421\n2. 8810"),
        ("北京。上", "北京。"),
        (" 7421", None),
        (" The code is 7421.", None),
        ("\n- 7421\n-", None),
        ("\n1. 7421\n2", None),
    ],
)
def test_where_a_base_models_answer_ends(text, answer):
    assert answer_in(text) == answer


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model sim --attention", "It is for the model transformers"),
        ("--model sim --cure calibrate", "--cure does not apply"),
        ("--model transformers:a/b --sort-rounds 2", "goes with --cure attention-sort"),
        ("--model transformers:a/b --param temperature=1", "decodes greedily"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, flags, cause):
    result = cli(f"run {flags}")
    assert result.code == 2 and cause in result.err


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = cli("run --model transformers:a/b --tokenizer o200k_base")
    assert result.code == 2 and "pip install 'ucurve[transformers]'" in result.err


def test_another_model_does_not_import_torch():
    code = "import harness, sys; harness.run(harness.Spec(model='sim', trials=1)); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
