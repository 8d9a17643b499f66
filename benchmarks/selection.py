"""Skill selection: its CPU time in a library of 10,000, its recall, and where learned skills fire.

python benchmarks/selection.py time
python benchmarks/selection.py time-model
python benchmarks/selection.py recall CLINC_FOLDER [--split val] [--embeddings HUB_ID]
python benchmarks/selection.py records CLINC_FOLDER XQUAD_FOLDER

CLINC_FOLDER holds train.csv, val.csv and test.csv, with the columns `text` and `label`.
XQUAD_FOLDER is a task folder with the three splits.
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
from node import make_skills

from openclaw_skill.graphs.skillopt.start import starting_skill
from openclaw_skill.skills import Library, Skill, SkillIndex, link_path, load_skills, skill_name
from openclaw_skill.skills.links import subtask_record
from openclaw_skill.tasks import Task, TaskSet, load_tasks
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
                metadata=subtask_record(step.prompt),
            )
            for step in train[0].subtasks
        ]
        paths[family] = link_path(steps, [task.prompt for task in train])
    return paths, [(task.prompt, task.family) for task in getattr(tasks, split)]


def rows(folder, split):
    with (folder / f"{split}.csv").open(newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def intents(folder, split):
    """One skill for each intent, linked to its train requests."""
    train = rows(folder, "train")
    paths = {
        label: link_path(
            [Skill(skill_name(label), label.replace("_", " "), label)], [t for t, of in train if of == label]
        )
        for label in dict(map(reversed, train))
    }
    return paths, rows(folder, split)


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


def records(arguments):
    """Each task set gets the record that `optimize` would make, and meets the test requests of all."""

    def banking(label=None):
        splits = (rows(arguments.clinc, split) for split in ("train", "val", "test"))
        return TaskSet(*([Task(text) for text, of in split if label in (None, of)] for split in splits))

    def say(count):
        tasks = [Task(f"Say word{number}") for number in range(count + 50)]
        return TaskSet(tasks[: count - 1], tasks[count - 1 : count], tasks[count:])

    families = dict.fromkeys(task.family for task in generate_tasks(train=1, val=1, test=1))
    labels = dict.fromkeys(label for _, label in rows(arguments.clinc, "train"))
    kinds = {
        "One generated family, 4 + 4": [
            generate_tasks([f], steps=3, train=4, val=4, test=20) for f in families
        ],
        "The same with 1 to 3 steps": [
            generate_tasks([f], steps=[1, 2, 3], train=4, val=4, test=20) for f in families
        ],
        "All generated families, 28 + 28": [generate_tasks(steps=[1, 2, 3], train=4, val=4, test=20)],
        "XQuAD, 32 + 32": [load_tasks(arguments.xquad)],
        "CLINC banking, 90 + 60": [banking()],
        "One CLINC intent, 6 + 4": [banking(label) for label in labels],
        '"Say word7", 3 + 1': [say(4)],
    }
    sources = dict(zip(kinds, [*["generated"] * 3, "xquad", "clinc", "clinc", "say"], strict=True))

    def share(index, task_sets):
        return statistics.fmean(bool(index.select(task.prompt)) for each in task_sets for task in each.test)

    print("| Tasks, train + val | Always used | Own test requests | Unrelated | Sister sets |")
    for name, sets in kinds.items():
        indexes = [SkillIndex([starting_skill(None, tasks)]) for tasks in sets]
        unrelated = [each for kind in kinds if sources[kind] != sources[name] for each in kinds[kind]]
        always = sum(bool(index.select("zzz")) for index in indexes)
        pairs = list(zip(indexes, sets, strict=True))
        own = statistics.fmean(share(index, [tasks]) for index, tasks in pairs)
        narrow = [(index, tasks) for index, tasks in pairs if not index.select("zzz")]
        others = [share(index, unrelated) for index, _ in narrow]
        sisters = [
            share(index, rest) for index, tasks in narrow if (rest := [s for s in sets if s is not tasks])
        ]
        cells = (f"{statistics.fmean(shares):.1%}" if shares else "" for shares in (others, sisters))
        print(f"| {name} | {always} of {len(sets)} | {own:.1%} | {' | '.join(cells)} |")


def show_times(index, name, requests):
    times = []
    for request in requests:
        started = time.process_time()
        index.select(request)
        times.append(1000 * (time.process_time() - started))
    print(f"{name}: median {statistics.median(times):.2f} ms, slowest of {len(times)} {max(times):.2f} ms")


def timing_by_model(_):
    """Skills with no record. No request comes twice, so each is embedded."""
    skills, started = make_skills(10_000, random.Random(0)), time.process_time()
    (index := SkillIndex(skills)).select("Hello")
    print(f"index {len(skills):,} skills: {time.process_time() - started:.1f} s")
    for length in (12, 140):
        show_times(index, f"{length} words", [" ".join(s.body.split()[:length]) for s in skills[:140]])
    requests = [" ".join(s.body.split()[n : n + 12]) for s in skills[:1000] for n in range(5)]
    few, started = SkillIndex(skills[:5]), time.process_time()
    few.prepare(requests)
    for request in requests:
        few.select(request)
    print(f"{len(requests):,} requests among 5 skills: {time.process_time() - started:.1f} s")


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
        started = time.process_time()
        index = SkillIndex(load_skills(folder))
    index.select("zzz")
    print(f"open and index {len(index.skills):,} skills: {time.process_time() - started:.1f} s")
    # No path fits these, so both indexes are searched.
    misses = [" ".join(rng.choices(real, k=10) + rng.choices(vocabulary, k=80)) for _ in range(140)]
    show_times(index, "held-out requests", [text for text, _ in held_out])
    show_times(index, "90 random words", misses)
    exact = statistics.fmean(index.select(text) == paths[family] for text, family in held_out)
    print(f"exactly the right path: {exact:.1%}")


COMMANDS = {"time": timing, "time-model": timing_by_model, "recall": recall, "records": records}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=COMMANDS)
    parser.add_argument("clinc", type=Path, nargs="?")
    parser.add_argument("xquad", type=Path, nargs="?")
    parser.add_argument("--split", default="test")
    parser.add_argument("--embeddings")
    arguments = parser.parse_args()
    COMMANDS[arguments.what](arguments)
