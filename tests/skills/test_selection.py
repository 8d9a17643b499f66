import json
import random
from dataclasses import replace

import pytest
from langchain_core.embeddings import Embeddings

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillIndex, link_path, load_skills, merge_skills
from openclaw_skill.skills.links import link_learned, links_of
from openclaw_skill.skills.scope import calibrated_scope, marks

PDF = Skill("pdf", "Create, merge and split PDF documents.", "Use qpdf.")
REFUNDS = Skill("refunds", "Decide whether an order can be refunded.", "Thirty days.")
TONE = Skill("tone", "The house style.", "Be brief.", metadata={"always": "true"})
STEPS = [
    Skill("unpack", "Decompress rotated archives.", "gunzip", metadata={"subtask": "Unpack the archives"}),
    Skill("count", "Tally matching lines.", "grep -c", metadata={"subtask": "Count the lines by level"}),
    Skill("write", "Save a summary.", "tee"),
    Skill("announce", "Notify the channel.", "message"),
]
PATH = link_path(STEPS, ["Report how many errors each service logged in march.log and post the totals"])
LIKE_PATH = "Report how many warnings each service logged in june.log and post the totals"


def names(skills):
    return [skill.name for skill in skills]


def test_a_lone_skill_is_always_used_unless_it_says_what_it_is_for():
    assert SkillIndex([PDF]).select("What is the capital of Peru?") == (PDF,)
    assert SkillIndex(link_path([PDF], ["Merge two invoices"])).select("What is the capital of Peru?") == ()


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Can I get a refund for my shoes?", ["tone", "refunds"]),
        ("Merging these two PDFs, please", ["tone", "pdf"]),
        ("What is the capital of Peru?", ["tone"]),
        ("", ["tone"]),
        (LIKE_PATH, ["tone", "unpack", "count", "write", "announce"]),
        ("Decompress backup.gz", ["tone", "unpack"]),
    ],
)
def test_a_request_gets_a_path_or_singles_or_nothing(request_text, expected):
    assert names(SkillIndex([PDF, REFUNDS, TONE, *PATH]).select(request_text)) == expected


def test_at_most_three_singles():
    skills = [Skill(f"pdf-{n}", "Handle PDF documents.", str(n)) for n in range(9)]
    chosen = SkillIndex(skills).select("Read this PDF")
    assert len(chosen) == 3 and SkillIndex(reversed(skills)).select("Read this PDF") == chosen


def test_a_follow_up_keeps_the_skills_of_the_latest_request_that_had_some():
    index = SkillIndex([PDF, REFUNDS])
    assert index.select("Yes, go on", ["Sure", "Refund my order", "Split a PDF"]) == (REFUNDS,)


def test_exported_folders_in_any_order_select_the_same(tmp_path):
    skills = [PDF, REFUNDS, TONE, *PATH]
    loaded = list(load_skills(load_skills(skills).save(tmp_path)))
    random.Random(0).shuffle(loaded)
    for request in (LIKE_PATH, "Refund the order and merge the PDF", "Hello"):
        assert SkillIndex(loaded).select(request) == SkillIndex(skills).select(request)


def test_a_path_survives_losing_and_renaming_members():
    skills = [replace(PATH[1], name="zz"), PATH[3], PDF]
    assert names(SkillIndex(skills).select(LIKE_PATH)) == ["zz", "announce"]


def test_a_skill_shared_by_two_paths_has_its_own_place_in_each():
    other = link_path([STEPS[2], PDF], ["Summarise the quarterly sales figures as a booklet"])
    index = SkillIndex(merge_skills([*PATH, *other]))
    assert names(index.select("Summarise the yearly sales figures as a booklet")) == ["write", "pdf"]
    assert names(index.select(LIKE_PATH)) == names(STEPS)


def test_lookup_by_subtask():
    index = SkillIndex([PDF, *PATH])
    assert names(index.for_subtask("Count the lines by host")) == ["count"]
    assert index.for_subtask("Rotate the signing key") == ()


def test_scripts_without_spaces():
    skills = [Skill("refund", "处理订单退款申请"), Skill("weather", "查询城市天气预报")]
    assert names(SkillIndex(skills).select("我想申请退款")) == ["refund"]


def test_a_request_is_found_at_either_end_of_a_long_message():
    data = "1, 2, 3\n" * 50_000
    for request in (f"Refund this order:\n{data}", f"{data}\nRefund this order"):
        assert SkillIndex([PDF, REFUNDS]).select(request) == (REFUNDS,)


def test_requests_never_outgrow_a_skill_file(tmp_path):
    skill = PDF
    rng = random.Random(0)
    for n in range(150):
        request = " ".join("".join(rng.choices("bcdfgklmaiou", k=6)) for _ in range(100))
        skill = link_path([skill, Skill("next", "Next.", str(n))], [request])[0]
    assert len(links_of(skill)) == 150 and len(skill.metadata["selection"]) < 60_000
    assert SkillIndex([skill]).select(request) == (skill,)
    assert load_skills(load_skills(skill).save(tmp_path)) == (skill,)


def test_damaged_links_are_named_and_file_patterns_are_not_links():
    with pytest.raises(InputError, match="pdf has damaged"):
        SkillIndex([replace(PDF, metadata={"paths": '{"a": 1}'})])
    assert names(SkillIndex([replace(PDF, metadata={"paths": "src/**"})]).select("Hello")) == ["pdf"]


