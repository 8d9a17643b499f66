"""`triggers` on eight skills with vague descriptions. The skills and the requests here are model-written.

The run never sees these requests, which were written before its first model call.
"""

import argparse
import tempfile
import time
from dataclasses import replace

from openclaw_skill import Skill, triggers
from openclaw_skill.graphs.triggers.requests import Probe, read_probes
from openclaw_skill.graphs.triggers.scoring import TriggerCounts, firings

SKILLS = [
    Skill(
        "ledger",
        "Helps with the usual paperwork.",
        "Ask for the date, amount and currency of each receipt. Meals are repaid up to 40 euros a day and"
        " hotels up to 150 a night. Mileage in a private car is 30 cents a kilometre. Fill in the expense"
        " claim with one line for each receipt, and send it to the manager within 30 days of the trip.",
    ),
    Skill(
        "rewind",
        "For when things go wrong.",
        "Run git status and git reflog before anything else. Undo a pushed commit with git revert, and a"
        " local one with git reset. A deleted branch or a dropped stash can be found in the reflog. Abort a"
        " bad merge or rebase with --abort. Never force-push to a shared branch.",
    ),
    Skill(
        "tuner",
        "Makes things better.",
        "Start with EXPLAIN ANALYZE on the slow query. Look for sequential scans on large tables, and add an"
        " index on the columns in WHERE and JOIN. Replace SELECT * with the columns needed, and OFFSET with"
        " keyset paging. Update the table's statistics, then time the SQL again.",
    ),
    Skill(
        "scribe",
        "A writing helper.",
        "Read the whole transcript first. List who attended, then each decision, then the action items with"
        " an owner and a due date. Leave out small talk. Keep the minutes to one page, and end with the"
        " open questions for the next meeting.",
    ),
    Skill(
        "pantry",
        "Useful tips for everyday situations.",
        "When an ingredient is missing, say what it does in the recipe and offer a substitute with amounts."
        " One egg is a spoon of ground flax in water. Buttermilk is milk with lemon juice. Butter can be oil"
        " in cakes. Ask about allergies, and say how taste and baking time will change.",
    ),
    Skill(
        "front-desk",
        "Handles incoming requests.",
        "Apologise once, and repeat the customer's complaint in a sentence. For a damaged or late order,"
        " offer a replacement or a refund. Returns are accepted for 30 days. Never blame the courier."
        " Keep the reply under 120 words, and give the order number.",
    ),
    Skill(
        "gatekeeper",
        "Our standard process.",
        "Read the job description and pick four skills that the role needs. Write two interview questions for"
        " each, with what a strong answer holds. Ask every candidate the same ones, and score them from 1 to"
        " 4 before the panel talks. Never ask about age, family or religion.",
    ),
    Skill(
        "pacer",
        "Plans and schedules.",
        "Ask for the race date and the present weekly distance. Add at most a tenth each week, with one long"
        " run, one interval session and two rest days. Make every fourth week easy. Taper for two weeks"
        " before a marathon. Stop running if a pain changes the stride.",
    ),
]
REQUESTS = {
    "ledger": [
        "I paid for a taxi and dinner at the conference, how do I get the money back from work?",
        "Put together my expense report for the Berlin trip",
        "Will the company cover a 180 euro room?",
        "I drove 240 km to see a client, what am I owed?",
        "Is it too late to hand in last month's receipts?",
        "What's the per diem for food when travelling for the firm?",
    ],
    "rewind": [
        "I committed to main by accident, how do I take it back?",
        "My rebase went sideways and half my work is gone",
        "Can I get back a branch I deleted yesterday?",
        "I ran reset --hard and lost my changes",
        "We need to back out the change that was merged this morning",
        "Where did my stashed edits go?",
    ],
    "tuner": [
        "This Postgres report takes four minutes to load",
        "Which index would speed up lookups by customer id?",
        "The orders page times out now that we have ten million rows",
        "Help me read this query plan",
        "Our database CPU spikes whenever someone searches",
        "Page 900 of the results is far slower than page 1",
    ],
    "scribe": [
        "Here's the recording text from today's standup, write it up",
        "Who agreed to do what on this call?",
        "Turn these notes into minutes for the board",
        "Send a recap of the planning session to those who missed it",
        "Pull the to-dos out of this Zoom transcript",
        "What did we decide in Tuesday's sync?",
    ],
    "pantry": [
        "I'm out of baking powder, what else works?",
        "Can I make these brownies without eggs?",
        "My guest can't have dairy and the sauce calls for cream",
        "Is honey OK in place of sugar in muffins?",
        "No shallots in the house, will an onion do?",
        "How do I make this pancake batter vegan?",
    ],
    "front-desk": [
        "A buyer says her vase arrived in pieces, what do I write back?",
        "Answer this angry email about a parcel that is two weeks late",
        "Someone wants their money back for shoes that don't fit",
        "Draft a response to a one-star review about the wrong item",
        "A client is furious that his delivery never came",
        "How do I tell a shopper that it's too late to send it back?",
    ],
    "gatekeeper": [
        "I'm hiring a bookkeeper, what should I ask the applicants?",
        "Make a scorecard for our designer interviews",
        "How do we compare the three finalists fairly?",
        "Is it OK to ask an applicant whether she has children?",
        "I have a phone screen with a developer in an hour, help me prepare",
        "We need a consistent way to assess new recruits",
    ],
    "pacer": [
        "I signed up for a half marathon in May and can barely do 5k",
        "Get me from the couch to 10k in three months",
        "How far should I jog the week before the big day?",
        "My shins hurt since I upped my mileage",
        "I want to break 25 minutes at parkrun",
        "How many days a week should a beginner runner train?",
    ],
    "": [
        "Who won the 2019 Boston Marathon?",
        "Recommend a nice hotel in Lisbon",
        "Which branch of government writes the laws?",
        "How do I fix a wobbly table?",
        "How many minutes are in a week?",
        "How long do chickens take to lay an egg?",
        "What is the order of the planets?",
        "Summarise Oprah's interview with Meghan",
        "Convert 40 euros to dollars",
        "What is an index fund?",
        "Write a birthday poem for my aunt",
        "Help me with my visa paperwork",
        "Plan a weekend in Rome",
        "My laptop will not turn on",
        "Proofread my essay on Hamlet",
        "What time is it in Tokyo?",
    ],
}


