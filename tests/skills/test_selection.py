import random
from dataclasses import replace

import pytest
from langchain_core.embeddings import Embeddings

from openclaw_skill.errors import InputError
from openclaw_skill.skills import Skill, SkillIndex, link_path, load_skills, merge_skills
from openclaw_skill.skills.links import links_of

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
    assert names(SkillIndex(skills).select("Read this PDF")) == ["pdf-0", "pdf-1", "pdf-2"]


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
    for n in range(150):
        skill = link_path([skill, Skill("next", "Next.", str(n))], [f"{n} " + '"é\\ ' * 900])[0]
    assert len(links_of(skill)) == 150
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
