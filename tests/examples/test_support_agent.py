"""The support example from the command line, with a scripted model that follows corrections."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.server import ModelServer, request_text

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_agent"
ROWS = [json.loads(line) for line in (EXAMPLE / "tasks.jsonl").read_text().splitlines()]
CALLS = [call["args"] for row in ROWS for call in row.get("tool_calls", ())]
CODES = {args["order_id"]: args.get("reason") for args in CALLS}


def script(request):
    """It gives the right code only once its skill has named that code."""
    text, tools = request_text(request), [tool["function"]["name"] for tool in request.get("tools", ())]
    if not tools:
        return "###STOP###" if "You are a user" in text else '{"edits": []}'
    if any(message["role"] == "tool" for message in request["messages"]):
        return "It was shipped."
    asked = request["messages"][-1]["content"]
    order = re.search(r"A\d{4}", asked)[0]
    if tools == ["refund"]:
        name, args = "refund", {"reason": CODES[order] if CODES[order] in text else "unhappy"}
    elif city := re.search(r"to ([A-Z][a-z]+)", asked):
        name, args = "redirect", {"city": city[1]}
    else:
        name, args = "get_order", {}
    function = {"name": name, "arguments": json.dumps({"order_id": order, **args})}
    return {"tool_calls": [{"id": "call", "type": "function", "function": function}]}


def test_it_learns_the_codes_and_the_live_shop_is_never_touched(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "app", ignore=shutil.ignore_patterns("runs", "*.db"))
    with ModelServer(script) as server:
        words = (
            "optimize tasks.jsonl --agent support --environment shop:fixture --skill skills/refunds --json"
        )
        command = [sys.executable, "-m", "openclaw_skill", *words.split(), "--model", server.spec()]
        environment = os.environ | {"SUPPORT_MODEL": server.spec()}
        ran = subprocess.run(command, cwd=project, env=environment, text=True, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert (result["verdict"], result["score"]) == ("improved", 1)
    assert "user" in {row["role"] for row in result["usage"]["by_model"]}
    assert not (project / "shop.db").exists()  # any of the live tools would have made it
    offered = {tuple(tool["function"]["name"] for tool in one.get("tools", ())) for one in server.requests}
    assert offered == {(), ("refund",), ("get_order", "redirect")}
