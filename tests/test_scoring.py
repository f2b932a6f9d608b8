import asyncio

import pytest

import harness
from harness.client.knowledge import ServerKnowledge
from harness.core.messages import Message
from harness.core.trial import Point, Reply, Trial, Truth
from harness.runner.transcribing import answered
from harness.scoring import make_scorer, outcomes
from harness.scoring.text import normalise
from tests.conftest import measure

NEEDLE = "The berth number of the vessel Orrin is 482913."
PROMPT = f"Read this.\n\n{'The tide comes in and goes out again. ' * 20}{NEEDLE} {'All is calm. ' * 30}\n\nWhich berth?"


def judge(reply, answer="482913", scorer="match", decoys=(), **fields):
    truth = Truth((answer,), NEEDLE, dict.fromkeys(decoys, 0.5))
    trial = Trial(
        Point("needle", None, 300, "tokens", 0.5, 0), (Message("user", PROMPT),), truth, 300, max_output_tokens=99
    )
    stored = answered(trial, Reply(reply, input_tokens=300, **fields), 99, ServerKnowledge())
    return asyncio.run(outcomes.score(stored, make_scorer(scorer, harness.Spec(model="sim")))).outcome


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *(("482913", reply) for reply in ("482913", "It is berth 482913, per the text.", "482,913", "482\u202f913")),
        *(
            ("482913", reply)
            for reply in ("编号是482913。", "４８２９１３", "- 482913", "berth-482913", "_482913_", "No.482913")
        ),
        ("482913", "The answer—482913."),
        ("482913", NEEDLE),
        ("482913", f"{NEEDLE} " * 12),
        ("482913", "<think>771204?</think>\n482913"),
        ("KV-482913", "KV\u2011482913"),
        ("KV-482913", "**KV**-482913"),
        ("O'Neill", "O’Neill"),
        ("Dolores Park", "in dolores\npark."),
        ("Žďár", "Je to Z\u030cd\u030ca\u0301r."),
        ("王小明", "答案是王小明先生"),
        ("771210", r"\boxed{771{,}210}"),
        ("569689", r"569\,689"),
        ("479854", "٤٧٩٨٥٤"),
        ("7341", "7341kg"),
        ("10:30", "at 10:30am"),
        ("snake_case", r"snake\_case"),
        ("राम", "उसका नाम राम है"),
        ("482913", "482913✔️"),
    ],
)
def test_hits(answer, reply):
    assert judge(reply, answer) == "hit"


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *(("4829", reply) for reply in ("148290", "4829.5", "-4829", "It is −4829", "0.4829", "4,829,000", "x4829")),
        ("Ann", "Annabel"),
        ("5", "It is .5"),
        ("7341", "7 341 000"),
        ("341000", "7 341 000"),
        ("7341", "7341k"),
        ("1990", "in the 1990s"),
        ("7341", "7341abc"),
        ("राम", "रामायण"),
        ("राम", "रामा"),
        ("482913", PROMPT),
        ("482913", "Sure! " + " ".join(PROMPT.split())[400:1000]),
        ("482913", "<think>maybe 482913</think>I cannot find it."),
        ("482913", "maybe 482913</think>771204"),
    ],
)
def test_misses(answer, reply):
    assert judge(reply, answer) == "miss"


@pytest.mark.parametrize(
    "form",
    [
        "<think>{}</think>{}",
        "{}</think>{}",
        "<thought>{}</thought>{}",
        "<seed:think>{}</seed:think>{}",
        "[THINK]{}[/THINK]{}",
        "analysisThe text has {}.assistantfinal{}",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "<|channel>thought\n{}<channel|>{}",
        "◁think▷{}◁/think▷{}",
        "<|begin_of_thought|>{}<|end_of_thought|>{}",
        "<|START_THINKING|>{}<|END_THINKING|>{}",
        "Here is my thought process: {}\nHere is my response: {}",
        "{1}<think>{0}</think>",
        "<think>{0}</think>{1}<think>{0}</think> That is all.",
    ],
)
def test_thinking_is_removed_in_every_form(form):
    assert judge(form.format("111222", "482913"), decoys=["111222"]) == "hit"
    assert judge(form.format("482913", "Not found")) == "miss"


YES = [
    "Yes",
    "yes.",
    "**Yes**, both are American.",
    "Yes, there is no limit",
    "Yes - no fee is charged.",
    "Yes, but I don't know when.",
    "Yes, it is false that they differ.",
    "True",
    "The statement is true.",
    "It defaults to `true` in every build.",
    "There is no fee, so yes.",
    "Is it yes or no? Yes.",
    "No. Wait, actually yes.",
    "One might say no, but the answer is yes.",
    "They were.",
    "Yes\n\nQuestion: Is it red?\nAnswer: No",
]
NO = [
    "No",
    "NO!",
    "**No**, they were not",
    "The answer is no.",
    'The answer is "no" because it closed.',
    "Answer:\nNo",
    "No they were not",
    "No—Wood was British.",
    "No\nWood was British.",
    "No [2]",
    "No. 3 of them are closed.",
    "Based on the documents, no.",
    "No, although it is true that both direct.",
    "FALSE",
    "That is not true.",
    "It doesn't.",
    "Yes, both direct, but only one is American. So the answer to your question is no.",
]
NEITHER = [
    "There is no information about that.",
    "There is **no** information about that.",
    "No information is given.",
    "No idea.",
    "There is no IT desk.",
    "No in-house rule says.",
    "No — there is no information about that.",
    "No one knows.",
    "No-one says.",
    "No, I don't know.",
    "It is no longer clear.",
    "See form no. 5.",
    "Yes and no.",
    "Yes/No",
    "Maybe yes, maybe no.",
    "Yes for members, no for guests.",
    "Yes.\nNo.",
    "I cannot answer yes or no.",
    'The answer could be "yes" or "no".',
    "I can't say yes.",
    "I cannot tell whether that is true.",
    "I do not know if this is true.",
    "It was a false alarm.",
]


