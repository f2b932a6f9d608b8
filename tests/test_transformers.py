"""transformers:, its attention and its cures, against what the library gives by its slow and plain way."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.core.trial import Point, Span
from harness.providers.transformers import cures
from harness.providers.transformers.prompt import Prompt
from harness.runner.experiment import Experiment
from tests.conftest import ROOT, measure, outcomes, records, trials

pytestmark = pytest.mark.transformers

TUNED, BASE, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M", "google/flan-t5-small"
PAIRS = {"task": "kv", "kv_format": "short", "pairs": 6, "lengths": "1k,4k,16k", "trials": 1, "max_output_tokens": 8}
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
KINDS = {
    "llama": SIZES | {"num_key_value_heads": 2},
    "mistral": SIZES | {"num_key_value_heads": 2, "sliding_window": 60},
    "lfm2": SIZES | {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"] * 2},
    "gpt2": {"n_embd": 32, "n_layer": 4, "n_head": 4, "n_positions": 1024},
}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Makes a model of a kind, with random weights that are large enough for its attention to be uneven."""
    import torch
    import transformers

    def make(kind="llama"):
        folder = tmp_path_factory.getbasetemp() / kind
        if not folder.exists():
            torch.manual_seed(0)
            tokenizer = transformers.AutoTokenizer.from_pretrained(TUNED)
            tokens = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
            config = transformers.AutoConfig.for_model(kind, initializer_range=0.4, **tokens, **KINDS[kind])
            model = transformers.AutoModelForCausalLM.from_config(config)
            model.generation_config.update(do_sample=True, temperature=2.0, repetition_penalty=1.5)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return folder

    return make


class Plainly:
    """The library alone: every weight of the attention, and no cache between prompts."""

    def __init__(self, name, kind="AutoModelForCausalLM"):
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = getattr(transformers, kind).from_pretrained(name, attn_implementation="eager", dtype="float32")

    def tokens(self, text):
        if not self.tokenizer.chat_template:
            return self.tokenizer(text, return_tensors="pt").input_ids
        turns = [{"role": "user", "content": text}]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt").input_ids

    def reply(self, text, cap):
        tokens = self.tokens(text)
        output = self.model.generate(tokens, max_new_tokens=cap, do_sample=False, repetition_penalty=1.0)
        start = 0 if self.model.config.is_encoder_decoder else tokens.shape[1]
        return self.tokenizer.decode(output[0, start:], skip_special_tokens=True)

    def attention(self, ids):
        import torch

        with torch.no_grad():
            layers = self.model(torch.tensor([ids]), output_attentions=True).attentions
        return np.mean([layer[0, :, -1].mean(0).numpy() for layer in layers], axis=0)


def engine_and_prompt(folder, **options):
    from harness.providers.transformers.engine import Engine

    engine = Engine(folder, None)
    experiment = Experiment(harness.Spec(model=f"transformers:{folder}", attention=True, **PAIRS | options))
    trial = experiment.build(Point("kv", None, 6, "pairs", 0.4, 0))
    return engine, Prompt.of(trial, engine.tokenizer, {})


def texts_of(prompt):
    return [prompt.text[start:end] for start, end in prompt.parts]


def assert_replies_are_the_librarys(library, cap=8):
    for record in records().values():
        prompt = harness.show("run", record["id"]).trial.text
        assert (record["raw_reply"] or record["reply"]) == library.reply(prompt, cap)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("attention", [False, True])
def test_with_no_cure_the_reply_is_the_librarys_own(tiny, kind, attention):
    assert measure(model=f"transformers:{tiny(kind)}", attention=attention, **PAIRS).complete
    assert_replies_are_the_librarys(Plainly(tiny(kind)))
    reused = max(record["cached_tokens"] / record["input_tokens"] for record in trials())
    assert reused == 0 if kind == "lfm2" else reused > 0.4


