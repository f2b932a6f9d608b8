"""The task `cloze`: fair questions from any material, which only reading can answer."""

import re
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path
from random import Random

import pytest

import harness
from haystacks.prose import Prose
from tests import reader
from tests.calls import count
from tests.conftest import ROOT, SHARED, measure, needs_shared_data, outcomes, trials
from tests.one_slot import OneSlot
from tests.test_agent import built

ALPHABETS = {
    "Russian": "бвгдклмнпрст аеиоуыя",
    "Arabic": "بتجحدرسصعفقكلمن اوي",
    "Hindi": "कगचजतदनपबमरलस ािीुेो",
    "Thai": "กขคงจชดตนบปมรลส าะ",
    "Chinese": "山水木火土金日月人口天地风云 花草鸟鱼春夏秋冬东南西北",
}


def made_up(language):
    """Sentences in a language's script, with no digits."""
    rng, (consonants, vowels) = Random(0), ALPHABETS[language].split()
    words = ["".join(rng.choice(consonants) + rng.choice(vowels) for _ in range(rng.randint(1, 4))) for _ in range(900)]
    space, stop = {"Chinese": ("", "。"), "Thai": ("", "\n"), "Hindi": (" ", "। ")}.get(language, (" ", ". "))
    sentences = (
        [*rng.sample(words, 5), (rng.choice(words) + rng.choice(words)).capitalize(), *rng.sample(words, 3)]
        for _ in range(500)
    )
    return "".join(space.join(sentence) + stop for sentence in sentences)


def function(number, rng):
    verb, noun = rng.choice(["load", "sort", "weigh", "label"]), rng.choice(["crates", "barrels", "parcels", "sacks"])
    return (
        f"def {verb}_{noun}_{number}(bay, limit={rng.randint(100, 9999)}):\n"
        f'    found = bay.{noun}_in(aisle={number}, state="pending")\n'
        f"    return found[: limit * {number}] or bay.wait({rng.uniform(10, 99):.2f})\n\n\n"
    )


def material(kind="prose"):
    if kind == "real code":
        return str(ROOT / "harness/stats")
    rng = Random(1)
    texts = {
        "prose": lambda: "".join(islice(Prose(0).blocks(0), 60)),
        "log": lambda: "".join(
            f"worker {n} took {rng.randint(100, 9999)} ms for {rng.getrandbits(32):08x}\n" for n in range(900)
        ),
        "code": lambda: "".join(function(n, rng) for n in range(200)),
        "one line": lambda: " ".join(f"and then crate {rng.randint(1000, 99999)} went to bay {n}" for n in range(900)),
    }
    Path("own.txt").write_text(texts[kind]() if kind in texts else made_up(kind), "utf-8")
    return "own.txt"


def parts_of(prompt):
    text, _, question = prompt.rpartition("\nQuestion: ")
    return text, *question.split("\n")[1].split("_____")


def candidates(prompt):
    """All that stands in the blank, in any line that fits the question."""
    text, before, after = parts_of(prompt)
    blank = "(.{1,64}?)" if before and after else r"([\w.,]{1,64}|.{4})"
    return re.findall(re.escape(before) + blank + re.escape(after), text)


def whole_line(prompt):
    """A reader that finds the line, and quotes it."""
    text, before, after = parts_of(prompt)
    pattern = re.escape(before) + (".{1,64}?" if before and after else r"\S{1,64}") + re.escape(after)
    return (re.findall(pattern, text) or ["It is not there."])[0]


@pytest.mark.parametrize("kind", ["prose", "code", "real code", "log", "one line", *ALPHABETS])
def test_one_line_fits_the_question_and_its_value_is_fresh_and_nowhere_else(kind):
    haystack = material(kind)
    files = Path(haystack).rglob("*.py") if kind == "real code" else [Path(haystack)]
    original = "".join(file.read_text("utf-8") for file in files)
    for trial in built(task="cloze", haystack=haystack, lengths="1k,5k", trials=4):
        (value,), (text, before, after) = trial.truth.answers, parts_of(trial.text)
        assert len(candidates(trial.text)) == 1
        assert (text.count(before + value + after), trial.text.count(value)) == (1, 1)
        assert before + value + after not in original
        end = re.escape(after) or r"(?:\W|$)"
        replaced = re.findall(f"(?={re.escape(before)}(.{{1,64}}?){end})", original)
        assert script_of(value) in map(script_of, replaced) or not before
        assert trial.prompt_tokens == count(trial.text)
        assert 0 <= trial.point.length - trial.prompt_tokens <= 50
        # Real code may have long stretches with no value in them.
        assert abs(trial.actual_depth - trial.point.depth) <= 0.05 + 400 / trial.point.length or kind == "real code"


