"""Rules that hold across the whole package."""

import ast
import inspect
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from types import UnionType
from typing import Any, Union, Unpack, get_args, get_origin

import grimp
import pytest

import openclaw_skill

PACKAGE = Path(openclaw_skill.__file__).parent


def written_by_hand(public: object) -> object | None:
    """The function, or the constructor unless a dataclass, pydantic or a base class supplies it."""
    function = vars(public).get("__init__") if inspect.isclass(public) else public
    if not inspect.isfunction(function):
        return None
    return function if Path(inspect.unwrap(function).__code__.co_filename).is_relative_to(PACKAGE) else None


CALLABLES = [name for name in openclaw_skill.__all__ if written_by_hand(getattr(openclaw_skill, name))]


def parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(getattr(openclaw_skill, name)).parameters.values())


def test_no_files_import_each_other_even_late_or_for_types():
    graph = grimp.build_graph("openclaw_skill", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(str(file.relative_to(PACKAGE)))
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as in Debian 12, such a repeat keeps what its failed last try read."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
    assert possessive.search("(?:ab?c)*+") and not possessive.search("(?>(?:ab?c)*)")
    assert [f.name for f in PACKAGE.rglob("*.py") if possessive.search(f.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_a_public_parameter_has_a_type(name):
    for parameter in parameters(name):
        annotation = parameter.annotation
        choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
        assert not any(choice in (Any, "Any", parameter.empty) for choice in choices), parameter
        if parameter.kind is parameter.VAR_KEYWORD:
            assert get_origin(annotation) is Unpack, parameter


@pytest.mark.parametrize("name", CALLABLES)
def test_a_public_parameter_is_explained(name):
    public = getattr(openclaw_skill, name)
    text = f"{public.__doc__}\n{written_by_hand(public).__doc__}"
    explained = re.findall(r"^ +\**(\w+): \S", text, re.MULTILINE)
    assert [parameter.name for parameter in parameters(name) if parameter.name not in explained] == []
