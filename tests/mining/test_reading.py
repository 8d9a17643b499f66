"""Reading logs, cutting them into interactions, and rebuilding files."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw_skill import InputError, tasks
from openclaw_skill.mining.conversation import Conversation, Exchange, LoggedCall
from openclaw_skill.mining.interactions import Interaction, interactions_in
from openclaw_skill.mining.logs import read_logs
from openclaw_skill.mining.survey import LeadSurvey
from openclaw_skill.mining.task_file import TaskFile
from openclaw_skill.mining.workspace import rebuild
from tests.support.written_logs import bash, read, records, write_log

TURN = ("Count a.csv", read("a.csv", "1\n2\n"), bash("wc -l a.csv", "2 a.csv"), "Two.")


def said_in(folder):
    skipped = Counter()
    return [one.said for found in read_logs(folder, skipped) for one in found.exchanges()], skipped


def write_lines(path, *lines):
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def test_bad_records_are_skipped_and_counted(tmp_path):
    path = write_log(tmp_path, "a", TURN)
    odd = [{"type": "hologram"}, {"type": "user", "message": 3}, [1]]
    path.write_bytes(
        b"\xef\xbb\xbf" + path.read_bytes() + "\r\n".join([*map(json.dumps, odd), '{"type": "us']).encode()
    )
    write_lines(tmp_path / "b.jsonl", *(one | {"version": "3.0.1"} for one in records("b", [TURN])))
    write_lines(tmp_path / "c.jsonl", {"type": "session", "id": "c", "version": 5})
    write_lines(tmp_path / "d.jsonl", {"type": "session_meta", "payload": {"cli_version": "1.0.0"}})
    write_lines(tmp_path / "history.jsonl", {"display": "Count", "sessionId": "a"})
    (tmp_path / "openclaw-agent.sqlite").write_text("not a database")
    assert said_in(tmp_path) == (
        ["Count a.csv"],
        {
            "truncated or broken lines": 2,
            "records of an unknown type": 1,
            "records of an unknown shape": 1,
            "logs of a newer version": 3,
            "files that are no logs": 1,
            "unreadable files": 1,
        },
    )


def test_links_out_of_the_folder_are_not_followed(tmp_path):
    secret = write_log(tmp_path / "other", "b", ("Private", "Yes."))
    write_log(tmp_path / "logs", "a", TURN)
    (tmp_path / "logs/link.jsonl").symlink_to(secret)
    (tmp_path / "logs/folder").symlink_to(secret.parent)
    assert said_in(tmp_path / "logs")[0] == ["Count a.csv"]


def test_a_folder_without_logs_is_a_clear_error(tmp_path, out):
    for folder, message in ((tmp_path, "holds no readable logs of Claude Code"), (out, "no folder of logs")):
        with pytest.raises(InputError, match=message):
            tasks(from_logs=folder, out=tmp_path / "tasks.jsonl", run=out)
    write_lines(tmp_path / "c.jsonl", {"type": "session", "id": "c", "version": 5})
    with pytest.raises(InputError, match="skipped 1 logs of a newer version"):
        tasks(from_logs=tmp_path, out=tmp_path / "tasks.jsonl", run=out)


def test_what_the_programs_put_in_the_users_mouth_is_left_out(tmp_path):
    aside = ("<system-reminder>Be good.</system-reminder>\nGo", "Gone.")
    helper = [one | {"isSidechain": True} for one in records("a", [("Search", "Found.")])]
    write_lines(
        tmp_path / "a.jsonl", *records("a", [aside, ("[Request interrupted by user]", None)]), *helper
    )
    stamped = {"role": "user", "content": [{"type": "text", "text": "[Mon 2026-04-13 09:00 UTC] Hello"}]}
    write_lines(
        tmp_path / "b.jsonl",
        {"type": "session", "id": "b", "version": 3},
        {"type": "message", "message": stamped},
    )
    assert said_in(tmp_path) == (["Go", "Hello"], {})


_VALUES = st.recursive(
    st.none() | st.integers(-2, 2) | st.sampled_from(["", "text", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text"]), inner),
    max_leaves=3,
)


@given(st.data())
def test_no_damage_to_a_record_stops_the_scan(tmp_path_factory, data):
    lines = list(records("a", [TURN, ("No, in words", "Two.")]))
    holder = data.draw(st.sampled_from(lines))
    while True:
        key = data.draw(st.sampled_from(sorted(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or data.draw(st.booleans()):
            break
        holder = holder[key]
    holder[key] = data.draw(_VALUES)
    write_lines((folder := tmp_path_factory.mktemp("logs")) / "a.jsonl", *lines)
    survey = LeadSurvey()
    survey.scan(read_logs(folder, Counter()), TaskFile(folder / "tasks.jsonl"))
    assert survey.read["turns"] >= 1


def wrote(path):
    return [LoggedCall("write", {"path": path, "content": ""})]


@pytest.mark.parametrize(
    ("said", "actions", "together"),
    [
        ("No, use tabs", [], True),
        ("You forgot the header", wrote("b.txt"), True),
        ("Bitte in Großbuchstaben", wrote("a.txt"), True),
        ("Now add a footer", wrote("a.txt"), False),
        ("Thanks. Also sort it", wrote("a.txt"), False),
        ("Write a summary of April, and don't rush", wrote("a.txt"), False),
        ("Draw a chart, and never use red", wrote("chart.svg"), False),
        ("No problem. What time is it?", [], False),
    ],
)
def test_a_correction_is_told_from_a_new_request(said, actions, together):
    exchanges = [
        Exchange("Write a summary of March", actions=wrote("a.txt")),
        Exchange(said, actions=actions),
    ]
    found = list(interactions_in(Conversation("log", lambda: exchanges)))
    assert [len(one.exchanges) for one in found] == ([2] if together else [1, 1])


def test_going_ahead_is_part_of_the_same_work():
    exchanges = [
        Exchange("Tidy up", reply="May I?"),
        Exchange("Yes please", actions=wrote("a"), reply="Done."),
    ]
    (found,) = interactions_in(Conversation("log", lambda: exchanges))
    assert (found.corrections, found.actions, found.exchanges[0].reply) == ([], wrote("a"), "Done.")


def test_files_are_rebuilt_as_they_were_before_the_work():
    def ran(command, result="", **more):
        return LoggedCall("exec", {"command": command, **more}, result)

    actions = [
        ran("sed -n '1,2p' a.txt", "1\n2\n"),
        LoggedCall("read", {"path": "/p/a.txt", "offset": 4}, "4"),
        ran("head -n 1 'b c.txt'", "b\n", workdir="/p/sub"),
        ran("cat /etc/passwd", "root"),
        ran("cat ../secret", "x"),
        ran("sed -i s/1/9/ a.txt"),
        ran("cat a.txt", "9\n2\n3\n4\n"),
        ran("cat made.txt", "new"),
    ]
    found = rebuild(
        Interaction("log", [Exchange("Use old.txt", "", "/p", actions)]), {"old.txt": "o", "z": "z"}
    )
    assert found.files == {"a.txt": "1\n2\n\n4\n", "sub/b c.txt": "b\n", "old.txt": "o"}
    assert found.doubtful == {"made.txt": "new\n"}
