"""What `exact`, `squad` and `number` take for the right answer. Each pair is (expected, reply)."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.tasks import Attempt, Number, Task, choice, exact_match, squad, token_f1


def score(verifier, expected, reply):
    return verifier(Attempt(Task("q", expected), reply)).value


DIFFERENT = [
    *[("x >= 3", "x <= 3"), ("x > 3", "x >= 3"), ("x + y", "x - y"), ("x-y", "xy"), ("n != 0", "n == 0")],
    *[("O-", "O"), ("A+", "A-"), ("C#", "C"), ("A, C", "C"), ("A B C", "B C"), ("a + b", "+ b")],
    *[("$5", "€5"), ("50%", "50"), ("2³", "23"), ("√2", "2"), ("1-2", "12"), ("1½", "11/2"), ("5!", "5")],
    *[("101₂", "1012"), ("10⁻³", "10³"), ("2*3*4", "234"), ("2**3", "2*3"), ("(a+b)*c", "a+b*c")],
    *[("[0, 1)", "[0, 1]"), ("(0, 1)", "[0, 1]"), ("[[1], [2]]", "[1, 2]"), ("1, 2", "12"), ("1 2", "12")],
    *[("f'(x)", "f(x)"), ("5'", '5"'), ("a && b", "a || b"), ("i++", "i--"), ("3:1", "3/1"), ("[]", "{}")],
    *[("vitamin A deficiency", "vitamin deficiency"), ("Plan A", "Plan"), ("ls -l", "ls l"), ("👍", "👎")],
    *[(".env", "env"), ("a/b", "ab"), ("!ready", "ready"), ("A → B", "A ← B"), ("±2", "2"), ("?", "!")],
    *[("a*b*c", "abc"), ("SELECT * FROM t", "SELECT FROM t"), ("1.2.3", "12.3"), ("0,125", "125")],
    *[("1.000", "1"), ("3.10", "3.1"), ("1.2.0", "1.2")],
]
ALIKE = [
    *[("Paris", reply) for reply in ("paris.", "**Paris**", '"Paris."', "“Paris”.", "`Paris`", "Paris!")],
    *[("Paris", reply) for reply in ("_Paris_", "- Paris", "(Paris)", "```text\nParis\n```", "**Paris**.")],
    *[
        ("x >= 3", "x>=3"),
        ("x >= 3", "x ≥ 3."),
        ("x - y", "X-Y"),
        ("2³", "2^3"),
        ("H₂O", "h2o"),
        ("O-", "o-."),
    ],
    *[("A, C", "a,c"), ("[1, 2, 3]", "[1,2,3]"), ("[1, 2, 3]", "1, 2, 3"), ("[100, 200]", "[100,200]")],
    *[
        ("['a', 'b']", '["a","b"]'),
        ("a cat and a dog", "Cat and dog"),
        ("Vitamin A pills", "vitamin a pills"),
    ],
    *[("well-known", "well known"), ("e-mail", "email"), ("COVID-19", "Covid 19"), ("U.S.", "the US")],
    *[("Paris, France", "Paris France"), ("St. Louis", "St Louis"), ("don't", "don\u2019t"), ("5 kg", "5kg")],
    *[
        ("1914-1918", "1914\u20131918"),
        ("$1,000", "**$1000**"),
        ("5", "$5$"),
        ("北京", "北京。"),
        (">", "`>`."),
    ],
    *[("3 p.m.", "3 PM"), ("-5", "**-5**"), ("Mercury (planet)", "mercury planet"), ("B", "(b).")],
    *[("B", "B)"), ("18.0", "18"), ("$1,200", "$1200.00.")],
]


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_exact_tells_apart_what_a_person_would(first, second):
    assert score(exact_match, first, second) == score(exact_match, second, first) == 0
    assert score(token_f1, first, second) < 1


@pytest.mark.parametrize(("expected", "reply"), ALIKE)
def test_exact_forgives_what_a_person_would(expected, reply):
    assert score(exact_match, expected, reply) == score(token_f1, expected, reply) == 1


def test_exact_reads_the_last_box_of_a_worked_solution():
    reply = r"Not \boxed{x}, but $\boxed{x^2 + 1}$."
    assert [score(exact_match, expected, reply) for expected in ("x^2+1", "x", "x^2-1")] == [1, 0, 0]


def test_underscores_in_an_expected_answer_are_not_markdown():
    assert score(exact_match, "__init__", "init") == 0
    assert score(exact_match, "__init__", "`__init__`") == 1


@pytest.mark.parametrize("seed", range(5))
def test_another_operator_is_another_answer_and_other_spacing_is_not(seed):
    rng = random.Random(seed)
    for _ in range(100):
        left, right = rng.choices(["x", "n", "a", "3", "12", "0.5"], k=2)
        one, other = rng.sample(["+", "-", "*", "/", "^", "%", "<", ">", "<=", "==", "!=", "&", "|"], 2)
        assert score(exact_match, f"{left} {one} {right}", f"`{left}{one}{right}`.") == 1
        assert score(exact_match, f"{left} {one} {right}", f"{left}{other}{right}") == 0


def test_squad_scores_as_squad_does():
    assert score(squad, "1-2", "The 12.") == score(squad, "x + y", "x - y") == 1
    assert score(squad, "1914\u20131918", "1914-1918") == 0
    partly = squad(Attempt(Task("q", ["the red car", "van"]), "A big, red car"))
    assert (partly.value, partly.details) == (0, {"exact_match": 0, "token_f1": 0.8})


@pytest.mark.parametrize(
    ("expected", "reply", "right"),
    [
        ("C", "A, C", 0),
        ("A", "The answer is A or B.", 0),
        ("A, C", "The answer is A and C.", 1),
        ("B", "The answer is B, I think.", 1),
    ],
)
def test_several_letters_are_not_one_choice(expected, reply, right):
    assert score(choice, expected, reply) == right


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        *[("7250", r"\boxed{7{,}250}"), ("0.75", r"\boxed{\frac{3}{4}}"), (r"\dfrac34", "0.75")],
        *[("18", r"\boxed{18} dollars over the 2 days"), ("18", r"$\boxed{\$18 \text{ dollars}}$ in 2 days")],
        *[("18", "The answer is 18 dollars over 2 days."), ("18", "**Answer:** 9 * 2 = 18 in 2 days")],
        *[("18", "She makes **$18** in 2 days."), ("9 * 2 = 18\n#### 18", "#### 18\nChecked 2 times")],
        *[("18", "#### 1. Eggs\nThe answer is as follows.\n9 eggs make 18"), ("18", "$2 each, so $18.")],
        *[("18", "Final answer: 18\nThe naive answer is 20."), ("42", "It is 42 (6 x 7).")],
        *[
            ("6.02e23", "6.02 x 10^23"),
            ("6.02 x 10^23", r"$6.02 \times 10^{23}$"),
            ("1.6e-19", "1.6\xd710⁻¹⁹ C"),
        ],
        *[("10", "The answer is the sum of 4 and 6, so 10."), ("18", "Answer: she makes 18 in 2 days")],
        *[("5", r"\boxed{\textbf{(C) } 5}"), ("18", "The answer is about $18 for 2 days")],
        *[("1024", "2^10"), ("1024", "2**10"), ("8", "2³"), ("0.001", "10^(-3)"), ("-8", "-2^3")],
        *[("2 million", "2,000,000"), ("2500000000", "$2.5bn"), ("3000000", "$3M"), ("5000", "5k")],
        *[("5", "5m"), ("5", "5km"), ("25", "25 cm²"), ("9.8", r"\boxed{9.8\,\text{m/s}^2}"), ("-5", "-$5")],
        *[("1.5", "1 1/2"), ("1 1/2", "1½"), ("-1.5", r"-1\frac{1}{2}"), ("1000000", "1 000 000")],
        *[("50", "50%"), ("0.5", r"\boxed{50\%}"), ("50%", "0.5"), ("90", r"\boxed{90^\circ}")],
        *[("1/3", "0.333333"), ("3", r"So \(x = 3\), for every $x$."), ("2e6", r"$\boxed{2}$ million")],
        *[("3.4641016", r"\boxed{2\sqrt{3}}"), (r"\frac{\sqrt{2}}{2}", r"$\frac{1}{\sqrt2}$"), ("√4", "2")],
        *[("42", '{"answer": 42, "steps": 3}'), ("42", '{"final_answer": "42", "confidence": 0.9}')],
        *[("-5", "It is negative 5."), ("-5", "Minus 5"), ("7", "10 minus 3 is 7")],
        *[("6.2831853", "2π"), ("10", r"\boxed{\binom{5}{2}}"), ("2.4142136", r"1 + \sqrt{2}")],
        *[("7", "The answer is:\n\\[\n3 + 4 = 7\n\\]\nin 2 steps"), ("18446744073709551616", "2^{64}")],
    ],
)
def test_number_reads_what_models_write(expected, reply):
    assert score(Number(), expected, reply) == 1


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        *[("1.6e-19", "9.1e-31"), ("0", "1e-9"), ("2 million", "2 billion"), ("2", "2 million")],
        *[("6.02 x 10^23", "23"), ("23", "6.02 x 10^23"), ("250", r"\boxed{7{,}250}"), ("2", "25 m^2")],
        *[("4", r"\boxed{\frac{3}{4}}"), ("2", r"\boxed{18} dollars over the 2 days"), ("2", "√2")],
        *[("3", r"2\sqrt{3}"), ("2", r"\boxed{2x}"), ("4", r"\boxed{(3, 4)}"), ("3", r"\boxed{x > 3}")],
        *[("50%", "0.5%"), ("0", "1 000"), ("5", "1,5"), ("7", "6 x 7"), ("42", "6 x 7"), ("2", r"$2\pi$")],
        *[("18446744073709551616", "18446744073709551617"), ("3", "The answer is 3 or 4")],
        ("15", "3:15"),
    ],
)
def test_number_is_not_fooled_by_a_piece_of_the_answer(expected, reply):
    assert score(Number(), expected, reply) == 0


@pytest.mark.parametrize("expected", ["1,5", "1 000", "2024-01-05", r"\boxed{x + 1}"])
def test_an_expected_answer_that_is_not_one_number_is_refused(expected):
    with pytest.raises(InputError, match="number"):
        score(Number(), expected, "1")


def test_hostile_numbers_score_0_in_any_thread_and_later_answers_are_still_read():
    hostile = ["9^9^9^9", r"\boxed{9^{9^{9^{9}}}}", "1e999999999999", "9^{999999999}", "9" * 50_000]
    hostile += [r"\boxed{" * 5000, "1+" * 20_000, r"\(" * 20_000, "$a" * 20_000]
    with ThreadPoolExecutor(4) as threads:
        scores = list(threads.map(lambda reply: score(Number(), "9", reply), [*hostile, r"\sqrt{81}"]))
    assert scores == [0] * len(hostile) + [1]
    assert score(Number(), "9", r"\sqrt[3]{729}") == 1


def test_plain_numbers_need_neither_sympy_nor_another_process():
    program = r"""
import subprocess, sys
from openclaw_skill.tasks import Attempt, Number, Task
subprocess.Popen = None
for reply in ("1,500", r"\boxed{\frac{3000}{2}}", "1.5 x 10^3", "1.5 thousand"):
    assert Number()(Attempt(Task("q", "1500"), reply)).value == 1
print("sympy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