@pytest.mark.parametrize("reply", [*YES, *NO, *NEITHER])
def test_a_yes_or_a_no_is_scored_by_what_the_reply_concludes(reply):
    hits = {answer for answer in ("Yes.", "TRUE", "No", "false") if judge(reply, answer) == "hit"}
    assert hits == ({"Yes.", "TRUE"} if reply in YES else {"No", "false"} if reply in NO else set())


@pytest.mark.parametrize(
    "reply",
    [
        "According to Document [2], it has 7 cranes",
        "Document [2]",
        "document 2 says seven",
        "Seven (Doc. 2).",
        "Seven, by **Document #2**.",
        "Documents [5] and [2] say seven.",
        "Documents 1, 2 and 5 say seven.",
        "See documents 5 and 2.",
        "It has 7 cranes [2].",
        "It has seven cranes [1, 2].",
        "Seven [5][2]",
        "[2] says that it has 7.",
        "The answer is 7. Source: [2]",
        "The relevant document is [2].",
        "The 2nd document says seven.",
        "根据文档[2]，有7台。",
    ],
)
def test_a_documents_label_is_not_an_answer(reply):
    assert judge(reply, "2") == "miss"


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *(("2", reply) for reply in ("2", "[2]", "**[2]**.", "The answer is [2].", "It has 2 cranes [5]", "2 [2]")),
        ("2", "According to Document [2], it has 2 cranes."),
        ("2", "According to Document 5, 2 cranes."),
        ("2", "In documents 3 and 5, 2 cranes are listed."),
        ("2", "You need 2 documents."),
        ("482", "It is booking reference 482."),
        ("1974", "By the document 1974 was the year."),
        ("482913", "I found [482913] in it."),
        ("Document 7", "Fill in document 7 [2]."),
    ],
)
def test_an_answer_beside_a_label_is_a_hit(answer, reply):
    assert judge(reply, answer) == "hit"


@pytest.mark.parametrize("scorer", ["substring", "liu", "ruler"])
def test_other_scorers_know_no_conclusions_or_labels(scorer):
    assert judge("There is no information.", "no", scorer) == judge("Document [2]", "2", scorer) == "hit"


def test_a_long_run_of_combining_marks_is_cut_before_it_is_normalised():
    """Normalising such a run takes time that grows with the square of its length."""
    reply = "a" + "\u0301\u0323" * 40_000 + " 482913"
    assert len(normalise(reply)) < 100
    assert judge(reply) == "hit"


def test_unfinished_thinking_is_not_an_answer():
    assert judge("<think>maybe 482913") == "error"
    assert judge("<think>maybe 482913", hit_output_cap=True) == "output_limit"
    assert judge("<think>hm</think>The berth is 48", hit_output_cap=True) == "output_limit"
    assert judge("Berths are places where", hit_output_cap=True, output_tokens=99) == "miss"


@pytest.mark.parametrize("reply", ["111222", "482913 or 111,222", "111222,333444,482913,555666"])
def test_a_decoy_spoils_the_reply(reply):
    assert judge(reply, decoys=["111222", "333444", "555666"]) == "decoy"


def test_refusals():
    assert judge("I'm sorry, but I can’t help with that.") == judge("", refused=True) == "refused"


@pytest.mark.parametrize(
    ("scorer", "answer", "reply", "outcome"),
    [
        ("substring", "4829", "148290", "hit"),
        ("exact", "482913", " 482913.\n", "hit"),
        ("exact", "482913", "It is 482913", "miss"),
        ("exact", "5", ".5", "miss"),
        ("exact", "5", "...5.", "hit"),
        ("regex", r"48\d+13", "berth 482913", "hit"),
        ("liu", "The Who", "it was WHO!", "hit"),
        ("liu", "The Who", "Sure:\nThe Who", "miss"),
        ("liu", "*", "anything", "hit"),
    ],
)
def test_other_scorers(scorer, answer, reply, outcome):
    assert judge(reply, answer, scorer) == outcome


@pytest.mark.parametrize(
    ("answer", "cause"), [(" ", "empty"), ("**", "empty"), ("the", "also in"), ("Paris", "also in")]
)
def test_an_answer_that_proves_nothing_is_refused(answer, cause):
    with pytest.raises(harness.InputError, match=cause):
        measure(needle="It is in Paris.", question="Is it in Paris?", answer=answer)


def test_a_value_that_is_in_the_filler_is_drawn_again(tmp_path):
    first = harness.load(measure(trials=1)).query("depth == 0")["expected"].item()
    (tmp_path / "filler.txt").write_text(f"The total was {int(first):,} that year. " * 50)
    again = harness.load(measure(trials=1, haystack="filler.txt", out="again"))
    assert first not in set(again.dropna(subset="depth")["expected"])
