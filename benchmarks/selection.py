"""Skill selection: its time in a library of 10,000, and its recall on held-out requests.

python benchmarks/selection.py time
python benchmarks/selection.py recall CLINC_FOLDER [--split val] [--embeddings HUB_ID]

CLINC_FOLDER holds train.csv, val.csv and test.csv, with the columns `text` and `label`.
"""

import argparse
import csv
import itertools
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from langchain_core.embeddings import Embeddings

from openclaw_skill.skills import Library, Skill, SkillIndex, link_path, load_skills, skill_name
from openclaw_skill.tasks.generated import generate_tasks


class MeanPooled(Embeddings):
    def __init__(self, name):
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        self.model.requires_grad_(False)
        self.known = {}

    def embed_query(self, text):
        if text not in self.known:
            states = self.model(
                **self.tokenizer(text, return_tensors="pt", truncation=True)
            ).last_hidden_state
            self.known[text] = states[0].mean(0).tolist()
        return self.known[text]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def crowd(count, vocabulary, rng):
    """Paths of four made-up skills with five requests each. Words follow Zipf's law."""
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def text(length):
        return " ".join(rng.choices(vocabulary, cum_weights=weights, k=length))

    for path in range(0, count, 4):
        steps = [Skill(f"skill-{number}", text(20), f"Body {number}") for number in range(path, path + 4)]
        yield from link_path(steps, [text(40) for _ in range(5)])


def generated(split):
    """One path for each family, learned from four requests. A held-out request wants exactly that path."""
    tasks = generate_tasks(steps=3, train=4, val=20, test=20)
    by_family = defaultdict(list)
    for task in tasks.train:
        by_family[task.family].append(task)
    paths = {}
    for family, train in by_family.items():
        steps = [
            Skill(
                f"{family}-{step.name}",
                step.name.replace("-", " "),
                family + step.name,
                metadata={"subtask": step.prompt},
            )
            for step in train[0].subtasks
        ]
        paths[family] = link_path(steps, [task.prompt for task in train])
    return paths, [(task.prompt, task.family) for task in getattr(tasks, split)]


def intents(folder, split):
    """One skill for each intent, learned from its train requests."""

    def rows(name):
        with (folder / f"{name}.csv").open(newline="") as file:
            return [(row["text"], row["label"]) for row in csv.DictReader(file)]

    train = rows("train")
    paths = {
        label: link_path(
            [Skill(skill_name(label), label.replace("_", " "), label)], [t for t, of in train if of == label]
        )
        for label in dict(map(reversed, train))
    }
    return paths, rows(split)


def recall(arguments):
    embeddings = MeanPooled(arguments.embeddings) if arguments.embeddings else None
    sets = {"generated": generated(arguments.split), "banking": intents(arguments.clinc, arguments.split)}
    print("| Requests | Count | Recall | Exactly right | Skills given | Refused by the other library |")
    for (name, (paths, held_out)), (others, _) in zip(sets.items(), reversed(sets.values()), strict=True):
        own, other = (SkillIndex(itertools.chain(*each.values()), embeddings) for each in (paths, others))
        chosen = [(own.select(text), paths[label]) for text, label in held_out]
        found = statistics.fmean(set(wanted) <= set(given) for given, wanted in chosen)
        exact = statistics.fmean(given == wanted for given, wanted in chosen)
        size = statistics.fmean(len(given) for given, _ in chosen)
        refused = statistics.fmean(not other.select(text) for text, _ in held_out)
        print(f"| {name} | {len(chosen)} | {found:.1%} | {exact:.1%} | {size:.2f} | {refused:.1%} |")


def timing(_):
    rng = random.Random(0)
    paths, held_out = generated("test")
    # The crowd's commonest words are those of the requests, so that every posting list asked for is long.
    real = list(dict.fromkeys(word for text, _ in held_out for word in text.lower().split()))
    vocabulary = real + ["".join(rng.choices("bcdfghklmnprtaiou", k=7)) for _ in range(30_000)]
    learned = list(itertools.chain(*paths.values()))
    skills = [*learned, *crowd(10_000, vocabulary, rng)][:10_000]
    with tempfile.TemporaryDirectory() as folder:
        Library(folder).add(skills)
        started = time.perf_counter()
        index = SkillIndex(load_skills(folder))
    index.select("zzz")
    print(f"open and index {len(index.skills):,} skills: {time.perf_counter() - started:.1f} s")
    # No path fits these, so both indexes are searched.
    misses = [" ".join(rng.choices(real, k=10) + rng.choices(vocabulary, k=80)) for _ in range(140)]
    for name, requests in (
        ("held-out requests", [text for text, _ in held_out]),
        ("90 random words", misses),
    ):
        times = []
        for request in requests:
            started = time.perf_counter()
            index.select(request)
            times.append(1000 * (time.perf_counter() - started))
        print(
            f"{name}: median {statistics.median(times):.2f} ms, slowest of {len(times)} {max(times):.2f} ms"
        )
    exact = statistics.fmean(index.select(text) == paths[family] for text, family in held_out)
    print(f"exactly the right path: {exact:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "recall"])
    parser.add_argument("clinc", type=Path, nargs="?")
    parser.add_argument("--split", default="test")
    parser.add_argument("--embeddings")
    arguments = parser.parse_args()
    (timing if arguments.what == "time" else recall)(arguments)
