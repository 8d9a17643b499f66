import os
import shutil
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore

from openclaw_skill.agents import sources, store_skills
from openclaw_skill.agents.chooser import SkillChooser
from openclaw_skill.agents.skill_agent import skill_agent
from openclaw_skill.agents.store_skills import StoreSkills
from openclaw_skill.errors import InputError
from openclaw_skill.skills import Library, Skill, SkillSet
from tests.support.apps import PDF, REFUNDS, ask
from tests.support.models import Scripted, text_of

WEATHER = Skill("weather", "Forecast the weather.", "Look outside.")


@pytest.fixture(params=["folder", "library", "store"])
def place(request, tmp_path):
    """A source, and how to put a skill in it and take one out."""
    if request.param == "folder":
        return tmp_path, lambda s: SkillSet([s]).save(tmp_path), lambda name: shutil.rmtree(tmp_path / name)
    if request.param == "library":
        library = Library(tmp_path)

        def put(skill):
            (library.update if any(s.name == skill.name for s in library) else library.add)([skill])

        return library, put, library.remove
    store = InMemoryStore()
    return store, StoreSkills(store).save, StoreSkills(store).remove


@pytest.fixture
def settled(monkeypatch):
    """Trust every stamp, as with files written long ago."""
    monkeypatch.setattr(sources, "_SETTLING_NANOSECONDS", 0)


@pytest.mark.parametrize("sync", [True, False])
def test_changes_take_effect_on_a_running_thread(place, sync):
    source, put, remove = place
    put(PDF), put(WEATHER)
    model = Scripted(script=lambda messages: text_of([m for m in messages if m.type != "ai"]))
    graph = skill_agent(model, skills=source, checkpointer=InMemorySaver())

    def shown():
        reply = ask(graph, "Refund my order", "thread", sync=sync)["messages"][-1]
        return reply.text.replace("Refund my order", "").strip(), reply.response_metadata["skills"]

    assert shown() == ("", {})
    put(REFUNDS)
    assert shown() == (REFUNDS.body, {"refunds": REFUNDS.version})
    put(changed := replace(REFUNDS, body="Refund within ninety days."))
    assert shown() == (changed.body, {"refunds": changed.version})
    remove("refunds")
    assert shown() == ("", {})


def test_files_survive_every_source(place):
    source, put, _ = place
    put(PDF)
    assert SkillChooser(source).choose(["Merge"]) == (PDF,)


def test_edits_in_place_are_seen_and_nothing_else_is_read_again(tmp_path, settled, monkeypatch):
    chooser = SkillChooser(SkillSet([REFUNDS, PDF, WEATHER]).save(tmp_path / "group").parent)
    assert chooser.choose(["Book a flight"]) == ()
    read, real = [], sources.read_skill
    monkeypatch.setattr(sources, "read_skill", lambda path: read.append(path.parent.name) or real(path))
    (tmp_path / "group/weather/SKILL.md").write_text(
        "---\nname: weather\ndescription: Book flights.\n---\nFly."
    )
    assert chooser.choose(["Book a flight"])[0].body == "Fly."
    (tmp_path / "group/pdf/references/flags.md").write_text("New flags")
    assert chooser.choose(["Merge PDFs"])[0].files["references/flags.md"] == b"New flags"
    assert read == ["weather", "pdf"]


@pytest.mark.parametrize("how", ["in place", "renamed over", "linked"])
def test_in_a_large_folder_an_edit_to_an_unused_skill_is_seen_at_once(tmp_path, settled, how):
    others = [Skill(f"other-{number}", "Sleep.") for number in range(60)]
    folder = SkillSet([REFUNDS, WEATHER, *others]).save(tmp_path / "skills")
    document, draft = folder / "weather/SKILL.md", tmp_path / "draft"
    if how == "linked":
        document.symlink_to(document.rename(document.with_name("first.md")))
    chooser = SkillChooser(folder)
    assert chooser.choose(["Refund"]) == (REFUNDS,)
    text = "---\nname: weather\ndescription: Refund.\n---\n"
    if how == "linked":
        document.with_name("second.md").write_text(text)
        draft.symlink_to(document.with_name("second.md"))
    else:
        (document if how == "in place" else draft).write_text(text)
    if os.path.lexists(draft):
        draft.rename(document)
    assert "weather" in [skill.name for skill in chooser.choose(["Refund"])]


