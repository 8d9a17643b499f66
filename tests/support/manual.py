"""The manual's code blocks, and a scripted model that the tutorial's tasks can teach."""

import re
from pathlib import Path

from tests.support import learnable
from tests.support.server import request_text

ROOT = Path(__file__).parents[2]
_ASKED = re.compile(r"What do we call the git branch for (\w+) (\d+) \((.*)\)\? Give only the name\.")


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def name_branch(request):
    """It follows the convention once its instructions show it."""
    text = request_text(request)
    if not (asked := _ASKED.fullmatch(request["messages"][-1]["content"])):
        return learnable.reply(text)
    name = "-".join(asked.groups()).replace(" ", "-")
    return f"shop/{name}" if "shop/" in text else name
