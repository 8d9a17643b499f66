"""Selection among published skills, on requests that a model wrote from the skills' names alone.

python benchmarks/real_skills.py COLLECTIONS [REQUESTS.csv] [--errors]

COLLECTIONS holds checkouts named `anthropics` (anthropics/skills), `superpowers` (obra/superpowers) and
`scientific` (K-Dense-AI/claude-scientific-skills). A request with no collection is unrelated, and goes
to each. Tune on requests/development.csv only.
"""

import argparse
import csv
from pathlib import Path
from statistics import fmean

from openclaw_skill import SkillIndex, load_skills
from openclaw_skill.agents.prompt import render_skills


def main(arguments):
    with arguments.requests.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    results = {}
    for collection in dict.fromkeys(row[0] for row in rows if row[0]):
        index = SkillIndex(load_skills(arguments.collections / collection))
        asked = [(right.split(), text) for of, right, text in rows if of in (collection, "")]
        results[collection] = [(right, text, index.select(text)) for right, text in asked]
    results["all"] = [each for result in results.values() for each in result]

    print("| Skills | Requests | Right first | Right among them | Unrelated get none | Their most tokens |")
    for collection, result in results.items():
        hits = [[skill.name in right for skill in given] for right, _, given in result if right]
        added = [render_skills(given, files_at=None) for right, _, given in result if not right] or [""]
        first, among = fmean(any(each[:1]) for each in hits), fmean(map(any, hits))
        none, tokens = fmean(not text for text in added), max(map(len, added)) // 4
        print(f"| {collection} | {len(hits)} | {first:.0%} | {among:.0%} | {none:.1%} | {tokens:,} |")
    for right, text, given in results["all"] if arguments.errors else ():
        names = [skill.name for skill in given]
        if (names[0] not in right) if names else right:
            print(text, right, names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collections", type=Path)
    parser.add_argument(
        "requests", type=Path, nargs="?", default=Path(__file__).parent / "requests/development.csv"
    )
    parser.add_argument("--errors", action="store_true")
    main(parser.parse_args())