@pytest.mark.parametrize("kind", KINDS)
def test_a_pairs_attention_is_that_of_its_tokens_in_the_last_row(tiny, kind):
    measure(model=f"transformers:{tiny(kind)}", attention=True, system='Say "a": "b" nicely. ', **PAIRS)
    [record] = trials(depth=0.4)
    _, prompt = engine_and_prompt(tiny(kind), system='Say "a": "b" nicely. ')
    row = Plainly(tiny(kind)).attention(prompt.ids)

    assert record["attention"] == pytest.approx(
        [row[start:end].sum() for start, end in prompt.tokens_of_parts], abs=1e-4
    )
    decoded = [prompt.tokenizer.decode(prompt.ids[start:end]) for start, end in prompt.tokens_of_parts]
    assert [text.strip(' "') for text in decoded] == [text.strip('"') for text in texts_of(prompt)]
    assert (len(decoded), record["needle_part"]) == (6, 2)
    assert record["expected"] in decoded[2]


def test_no_tensor_grows_with_the_square_of_the_length(tiny):
    from torch.overrides import TorchFunctionMode

    from harness.providers.transformers.engine import Engine

    class Largest(TorchFunctionMode):
        size = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            self.size = max(self.size, result.numel() if hasattr(result, "numel") else 0)
            return result

    sizes = []
    for length in (4096, 8192):
        engine, ids = Engine(tiny(), None), list(range(10, 10 + length))
        with Largest() as largest:
            engine.attention(ids)
            engine.generate(ids, 2, steering=cures.Steering([Span(0, 9), Span(9, 99)], np.zeros(2)))
        sizes.append(largest.size)
    assert sizes[1] <= 2.1 * sizes[0]


def test_sorting_puts_the_documents_in_the_order_of_their_attention(tiny):
    engine, prompt = engine_and_prompt(tiny())
    library = Plainly(tiny())
    expected = prompt
    for rounds in (1, 2):
        row = library.attention(expected.ids)
        means = [row[start:end].mean() for start, end in expected.tokens_of_parts]
        order = [text for _, text in sorted(zip(means, texts_of(expected), strict=True))]
        expected = cures.attention_sort(prompt, engine.attention, rounds).prompt
        assert texts_of(expected) == order != texts_of(prompt)
        assert sorted(expected.text) == sorted(prompt.text)


def test_relevance_is_attention_less_a_dummys_in_the_same_place(tiny):
    engine, prompt = engine_and_prompt(tiny())
    library = Plainly(tiny())
    dummy = engine.tokenizer.encode(cures.DUMMY_DOCUMENT) * 3
    logits = cures.calibrate(prompt, engine.attention).steering.logits
    for logit, (start, end) in zip(logits, prompt.tokens_of_parts, strict=True):
        with_dummy = [*prompt.ids[:start], *dummy[: end - start], *prompt.ids[end:]]
        relevance = (library.attention(prompt.ids) - library.attention(with_dummy))[start:end].mean()
        assert logit * 5e-5 == pytest.approx(relevance, abs=1e-6)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_calibrated_shares_follow_the_relevance_and_keep_their_total_in_the_upper_layers(tiny, kind):
    engine, prompt = engine_and_prompt(tiny(kind))
    documents, logits = prompt.tokens_of_parts, np.array([0.0, 2, -1, 1, 0.5, -3])
    seen = []
    for layer in (module for module in engine.model.modules() if type(module).__name__.endswith("Attention")):
        layer.register_forward_hook(lambda _, __, result: seen.append(result))
    engine.attention(prompt.ids)
    engine.generate(prompt.ids, 1, steering=cures.Steering(documents, logits))
    usual, steered = ([weights[0, :, -1].numpy() for _, weights in step] for step in (seen[-8:-4], seen[-4:]))

    def held(weights):
        return np.stack([weights[:, start:end].sum(1) for start, end in documents], axis=1)

    assert np.allclose(usual[:2], steered[:2], atol=1e-6)
    for weights in steered[2:]:
        shares = held(weights) / held(weights).sum(1, keepdims=True)
        assert np.allclose(shares, np.exp(logits) / np.exp(logits).sum(), atol=1e-5)
    # The first steered layer has the same input as without the cure.
    before, after = usual[2], steered[2]
    assert np.allclose(held(before).sum(1), held(after).sum(1), atol=1e-5)
    assert np.allclose(before[:, documents[-1].end :], after[:, documents[-1].end :], atol=1e-6)
    inside = slice(*documents[1])
    assert np.allclose(before[:, inside] / held(before)[:, [1]], after[:, inside] / held(after)[:, [1]], atol=1e-5)
    assert not np.allclose(seen[-6][0], seen[-2][0], atol=1e-3)