def cells(skills: list[Skill], probes: list[Probe]) -> str:
    counts = TriggerCounts.of(firings(skills, probes))
    return f"{counts.errors} | {counts.precision or 0:.0%} | {counts.recall or 0:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", help="A run folder, to resume or replay.")
    options = parser.parse_args()

    started = time.process_time()
    result = triggers(
        SKILLS, options.model, rounds=options.rounds, seed=options.seed, out=options.out or tempfile.mkdtemp()
    )
    print(result, f"\n{time.process_time() - started:.0f} s of CPU", *result.descriptions.items(), sep="\n")

    held_out = [p for p in read_probes(result.requests, REQUESTS) if p.split == "test"]
    own = [Probe(request=text, should=name.split()) for name, texts in REQUESTS.items() for text in texts]
    folders = {
        "Vague": SKILLS,
        "The body's first sentence": [replace(s, description=s.body.partition(". ")[0]) for s in SKILLS],
        "The body's first 200 characters": [replace(s, description=s.body[:200]) for s in SKILLS],
        "`triggers`": [
            replace(s, description=result.descriptions.get(s.name, s.description)) for s in SKILLS
        ],
    }
    print(f"\nErrors, precision and recall on {len(held_out)} held-out requests, then on {len(own)} of ours")
    for name, skills in folders.items():
        print(f"| {name} | {cells(skills, held_out)} | {cells(skills, own)} |")


if __name__ == "__main__":
    main()
