"""`demo`: the whole product on two small local models."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from openclaw_skill.cli.common import RunFlags, require_complete, show, with_flag_groups

if TYPE_CHECKING:
    from openclaw_skill.graphs.demo import Demo
    from openclaw_skill.skills.tree import Node, Tree


@with_flag_groups
def demo(
    flags: RunFlags,
    model: Annotated[str | None, Option(metavar="SPEC", help="In place of SmolLM2-360M.")] = None,
    teacher: Annotated[str | None, Option(metavar="SPEC", help="In place of SmolLM2-1.7B.")] = None,
) -> None:
    """Learn skills for file and shell tasks with two small local models. Needs no key."""
    from openclaw_skill.graphs.demo import run_demo

    with flags.running() as options:
        finished = run_demo(flags.folder("demo"), model, teacher, **options)
    if flags.dry_run:
        flags.show(finished.result)
    show(flags.as_json, finished.result.to_json(), "\n".join(describe(finished)))
    require_complete(finished.result)


def describe(demo: "Demo") -> Iterator[str]:
    yield "TREES (* marks the chosen path; Q is the judge's score, Tran the gain for the other model)"
    for tree in demo.trees:
        yield from _tree(tree)
    yield "\nSKILLS that the selection split admitted"
    for skill in demo.result.skills:
        yield f"\n{skill.name}"
        yield from (f"    {line}" for line in skill.body.splitlines())
    yield "\nA LANGGRAPH APP (skill_agent -> check) on held-out requests"
    for run in demo.app_runs:
        yield f"\n> {run.messages[0].text}"
        calls = (call for message in run.messages for call in getattr(message, "tool_calls", ()))
        yield from (
            f"    $ {line}" for call in calls for line in str(call["args"].get("command")).splitlines()
        )
        yield f"    checker: {'passed' if run.score == 1 else 'failed'}"
    yield f"\nRESULT\n{demo.result}"
    yield f"See every rollout: openclaw-skill report {demo.result.out}"


def _tree(tree: "Tree") -> Iterator[str]:
    yield f"\n{tree.task}: {tree.status}{tree.reason and f' ({tree.reason})'}"
    chosen = {link.node for link in tree.path}
    for layer in tree.layers:
        indent = "   " * layer.depth
        yield f"{indent}`- step {layer.depth + 1}: {tree.steps[layer.depth].prompt}"
        yield from (f"{indent}   {'*' if node.id in chosen else ' '} {_node(node)}" for node in layer.nodes)


def _node(node: "Node") -> str:
    if node.author is None:
        return "no skill" if node.origin == "none" else "skill from an earlier tree"
    quality = "-" if node.quality is None else f"{node.quality:.2f}"
    transfer = "- (could not win)" if node.transfer is None else f"{node.transfer:+.2f}"
    evidence = node.error or f"Q {quality}  Tran {transfer}"
    return f"{node.origin:<11} from {node.author.rpartition('/')[2]}  {evidence}"
