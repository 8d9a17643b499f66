"""Intent labels with the list given, so that a gain is knowledge of the labels and not of the format."""

from benchmarks.knowledge.subject import Subject
from openclaw_skill.tasks import load_tasks

CREDIT = "CLINC150's banking intents (Larson and others, CC BY 3.0)"


def load(folder):
    """`folder` holds train.csv, val.csv and test.csv, with the columns `text` and `label`."""
    tasks = load_tasks(folder, columns={"question": "text", "answer": "label"})
    labels = ", ".join(sorted({task.answers[0] for task in tasks.train}))
    prompt = f"Reply with only the intent of the user's message, which is one of: {labels}."
    return Subject("intents", tasks, prompt, CREDIT)