def script_of(value):
    return unicodedata.name(value.lstrip("_")[0]).split()[0]


@pytest.mark.parametrize("kind", ["prose", "real code", "Hindi", "Russian"])
def test_a_reader_that_quotes_the_line_always_hits(kind):
    assert measure(task="cloze", model=whole_line, haystack=material(kind), lengths="1k,4k", trials=6).accuracy == 1


def test_a_reader_may_quote_more_of_a_long_line_than_the_question_shows():
    rng = Random(0)
    fields = (" ".join(f"{name}={rng.randint(1000, 99999)}" for name in "abcdefghijklm") for _ in range(200))
    Path("own.txt").write_text("\n".join(fields))

    def quote(prompt):
        found = whole_line(prompt)
        return next((line for line in parts_of(prompt)[0].splitlines() if found in line), found)

    assert measure(task="cloze", model=quote, haystack="own.txt", lengths="3k", trials=6).accuracy == 1


def test_a_blank_is_one_field_of_a_table_and_no_part_of_a_date_or_an_address():
    rng = Random(0)
    numbers = ((rng.randint(100, 999), rng.uniform(100, 999), rng.randint(100, 9999)) for _ in range(400))
    rows = (f"2024-03-04,10.0.120.{one % 255},{one},{two:.2f},{three}" for one, two, three in numbers)
    Path("own.csv").write_text("\n".join(rows))
    for trial in built(task="cloze", haystack="own.csv", lengths="4k", trials=6):
        assert trial.truth.answers[0] in trial.truth.evidence.split(",")[2:]


def test_numbers_keep_their_look():
    rng = Random(0)
    lines = (
        f"In {rng.randint(1900, 1999)} shed {n} sold {rng.randint(1000, 9999):,} eggs at ٣{rng.choice('٤٥٦')}٧ fils.\n"
        for n in range(90)
    )
    Path("own.txt").write_text("".join(lines), "utf-8")
    text = built(task="cloze", haystack="own.txt", lengths="1500", trials=1)[0].text
    whole = re.findall(r"^In .*fils\.$", text.rpartition("Question")[0], re.MULTILINE)
    assert all(
        re.fullmatch(r"In (1[5-9]|20)\d\d shed \d+ sold [1-9],[0-9]{3} eggs at [٠-٩]{3} fils\.", each) for each in whole
    )
    assert sum(each not in Path("own.txt").read_text("utf-8") for each in whole) > len(whole) / 4


def test_a_line_that_the_material_has_twice_is_never_asked():
    twice = "".join(f"The old rule {n} allows {n * 7 + 1000} crates a day.\n" for n in range(40))
    once = "".join(f"The new plan {n} allows {n * 11 + 5000} boxes a week.\n" for n in range(40))
    Path("own.txt").write_text(twice + once + twice)
    longest = [trial for trial in built(task="cloze", haystack="own.txt", trials=9) if trial.point.length > 1300]
    assert longest
    assert all(len(candidates(trial.text)) == 1 for trial in longest)


def blindly(pick, pattern):
    return lambda prompt: pick(re.findall(pattern, parts_of(prompt)[0]) or ["none"])


def foreign(pick):
    """It knows the material by heart, and so sees every swap."""

    def read(prompt):
        known = set(re.findall(r"\w[\w,]*\w", Path("own.txt").read_text()))
        text = parts_of(prompt)[0].partition("\n\n")[2]
        return pick([word for word in re.findall(r"\w[\w,]*\w", text)[:-1] if word not in known] or ["none"])

    return read


PICKS = {
    "last": lambda values: values[-1],
    "first": lambda values: values[0],
    "commonest": lambda values: Counter(values).most_common(1)[0][0],
    "all": lambda values: "; ".join(sorted(values)),
}
BLIND = {
    **{
        f"{name} {pattern}": blindly(pick, pattern)
        for name, pick in PICKS.items()
        for pattern in (r"\b\d{6}\b", r"\d[\d,]{3,}", r"(?<=[a-z] )[A-Z][a-z]{5,}")
    },
    "all that is foreign": foreign(PICKS["all"]),
    "the last that is foreign": foreign(PICKS["last"]),
    "echo": reader.echo,
    "the end of the text": lambda prompt: parts_of(prompt)[0][-280:],
    "the question": reader.repeat_question,
}