def test_a_skill_saved_in_a_librarys_folder_is_used_and_followed(tmp_path):
    Library(tmp_path).add([PDF])
    chooser = SkillChooser(SkillSet([REFUNDS]).save(tmp_path))
    assert [chooser.choose([request]) for request in ("Merge PDFs", "Refund")] == [(PDF,), (REFUNDS,)]
    (tmp_path / "refunds/SKILL.md").write_text("---\nname: refunds\ndescription: Refund.\n---\nNever.")
    assert chooser.choose(["Refund"])[0].body == "Never."


def test_front_matter_from_a_json_writer(tmp_path):
    (tmp_path / "SKILL.md").write_text('---\nname: joy\ndescription: "Smile \\ud83d\\ude00"\n---\n')
    assert SkillChooser(tmp_path).choose(["Hi"])[0].description == "Smile 😀"


def test_a_skill_written_into_a_folder_that_was_empty(tmp_path):
    (tmp_path / "late").mkdir()
    chooser = SkillChooser(tmp_path)
    assert chooser.choose(["Hi"]) == ()
    (tmp_path / "late/SKILL.md").write_text("---\nname: late\ndescription: Late.\n---\nHere.")
    assert chooser.choose(["Hi"])[0].body == "Here."


@pytest.mark.parametrize(
    "text",
    [
        b"---\nname: unclosed",
        b"\xff\xfe",
        pytest.param(b"---\nname: " + b"[" * 200_000 + b"\n---\n", id="nested"),
        b"---\nname: zz\ndescription: Links.\nmetadata:\n  paths: '{oops'\n---\n",
    ],
)
@pytest.mark.parametrize("in_a_library", [False, True])
def test_a_broken_skill_is_reported_once_and_spares_the_others(tmp_path, caplog, text, in_a_library):
    if in_a_library:
        Library(tmp_path).add([WEATHER])
    SkillSet([REFUNDS, PDF]).save(tmp_path)
    (broken := tmp_path / "zz" / "SKILL.md").parent.mkdir()
    broken.write_bytes(text)
    chooser = SkillChooser(tmp_path)
    assert [chooser.choose(["Refund it"]) for _ in range(3)] == [(REFUNDS,)] * 3
    assert list(chooser.source.problems) == [str(broken)]
    assert len(caplog.records) == 1 and "zz" in caplog.text
    broken.write_text("---\nname: zz\ndescription: Sleep well.\n---\n")
    assert ([s.name for s in chooser.choose(["Sleep"])], chooser.source.problems) == (["zz"], {})


def test_in_a_library_a_repeated_name_is_left_out(tmp_path):
    Library(tmp_path).add([WEATHER])
    SkillSet([REFUNDS, PDF]).save(tmp_path)
    (twin := tmp_path / "zz" / "SKILL.md").parent.mkdir()
    twin.write_text("---\nname: refunds\ndescription: A namesake.\n---\n")
    chooser = SkillChooser(tmp_path)
    assert (chooser.choose(["Refund it"]), list(chooser.source.problems)) == ((REFUNDS,), [str(twin)])


def test_a_store_is_paged_and_other_namespaces_and_broken_items_are_left_out(monkeypatch):
    monkeypatch.setattr(store_skills, "_PAGE", 2)
    source = StoreSkills(store := InMemoryStore())
    source.save([REFUNDS, PDF])
    StoreSkills(store, ("skills", "someone-else")).save(WEATHER)
    store.put(("skills",), "junk", {"text": 1})
    store.put(("skills",), "future", {"format": 2})
    assert source.read() == (PDF, REFUNDS)
    assert list(source.problems) == ["future", "junk"]


async def test_the_graphs_own_async_store():
    model = Scripted(script=lambda messages: messages[0].text)
    async with AsyncSqliteStore.from_conn_string(":memory:") as store:
        await store.setup()
        await store.aput(("skills",), "refunds", store_skills.store_value(REFUNDS))
        state = await skill_agent(model, skills=StoreSkills(), store=store).ainvoke({"messages": "Hi"})
    assert state["messages"][-1].text == REFUNDS.body
    with pytest.raises(InputError, match="no store"):
        await skill_agent(model, skills=StoreSkills()).ainvoke({"messages": "Hi"})
