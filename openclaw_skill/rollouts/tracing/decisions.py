"""Which of a graph's records are decisions, and what feedback each one carries."""

from collections.abc import Iterator

from openclaw_skill.rollouts.store import Json

Feedback = tuple[str, float | None, str]  # key, score, comment


def decisions(kind: str, record_id: str, data: Json) -> Iterator[tuple[str, Json, list[Feedback]]]:
    """Each decision's name, its details and its feedback."""
    if kind == "update" and data["decision"] in ("accepted", "rejected") and data["stage"] != "start":
        gate = "gate", float(data["decision"] == "accepted"), data["reason"]
        yield f"update {record_id}", data, [gate, ("selection_score", data["score"], "")]
    elif kind == "admission":
        yield f"admission {record_id}", data, [("gate", float(data["passed"]), data["stage"])]
    elif kind == "tree" and data["status"] != "searching":  # until then it is rewritten after each layer
        chosen = {link["node"] for link in data["path"]}
        for node in (node for layer in data["layers"] for node in layer["nodes"]):
            feedback = [
                *(("judge", score, judge) for judge, score in node["judgements"].items()),
                ("quality", node["quality"], ""),
                ("transfer", node["transfer"], ""),
                ("chosen", float(node["id"] in chosen), ""),
            ]
            yield f"candidate {record_id} {node['id']}", node, feedback