def test_a_document_beyond_a_sliding_window_gets_nothing_and_the_total_is_kept():
    import torch

    from harness.providers.transformers.engine import shared_out

    steering = cures.Steering([Span(0, 2), Span(2, 4)], np.array([5000.0, 0.0]))
    weights = torch.tensor([[0, 0, 0.1, 0.3, 0.6], [0, 0, 0, 0, 1]])
    assert torch.allclose(shared_out(weights, steering), weights)


def test_a_cure_leaves_nothing_behind_for_the_next_prompt(tiny):
    engine, prompt = engine_and_prompt(tiny())
    plain = engine.generate(prompt.ids, 12).text
    steering = cures.calibrate(prompt, engine.attention).steering
    assert engine.generate(prompt.ids, 12, steering=steering).text != plain
    assert engine.generate(prompt.ids, 12).text == plain


@pytest.mark.parametrize(("cure", "times"), [("attention-sort", "2.0"), ("calibrate", "8.0")])
def test_a_cure_is_compared_by_depth_with_its_cost(cli, tiny, cure, times):
    model = f"transformers:{tiny()}"
    measure(model=model, out="plain", **PAIRS)
    measure(model=model, out="cured", cure=cure, **PAIRS)
    assert [record["reply"] for record in trials("plain")] != [record["reply"] for record in trials("cured")]
    assert "give both runs to `ucurve compare`" in cli("fit cured").out
    result = cli("compare plain cured --json").json
    assert {"depth 0%", "depth 40%", "depth 100%"} <= {part["name"] for part in result["slices"]}
    assert result["new_model"] == f"{model} + {cure}"
    warnings = {found["kind"] for found in result["findings"] if found["stage"] == "spoiler"}
    assert warnings <= {"fails_with_no_filler", "every_reply_ran_on"}  # Its weights are random.
    assert any(f"read {times} times the tokens" in found["text"] for found in result["findings"])


def test_documents_are_sorted_under_their_numbers(tiny):
    options = {"task": "qa", "questions": ROOT / "examples/questions.csv", "documents": 3, "cure": "attention-sort"}
    trial = Experiment(harness.Spec(model=f"transformers:{tiny()}", **options)).build(
        Point("qa", None, 3, "documents", 0.5, 0)
    )
    prompt = Prompt.of(trial, Plainly(tiny()).tokenizer, {})
    assert texts_of(prompt)[trial.needle_part] == trial.truth.evidence
    assert f"Document [3]{trial.truth.evidence}\n\nQuestion" in prompt.reordered([0, 2, 1]).text


def test_the_report_draws_attention_by_tenths_beside_recall(cli, tiny):
    line = f"run --model transformers:{tiny()} --attention --task chat --lengths 600 --depths 0,50,100 --trials 2"
    assert "the needle's tenth got" in cli(f"{line} --max-output-tokens 4 --out run").out
    assert Path("run/attention.png").exists()
    assert [trials(depth=depth)[0]["needle_part"] for depth in (0, 0.5, 1)] == pytest.approx([1, 4.5, 8], abs=1.5)
    [attention] = cli("fit run --json").json["attention"]
    needles = [record["attention"][record["needle_part"]] for record in trials()]
    assert attention["misses"]["share"]["estimate"] == pytest.approx(np.mean(needles))
    assert len(attention["others"]["by_depth"]) == 10


