"""Short tasks with a hidden convention, and three skills for each: good, partial and misleading.

A request lists four fields, and asks for a code. The code is two of the values, in an order that depends on
the kind of request and is told only by a skill. A reply scores 1 if it is exactly the code.
"""

import random
from itertools import permutations

from openclaw_skill import Skill, Task, TaskSet

FIELDS = {
    "color": "red blue green black white pink brown gray gold silver",
    "city": "Paris Rome London Berlin Tokyo Boston Madrid Vienna Dublin Moscow",
    "animal": "cat dog fox owl bear wolf horse frog lion duck",
    "food": "rice bread soup cake fish corn milk egg pie tea",
}
RULES = {
    "parcel": ("city", "color"),
    "locker": ("food", "animal"),
}
OTHER_KINDS = "room door box shelf desk order file folder cart seat gate crate key card tag stamp"
CONDITIONS = "good", "partial", "misleading", "none"


def request(kind, rule, generator):
    values = {name: generator.choice(words.split()) for name, words in FIELDS.items()}
    listed = ", ".join(f"{name} {values[name]}" for name in generator.sample(list(values), len(values)))
    return f"Give the {kind} code: {listed}", " ".join(values[name] for name in rule)


def advice(kind, rule, condition):
    first, second = rule
    if condition == "partial":
        return f"A {kind} code starts with the {first}."
    if condition == "misleading":
        first, second = (name for name in FIELDS if name not in rule)
    return f"A {kind} code is the {first}, then the {second}."


def skills(condition):
    """A folder with a skill for each kind of request."""
    return [
        Skill(kind, kind, advice(kind, rule, condition))
        for kind, rule in RULES.items()
        if condition != "none"
    ]


def tasks(train=400, val=40, test=80):
    generator, kinds, made = random.Random(0), list(RULES), {}
    while len(made) < train + val + test:
        kind = kinds[len(made) % len(kinds)]
        prompt, code = request(kind, RULES[kind], generator)
        made.setdefault(frozenset(prompt.replace(",", "").split()), Task(prompt, [code], family=kind))
    made = list(made.values())
    return TaskSet(made[val + test :], made[:val], made[val : val + test], name="codes")


def demonstrations(train, own=16, others=144):
    """Solved train tasks under the good skill, and requests of other kinds that teach following a skill."""
    generator, rules = random.Random(1), list(permutations(FIELDS, 2))
    rows = [(advice(t.family, RULES[t.family], "good"), t.prompt, t.answers[0]) for t in train[:own]]
    for _ in range(others):
        kind, rule = generator.choice(OTHER_KINDS.split()), generator.choice(rules)
        rows.append((advice(kind, rule, "good"), *request(kind, rule, generator)))
    return [{"messages": list(zip(("system", "user", "assistant"), row, strict=True))} for row in rows]
