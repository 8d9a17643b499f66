import functools
import importlib
import subprocess
import sys
import threading

import pytest

from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks import Number, Regex


def defined(source):
    namespace = {}
    exec(source, namespace)
    return namespace["check"]


@pytest.mark.parametrize(
    "template",
    [
        "def check(a): return a > {}",
        "def check(a, limit={}): return a > limit",
        "LIMIT = {}\ndef check(a): return a > LIMIT",
        "TABLE = dict(x={})\ndef check(a): return [TABLE[k] for k in a]",
        "def helper(): return {}\ndef check(a): return helper()",
        "def make(n): return lambda a: a > n\ncheck = make({})",
        "class C:\n def __call__(self, a): return {}\ncheck = C()",
        "class C:\n def __init__(self, n): self.n = n\n def go(self, a): return self.n\ncheck = C({}).go",
        "import functools\n@functools.cache\ndef check(a): return {}",
        "class C:\n LIMIT = {}\n def __call__(self, a): return self.LIMIT\ncheck = C()",
        "class C:\n @staticmethod\n def n(): return {}\n def __call__(self, a): return self.n()\ncheck = C()",
        "class C:\n @property\n def n(self): return {}\n def __call__(self, a): return self.n\ncheck = C()",
        "from fractions import Fraction\nclass C:\n cut = Fraction({})\n def go(self, a): return self.cut\n"
        "check = C().go",
        "class B:\n def __call__(self, a): return {}\nclass C(B): pass\ncheck = C()",
        "import functools\n@functools.wraps(len)\ndef check(a): return {}",
        "import re\nP = re.compile('{}')\ndef check(a): return P.match(a)",
    ],
)
def test_a_changed_callable_gets_a_new_key_and_an_equal_one_keeps_its_key(template):
    first, again, changed = (fingerprint(defined(template.format(n))) for n in (1, 1, 2))
    assert first == again != changed


@pytest.mark.parametrize(
    "source",
    [
        "import marking\ndef check(a): return marking.mark(a)",
        "def check(a):\n from marking import mark\n return mark(a)",
    ],
)
def test_a_change_in_another_of_the_users_modules_gives_a_new_key(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    keys = []
    for limit in (1, 1, 20):
        (tmp_path / "marking.py").write_text(f"def mark(a): return a > {limit}")
        importlib.invalidate_caches()
        keys.append(fingerprint(defined(source)))
        sys.modules.pop("marking", None)
    assert keys[0] == keys[1] != keys[2]


def test_settings_of_built_in_verifiers_count():
    values = [
        Number(),
        Number(0.5),
        Regex("a"),
        Regex("b"),
        functools.partial(max, 1),
        functools.partial(max, 2),
    ]
    assert len(set(map(fingerprint, values))) == len(values)


def test_a_log_that_a_function_writes_to_is_not_part_of_its_key():
    seen, count, lock = [], 0, threading.Lock()

    def check(attempt):
        nonlocal count
        with lock:
            count += 1
            seen.append(attempt)

    before = fingerprint(check)
    check("x")
    assert fingerprint(check) == before


def test_keys_are_equal_across_processes():
    program = (
        "from openclaw_skill.fingerprint import fingerprint\n"
        "WORDS = {'a', 'b', 'c'}\n"
        "def check(a): return a in WORDS or a in {'x', 'y', 'z'} or check(a)\n"
        "print(fingerprint(check))"
    )
    keys = {
        subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(keys) == 1


@pytest.mark.parametrize(
    "statement", ["from . import limits", "from .limits import N", "from shop import limits"]
)
def test_a_module_imported_inside_a_function_counts(statement, tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__package__": "shop"}
    exec(f"def check(a):\n {statement}", namespace)
    keys = set()
    for limit in (1, 1, 2):
        (tmp_path / "shop" / "limits.py").write_text(f"N = {limit}")
        keys.add(fingerprint(namespace["check"]))
    sys.modules.pop("shop", None)
    assert len(keys) == 2