def test_a_prompt_is_never_cut(tiny):
    measure(model=f"transformers:{tiny('gpt2')}", lengths="300,1100", trials=1, max_output_tokens=4)
    assert outcomes(length=1100) == {"overflow"}
    assert all(record["input_tokens"] > record["prompt_tokens"] for record in trials(length=300))


def test_no_code_of_a_models_folder_is_run(cli, tiny):
    folder = Path(shutil.copytree(tiny(), "model"))
    (folder / "own.py").write_text("open('ran', 'w')")
    config = json.loads((folder / "config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    result = cli("run --model transformers:model --lengths 300 --out run")
    assert result.code and "no code from the model's repository" in result.err
    assert not Path("ran").exists()


def test_a_cure_needs_documents_or_pairs(cli, tiny):
    result = cli(f"run --model transformers:{tiny()} --cure calibrate --lengths 300")
    assert result.code == 2 and "needle has none" in result.err


def test_a_base_models_reply_ends_with_its_answer():
    measure(model=f"transformers:{BASE}", lengths="300", depths="0,100", trials=2)
    assert "hit" in outcomes()
    library = Plainly(BASE)
    for record in trials():
        run_on = library.reply(harness.show("run", record["id"]).trial.text, 48)
        assert run_on.startswith(record["raw_reply"] or record["reply"])
        assert len(run_on) > len(record["reply"]) + 20
        assert (record["stop_reason"], record["echoed"]) == ("stop", False)


def test_an_encoder_decoder_reads_beyond_its_training_length(cli):
    measure(
        model=f"transformers:{T5}", attention=True, lengths="300,700", depths="0,100", trials=1, max_output_tokens=8
    )
    assert "hit" in outcomes(length=300)
    assert all(record["input_tokens"] > 680 for record in trials(length=700))
    assert all(sum(record["attention"]) == pytest.approx(1, abs=1e-4) for record in trials())
    assert_replies_are_the_librarys(Plainly(T5, "AutoModelForSeq2SeqLM"))
    assert "decoder-only" in cli(f"run --model transformers:{T5} --task kv --pairs 4 --cure calibrate").err


@pytest.mark.parametrize("example", ["base-against-tuned", "encoder-decoder", "cures"])
def test_an_example_study_runs_with_small_models_in_place_of_its_own(cli, tiny, example):
    spec = (ROOT / "examples" / f"{example}.toml").read_text()
    smaller = {"HuggingFaceTB/SmolLM2-360M-Instruct": tiny(), "HuggingFaceTB/SmolLM2-360M": tiny("mistral")}
    for name, stand_in in (smaller | {TUNED: tiny(), "google/flan-t5-base": T5}).items():
        spec = spec.replace(f'transformers:{name}"', f'transformers:{stand_in}"')
    Path("study.toml").write_text(spec)
    result = cli("run study.toml --trials 1 --max-output-tokens 4 --out study --json")
    assert result.code == 0
    assert len(result.json["ranking"]) == spec.count("[[models]]")


def test_compression_on_a_real_model(cli):
    line = f"rag --model transformers:{T5} --documents 3 --trials 2 --compress --min-oracle 0 --out run"
    assert "compression saved" in cli(line, "--questions", ROOT / "examples/questions.csv").out


def test_a_haystack_is_read_once_and_the_speed_is_measured(tiny):
    measure(model=f"transformers:{tiny()}", task="facts", lengths="400,800", trials=1, max_output_tokens=4)
    assert sum(record["input_tokens"] - record["cached_tokens"] for record in trials()) < 900 + 6 * 40
    assert [speed.length for speed in harness.fit("run").speeds if speed.prefill_rate] == [400, 800]
