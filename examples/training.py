"""Search for skills with two small models, then teach a smaller one: SFT, then CSRL.

Needs `pip install 'openclaw-skill[train]'`, but no GPU. Run it again to resume.
"""

from openclaw_skill import generate_tasks, search, train_csrl, train_sft
from openclaw_skill.models.local import ChatLocal

STUDENT, *TEACHERS = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
REPLY_TOKENS = 64


def chat(model):
    return ChatLocal(model=str(model), max_tokens=REPLY_TOKENS)


def main(teachers, tasks):
    found = search(tasks, teachers, settings={"synthesize": "none", "siblings": 1}, out="runs/search")
    sft = train_sft(
        found.out,
        STUDENT,
        out="runs/sft",
        learning_rate=2e-4,
        batch_size=4,
        epochs=3,
        max_reply_tokens=REPLY_TOKENS,
    )
    csrl = train_csrl(
        found.out, sft.folder, out="runs/csrl", learning_rate=5e-6, max_reply_tokens=REPLY_TOKENS
    )
    print(f"SFT against the base model:\n{sft}\n\nCSRL against SFT:\n{csrl}")


if __name__ == "__main__":
    main([*map(chat, TEACHERS)], generate_tasks(["git", "text"], train=6, test=10, max_turns=2))