@pytest.mark.parametrize("blind", BLIND)
def test_no_blind_reader_scores(blind):
    run = measure(task="cloze", model=BLIND[blind], haystack=material(), lengths="1k,2k", trials=4)
    assert (run.scored, run.accuracy) == (24, 0)


def test_knowing_the_material_by_heart_is_of_no_use():
    haystack = material()
    original = Path(haystack).read_text()
    by_heart = lambda prompt: whole_line(original + prompt[prompt.rindex("\n\nQuestion") :])  # noqa: E731
    assert measure(task="cloze", model=by_heart, haystack=haystack, trials=9).accuracy == 0


def test_each_text_is_read_once(server):
    slot = OneSlot(server, lambda prompt, _: whole_line(prompt))
    options = {"base_url": server.url, "task": "cloze", "haystack": material(), "lengths": "2k,8k", "haystacks": 3}
    spec = harness.Spec(model="openai:m", **options)
    forecast, run = harness.forecast(spec), harness.run(spec)
    assert run.accuracy == 1
    assert run.read_tokens == sum(slot.read) < run.input_tokens / 10
    assert forecast.read_tokens == pytest.approx(run.read_tokens, rel=0.1)


def test_a_search_a_gate_and_an_audit_take_it(server):
    options = {"task": "cloze", "haystack": material()}
    assert harness.fit(harness.run("sim:floor=1", max_length="8k", **options)).to_dict()["effective_length"]["low"]
    old, new = (harness.Spec(model=model, lengths="4k", **options) for model in ("sim:floor=1", "sim:floor=0"))
    assert harness.gate(old, new).verdict == "regression"
    audit = harness.audit(harness.Spec(model=whole_line, lengths="2k", trials=3, out="run", **options))
    answers = [record["expected"] for record in trials()]
    assert (outcomes(), len(set(answers)) > 0.9 * len(answers), audit.verdict != "fault") == ({"hit"}, True, True)


def test_the_usual_lengths_stop_where_the_material_ends():
    Path("own.txt").write_text("".join(islice(Prose(0).blocks(0), 25)))
    lengths = sorted({trial.point.length for trial in built(task="cloze", haystack="own.txt", trials=1)})
    assert lengths[:2] == [1000, 4000]
    assert lengths[2:] == [pytest.approx(count(Path("own.txt").read_text()), abs=100)]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("It is Monday.", "", "too few lines"),
        ("The crate 48213 went to Hillcrest today.\n" * 900, "", "too few lines"),
        ("".join(f"it was {'so ' * (n % 40)}very {'cold ' * (n // 40)}that day.\n" for n in range(400)), "", "too few"),
        ("".join(islice(Prose(0).blocks(0), 9)), "--lengths 16k", "cloze cannot repeat it"),
        ("".join(islice(Prose(0).blocks(0), 9)), "--lengths 100", "The least length that works"),
    ],
    ids=["short", "repeated", "no values", "too long", "too short"],
)
def test_material_that_cannot_serve_is_refused(cli, text, flags, cause):
    Path("own.txt").write_text(text)
    result = cli(f"run --model sim --task cloze --haystack own.txt {flags}")
    assert (result.code, cause in " ".join(result.err.split()), Path("runs").exists()) == (2, True, False)


def test_it_needs_material_and_qa_points_to_it(cli):
    questions = ROOT / "examples/questions.csv"
    assert "--haystack PATH" in " ".join(cli("run --model sim --task cloze").err.split())
    assert "--task cloze" in " ".join(cli(f"run --model sim --task qa --corpus {material()}").err.split())
    few = cli("run --model sim --task qa --documents 3 --trials 50 --dry-run --questions", questions)
    search = cli("limit --model sim --task qa --max-length 8k --threshold 0.7 --precision 0.02 --questions", questions)
    assert all("--task cloze" in " ".join(result.text.split()) for result in (few, search))


@needs_shared_data
@pytest.mark.slow
def test_real_pdfs():
    run = measure(task="cloze", model=whole_line, haystack=str(SHARED / "documents"), lengths="2k,30k", trials=20)
    assert run.accuracy == 1


def test_code_with_long_words_can_be_cut_to_any_length():
    lines = (f"    edge = np.maximum(primacy * np.exp(-((depth / {n / 7:.2f}) ** 2)), {n})\n" for n in range(300))
    Path("own.py").write_text("".join(lines))
    lengths = list(range(1000, 1060))
    prompts = built(task="cloze", haystack="own.py", lengths=lengths, depths="50", trials=1)
    assert sorted(trial.point.length for trial in prompts) == lengths
