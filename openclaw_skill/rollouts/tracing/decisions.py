"""Which of a graph's records become feedback, and under which keys."""

from openclaw_skill.rollouts.store import Json


def feedback_of(kind: str, data: Json) -> list[tuple[str, float | None, str]]:
    """Key, score and comment."""
    if kind == "update" and data["decision"] in ("accepted", "rejected") and data["stage"] != "start":
        gate = float(data["decision"] == "accepted")
        return [("gate", gate, data["reason"]), ("selection_score", data["score"], "")]
    return []
