import functools
import importlib
import itertools
import subprocess
import sys
import threading

import pytest

from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.tasks import Number, Regex

_files = itertools.count()


@pytest.fixture(params=["in a file", "without source"])
def defined(request, tmp_path):
    def define(source):
        path = tmp_path / f"script{next(_files)}.py"
        if request.param == "in a file":
            path.write_text(source)
        namespace = {"__name__": "script"}
        exec(compile(source, str(path), "exec"), namespace)
        return namespace["check"]

    return define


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
        "class C:\n def use(self, n): self.n = n\n def __call__(self, a): return self.n\n"
        "check = C()\ncheck.use({})",
        "class C:\n def use(self, n): self.n = n\n def go(self): return self.n\n"
        "c = C()\nc.use({})\ndef check(a): return c.go()",
        "class C:\n def add(self, a): return a + {}\nc = C()\ndef check(a): return c.add(a)",
        "class C:\n def __init__(self, n): self.n, self.me = n, self\nc = C({})\ncheck = lambda a: c.me.n",
        "import re\nP = re.compile('{}')\ndef check(a): return P.match(a)",
    ],
)
def test_a_changed_callable_gets_a_new_key_and_an_equal_one_keeps_its_key(template, defined):
    first, again, changed = (fingerprint(defined(template.format(n))) for n in (1, 1, 2))
    assert first == again != changed


def test_a_change_in_another_of_the_users_modules_gives_a_new_key(defined, tmp_path, monkeypatch):
    source = "import marking\ndef check(a): return marking.mark(a)"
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


COUNTING = [
    "n = 0\ndef check(a):\n global n\n n = n + 1\n return {}",
    "n = 0\ndef bump():\n global n\n n += 1\ndef check(a): return bump(), n, {}",
    "def make(k):\n n = [0]\n def check(a):\n  n[0] += 1\n  return k\n return check\ncheck = make({})",
    "log = dict()\ncheck = lambda a: log.setdefault(a, []).append({})",
    "import itertools\nn = itertools.count()\ndef check(a): return next(n), {}",
    "import types\ns = types.SimpleNamespace(n=0, k={})\ndef check(a):\n s.n += 1\n return s.k",
    "class C:\n def __init__(s, k): s.k, s.n, s.log = k, 0, []\n def note(s, a): s.log.append(a)\n"
    " def __call__(s, a):\n  s.n += 1\n  s.last = s.note(a)\ncheck = C({})",
    "class C:\n log, k = [], {}\n def go(s, a): s.log.append(s.k)\ncheck = C().go",
    "import dataclasses\n@dataclasses.dataclass\nclass C:\n k: int\n n: int = 0\n"
    " def __call__(s, a): s.n += 1\ncheck = C({})",
    "class T:\n n = 0\n def hit(s): s.n += 1\nt = T()\ndef check(a): return t.hit(), {}",
    "class T:\n def __init__(s): s.n, s.k = 0, {}\n def hit(s): s.n += 1\nclass C:\n"
    " def __init__(s): s.t = T()\n def go(s): s.t.hit()\nc = C()\ndef check(a): c.go()",
]


@pytest.mark.parametrize("defined", ["in a file"], indirect=True)
@pytest.mark.parametrize("template", COUNTING)
def test_counters_and_logs_are_no_part_of_a_key_but_the_settings_beside_them_are(template, defined):
    before = fingerprint(check := defined(template.format(1)))
    check("x")
    assert before == fingerprint(check) != fingerprint(defined(template.format(2)))


@pytest.mark.parametrize("defined", ["in a file"], indirect=True)
def test_a_moved_script_comments_and_unrelated_edits_keep_the_key(defined):
    source = "def check(a):\n answer = a.answer\n return answer, a.score"
    edited = f"answer = score = 1\ndef other(): pass\n\n{source}  # why"
    assert fingerprint(defined(source)) == fingerprint(defined(edited))


def test_a_counter_in_a_command_line_program_keeps_the_key():
    program = f"{COUNTING[0]}\nfrom openclaw_skill.fingerprint import fingerprint as key\n"
    program += "print(key(check), check(0) or key(check))"
    before, after = subprocess.check_output([sys.executable, "-c", program, "an argument"]).split()
    assert before == after
