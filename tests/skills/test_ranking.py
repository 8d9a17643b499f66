"""Choosing among hand-written skills, with the real embedding model."""

import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from openclaw_skill.skills import Skill, SkillIndex, SkillSet, link_path, meaning
from openclaw_skill.skills.encoder import Encoder
from openclaw_skill.skills.room import DOUBTFUL_ROOM

SKILLS = [
    Skill("pdf", "Create, merge and split PDF documents.", "Use qpdf to combine or extract pages."),
    Skill(
        "refunds", "Decide whether an order can be refunded.", "Customers may return goods for thirty days."
    ),
    Skill(
        "forecasting", "Analyse time series: trends, seasonality and forecasts.", "Fit ARIMA to the series."
    ),
    Skill(
        "release",
        "Our way of doing it.",
        "To publish a version, bump the changelog, tag it and upload to PyPI.",
    ),
]


def names(skills):
    return [skill.name for skill in skills]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I want my money back for these shoes", ["refunds"]),
        ("Predict next year's monthly sales from the history", ["forecasting"]),
        ("Tag 1.4 and upload it to PyPI", ["release"]),
        ("请合并这两个PDF", ["pdf"]),
        ("What time is it in Tokyo?", []),
        ("Write a birthday poem for my aunt", []),
        ("Как приготовить борщ?", []),
        ("\ud800 ?", []),
    ],
    ids=ascii,
)
def test_meaning_and_bodies_count_and_one_shared_word_does_not(text, expected):
    assert names(SkillIndex(SKILLS).select(text)) == expected


@pytest.mark.parametrize(
    ("refund", "weather", "asked", "unrelated"),
    [
        ("Оформить возврат денег за заказ", "Прогноз погоды в городе", "Хочу возврат денег", "Напиши стихи"),
        ("处理订单退款申请", "查询城市天气预报", "我想申请退款", "写一首生日诗"),
        (
            "Erstattet Kunden eine Bestellung",
            "Sagt das Wetter voraus",
            "Bestellung stornieren",
            "Schreibe mir Gedichte",
        ),
        (
            "Gestiona el reembolso de un pedido",
            "Consulta el tiempo de hoy",
            "Quiero un reembolso",
            "Escribe dos poemas",
        ),
        (
            "Traite le remboursement des commandes",
            "Donne la météo du jour",
            "Je veux un remboursement",
            "Écris un poème",
        ),
    ],
)
def test_other_languages_are_matched_by_their_words(refund, weather, asked, unrelated):
    index = SkillIndex([Skill("a", refund), Skill("b", weather), *SKILLS[::2]])
    assert (names(index.select(asked)), index.select(unrelated)) == (["a"], ())


def test_whether_a_skill_fits_does_not_depend_on_unrelated_neighbours():
    rng = random.Random(0)
    topics = ["violins", "glaciers", "beekeeping", "pottery", "sailing", "volcanoes", "chess", "origami"]
    crowd = [
        Skill(f"n{n}", f"All about {' and '.join(rng.sample(topics, 2))}.", "In order.") for n in range(60)
    ]
    asked = [
        "Refund it",
        "Where is my order?",
        "Return these goods",
        "Thirty days hath June",
        "Order a pizza",
    ]
    few, many = (SkillIndex([*SKILLS[:2], *others]) for others in ([], crowd))
    fits = [SKILLS[1] in few.select(text) for text in asked]
    assert fits == [SKILLS[1] in many.select(text) for text in asked] and len(set(fits)) == 2


def test_prepared_requests_are_embedded_once_for_every_index(monkeypatch):
    asked, indexes = [f"Refund order {n} for me" for n in range(20)], [SkillIndex(SKILLS[:n]) for n in (2, 3)]
    expected = [[index.select(text) for text in asked] for index in indexes]
    indexes[0].prepare(asked)
    meaning._recent_vectors.cache_clear()
    monkeypatch.delattr(Encoder, "vector")
    assert [[SkillIndex(index.skills).select(text) for text in asked] for index in indexes] == expected


def test_the_nearest_skills_need_not_fit():
    manual = Skill("watch", "Tell the time in Tokyo.", metadata={"disable-model-invocation": "true"})
    index = SkillIndex([*SKILLS, manual, Skill("возврат", "Оформить возврат денег за заказ")])
    assert names(index.nearest("What time is it in Tokyo?", 1)) == ["forecasting"]
    assert names(index.nearest("Хочу возврат", 1)) == ["возврат"]
    assert len(index.nearest("What time is it in Tokyo?", 9)) == len(SKILLS)


def test_overlapping_descriptions_are_paired():
    twin = Skill("pdf-tools", "Merge, split and make PDF files.")
    ((one, other, cosine),) = SkillIndex([*SKILLS, twin]).overlaps()
    assert (one, other) == (SKILLS[0], twin) and 0.75 < cosine < 1


def test_a_long_skill_that_was_only_ranked_has_limited_room_and_is_still_the_same_skill():
    long = replace(SKILLS[1], body=SKILLS[1].body + " Be fair." * 3000)
    (doubtful,) = SkillIndex([long, SKILLS[0]]).select("I want my money back for these shoes")
    assert (doubtful, doubtful.version, doubtful.room) == (long, long.version, DOUBTFUL_ROOM)
    assert doubtful.content != long.content and replace(doubtful).content == long.content
    assert SkillIndex([long, SKILLS[0]]).select("Decide whether this order can be refunded")[0].room is None
    assert SkillIndex([long]).select("Hello")[0].room is None


PROGRAM = """
import sys
from openclaw_skill import SkillIndex, load_skills
from openclaw_skill.errors import FatalError
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print("network"))
{}
try:
    print(*(skill.name for skill in SkillIndex(load_skills(sys.argv[1])).select("Refund order 7")))
except FatalError as error:
    print(error)
"""
ONLY_REQUESTS = """
from openclaw_skill.skills import profiles
del profiles._profile
"""


def started(folder, setup="", **environment):
    command = [sys.executable, "-c", PROGRAM.format(setup), str(folder)]
    settings = os.environ | {key: str(value) for key, value in environment.items()}
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate()[0].strip()


def test_processes_share_one_cache_offline_and_need_none(tmp_path):
    folder, cache = SkillSet(SKILLS).save(tmp_path / "skills"), tmp_path / "cache"
    (home := tmp_path / "home").mkdir()
    both = [started(folder, HF_ASSETS_CACHE=cache, HOME=home) for _ in range(2)]
    assert list(map(output, both)) == ["refunds"] * 2
    assert not list(home.iterdir())  # where the runtime would keep its usage statistics
    assert output(started(folder, ONLY_REQUESTS, HF_ASSETS_CACHE=cache)) == "refunds"
    (database,) = cache.rglob("*.db")
    database.write_bytes(b"damaged" * 1000)
    for place in (cache, database / "no folder"):
        assert output(started(folder, HF_ASSETS_CACHE=place)) == "refunds"


def test_a_missing_model_is_one_clear_line_and_only_where_there_is_something_to_rank(tmp_path):
    def without_model(name, skills):
        folder = SkillSet(skills).save(tmp_path / name)
        return output(started(folder, HF_HUB_CACHE=tmp_path / "none", HF_HUB_OFFLINE=1))

    (line,) = without_model("two", SKILLS[:2]).splitlines()
    assert "Xenova/all-MiniLM-L6-v2" in line and "HF_HOME" in line
    assert without_model("one", SKILLS[:1]) == "pdf"
    linked = [*link_path(SKILLS[1:2], ["Refund order 5"]), *link_path(SKILLS[:1], ["Merge the files"])]
    assert without_model("linked", linked) == "refunds"
