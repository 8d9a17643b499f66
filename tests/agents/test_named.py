"""`--agent module:object`, a file's path, and the graphs of a langgraph.json."""

import json
import os
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from openclaw_skill import InputError, Task, evaluate
from openclaw_skill.cli.app import app
from tests.support.talking import write_rows

APP = """
import asyncio, os
from langgraph.graph import START, MessagesState, StateGraph
asyncio.run(asyncio.sleep(0))
{word}
builder = StateGraph(MessagesState).add_node("say", lambda _: {{"messages": [("ai", WORD)]}})
graph = builder.add_edge(START, "say").compile()
def function(prompt): return WORD
def factory(): return graph
async def configured(config): return graph
def checker(attempt): return attempt.answer == WORD
nothing = None
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SHOP_WORD", "")
    monkeypatch.delenv("SHOP_WORD")
    yield
    for name, module in list(sys.modules.items()):
        places = (
            [vars(module).get("__file__") or "", *vars(module).get("__path__", ())] if "shop" in name else []
        )
        if any(str(place).startswith(str(tmp_path)) for place in places):
            del sys.modules[name]


def write(path, text='WORD = "hi"', template=APP):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(template.format(word=text))


def answer(agent):
    return evaluate([Task("Say it.", "hi")], agent=agent, out="run").score


@pytest.mark.parametrize("name", ["graph", "builder", "function", "factory", "configured"])
def test_a_module_in_the_current_folder(name):
    write("shop.py")
    assert answer(f"shop:{name}") == answer(f"./shop.py:{name}") == 1


@pytest.mark.parametrize(
    ("line", "is_package"),
    [
        ("from shop_words import WORD", False),
        ("from .shop_words import WORD", False),
        ("from .shop_words import WORD", True),
        ("from shop.shop_words import WORD", True),
    ],
)
def test_a_file_imports_its_neighbours(line, is_package):
    write("src/shop/main_shop.py", line)
    write("src/shop/shop_words.py", template="{word}")
    if is_package:
        Path("src/shop/__init__.py").touch()
    assert answer("src/shop/main_shop.py:graph") == 1


def test_files_of_one_name_stay_apart():
    write("a/shop.py")
    write("b/shop.py", 'WORD = "bye"')
    assert [answer(f"{folder}/shop.py:graph") for folder in "aba"] == [1, 0, 1]


def test_a_graph_in_langgraph_json(monkeypatch):
    write("app/shop.py", 'WORD = os.environ["SHOP_WORD"]')
    write("app/.env", "SHOP_WORD=hi", "{word}")
    graphs = {"main": "./shop.py:graph", "made": {"path": "./shop.py:configured"}}
    Path("app/langgraph.json").write_text(
        json.dumps({"dependencies": ["."], "graphs": graphs, "env": ".env"})
    )
    assert answer("app/langgraph.json:made") == 1 and os.environ["SHOP_WORD"] == "hi"
    monkeypatch.chdir("app")
    assert answer("main") == 1
    for spec in ("langgraph.json", "other"):
        with pytest.raises(InputError, match="are main, made"):
            answer(spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nowhere", "unknown agent 'nowhere'.*module:object"),
        ("no_shop:graph", "cannot import no_shop: ModuleNotFoundError"),
        ("no.py:graph", "there is no file"),
        ("shop:missing", "shop has no missing"),
        ("shop:nothing", "must be a graph"),
        ("shop:", "names no Python object"),
        ("broken_shop.py:graph", "cannot import broken_shop.py: ZeroDivisionError"),
        ("bad.json:x", "bad.json: graphs"),
        ("none.json", "cannot read none.json"),
    ],
)
def test_a_bad_name_gets_a_clear_error(spec, message):
    write("shop.py")
    write("broken_shop.py", "1 / 0")
    Path("bad.json").write_text("{}")
    with pytest.raises(InputError, match=message):
        answer(spec)


def test_the_command_line_needs_no_model_and_takes_a_verifier_by_name():
    write("shop.py")
    write_rows(Path("t.jsonl"), {"question": "Say it."})
    arguments = ["eval", "t.jsonl", "--agent", "shop:graph", "--verifier", "shop:checker", "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert json.loads(result.stdout)["score"] == 1