class Topics(Embeddings):
    """Finds all texts much alike, as some real models do."""

    def embed_query(self, text):
        topics = (("pdf", "acrobat"), ("refund", "money back"))
        return [3.0, *(float(any(word in text.lower() for word in topic)) for topic in topics)]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def test_embeddings_match_without_shared_words_and_can_still_choose_none():
    index = SkillIndex([PDF, REFUNDS], Topics())
    assert index.select("I want my money back") == (REFUNDS,)
    assert index.select("What is the capital of Peru?") == ()


def test_a_path_holds_no_request():
    [skill] = link_path([PDF], ["Merge the invoices of Ada Lovelace, ada@example.com"])
    assert not any(word in str(skill.metadata).lower() for word in ("merge", "ada", "example"))
    assert links_of(skill).popitem()[1].scope.shares.keys() == marks("merge invoices")


def format_1(skill, step):
    link = {"step": step, "requests": ["Report how many errors each service logged in march.log"]}
    return replace(skill, metadata={**skill.metadata, "paths": json.dumps({"1a2b3c4d": link})})


def test_format_1_paths_are_selected_as_before_and_become_hashes_when_learned_further():
    old = [format_1(STEPS[1], 2), format_1(STEPS[0], 1)]
    assert names(SkillIndex([PDF, *old]).select(LIKE_PATH)) == ["unpack", "count"]
    assert SkillIndex(old[:1]).select("What is the capital of Peru?") == ()
    [further] = learned(old[0], BILLING)
    assert "errors" not in str(further.metadata) and "lines" not in str(further.metadata)
    assert SkillIndex([further]).for_subtask("Count the lines by host") == (further,)


BILLING = [f"Look up the billing code for invoice {n} of customer c{n}" for n in range(30)]
LEGAL = [f"Look up the legal code for clause {n} of contract c{n}" for n in range(30)]
TRIVIA = ["Who painted Guernica?", "Capital of Peru?", "Tallest mountain?", "Capital of Chad?", "Red planet?"]


def learned(skill, requests):
    return link_learned([skill], calibrated_scope(requests[:20], requests[20:25]), group=skill.name)


@pytest.mark.parametrize("embeddings", [None, Topics()])
def test_no_neighbour_changes_where_a_learned_skill_fires(embeddings):
    mine, rng = learned(Skill("mine", "House rules.", "Be exact."), BILLING)[0], random.Random(0)
    vocabulary = " ".join([*BILLING, *LEGAL, *TRIVIA, LIKE_PATH]).split()

    def text():
        return " ".join(rng.sample(vocabulary, 6))

    requests = [*BILLING[25:], *LEGAL, "Write a poem", *(text() for _ in range(50))]
    alone = [bool(SkillIndex([mine]).select(request)) for request in requests]
    assert alone[:36] == [True] * 5 + [False] * 31
    crowd = [PDF, TONE, *PATH, *link_path([REFUNDS], BILLING), format_1(Skill("old", "Old."), 1)]
    for n in range(40):
        crowd.append(Skill(f"billing-code-{n}", text()))
        crowd += learned(Skill(f"other-{n}", "Other."), rng.choice([BILLING, LEGAL, TRIVIA]))
    index = SkillIndex([mine, *crowd], embeddings)
    assert [mine in index.select(request) for request in requests] == alone
    assert mine in index.select("And split the PDF", [BILLING[-1]])


def test_requests_with_nothing_in_common_give_a_skill_that_is_always_used():
    [skill] = learned(Skill("quiz", "Answers briefly."), TRIVIA)
    assert SkillIndex([skill, PDF]).select("Longest river?") == (skill,)
    assert SkillIndex([skill, PDF]).select("Split a PDF") == (skill, PDF)


@pytest.mark.parametrize("count", [2, 3, 5, 12, 40, 200])
def test_a_record_misses_few_unseen_requests_of_its_kind(count):
    rng, misses = random.Random(count), []
    vocabulary = ["".join(rng.choices("bcdfgklmaiou", k=7)) for _ in range(400)]
    for _ in range(30):
        template, skew = rng.sample(vocabulary, rng.randrange(4)), rng.uniform(0.5, 1.5)
        weights, length = [rank**-skew for rank in range(1, 401)], rng.randrange(1, 9)
        texts = [
            " ".join(template + rng.choices(vocabulary, weights, k=length)) for _ in range(2 * count + 40)
        ]
        scope = calibrated_scope(texts[:count], texts[count : 2 * count])
        index = SkillIndex(link_learned([PDF], scope, "group"))
        misses += [not index.select(text) for text in texts[2 * count :]]
    assert sum(misses) / len(misses) < 0.03


def test_an_optimized_skill_is_still_for_what_its_author_described():
    [skill] = learned(REFUNDS, BILLING)
    assert SkillIndex([skill]).select("Can I get a refund for my shoes?") == (skill,)
    assert SkillIndex([skill]).select("Decide on a name for my cat") == ()


@pytest.mark.parametrize("always", ["true", "false"])
@pytest.mark.parametrize("others", [[], [PDF]])
def test_a_manual_only_skill_is_used_only_when_it_is_named_as_a_command(always, others):
    keys = {"always": always, "disable-model-invocation": "true"}
    deploy = Skill("deploy", "Deploy the production site.", "Ship it.", metadata=keys)
    index = SkillIndex([deploy, *others])
    for request in ("Why is the production site slow?", "deploy", "cat /deploy/log ./deploy.sh", "/deployer"):
        assert index.select(request) == ()
    for request in ("/deploy", "/deploy staging", "Please run $deploy."):
        assert index.select(request) == (deploy,)
    assert index.for_subtask("Deploy the production site") == ()
