"""A real model mends a folder with one wrong instruction and one skill that never fires.

python -m benchmarks.folder OUT

The skills and tasks are model-written.
"""

import subprocess
import sys
from pathlib import Path

from openclaw_skill import Task, TaskSet, apply, optimize
from openclaw_skill.models.local import ChatLocal

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SKILLS = {
    "capitals": (
        "Answer questions about the capital city of a country.",
        "Reply with only the name of the city, and no other word.\n"
        "Always begin the reply with the words: The capital is\n"
        "Use the English spelling.",
    ),
    "house-style": (
        "Our usual way of doing things.",
        "Reply with only the one word that answers the question, and no other text.",
    ),
    "sums": ("Add two numbers together.", "Reply with only the number, in digits, and no other word."),
    "pdf-forms": ("Fill in and merge PDF forms.", "Use pdftk, and keep the original file."),
}
CAPITALS = """
France Paris, Japan Tokyo, Egypt Cairo, Spain Madrid, Italy Rome, Kenya Nairobi, Peru Lima, Cuba Havana,
Norway Oslo, Greece Athens, Poland Warsaw, Canada Ottawa, Austria Vienna, Ireland Dublin, Thailand Bangkok,
Portugal Lisbon, Hungary Budapest, Sweden Stockholm, Finland Helsinki, Germany Berlin, China Beijing,
Chile Santiago
"""
PLURALS = """
mouse mice, child children, foot feet, tooth teeth, goose geese, woman women, knife knives, leaf leaves,
city cities, box boxes, wolf wolves, baby babies, man men, hero heroes, wife wives, church churches,
story stories, potato potatoes, shelf shelves, dish dishes, party parties, thief thieves
"""


def tasks():
    kinds = [
        [
            Task(f"What is the capital of {country}?", city)
            for country, city in map(str.split, CAPITALS.split(","))
        ],
        [Task(f"What is the plural of {one}?", many) for one, many in map(str.split, PLURALS.split(","))],
    ]
    parts = (slice(6), slice(6, 10), slice(10, None))
    return TaskSet(*([task for kind in kinds for task in kind[part]] for part in parts), name="questions")


def main(out):
    folder = out / "skills"
    git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for name, (description, body) in SKILLS.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "SKILL.md").write_text(
            f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
        )
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *step], check=True)
    model, optimizer = (ChatLocal(model=MODEL, max_tokens=tokens) for tokens in (48, 256))
    print(optimize(tasks(), model, optimizer=optimizer, skill=folder, out=out / "run", progress=True))
    apply(out / "run")
    for step in (["add", "--intent-to-add", "*SKILL.md"], ["--no-pager", "diff"]):  # a new skill shows too
        subprocess.run([*git, *step], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
