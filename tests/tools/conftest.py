import pytest

from openclaw_skill.sandboxes import LocalProvider
from openclaw_skill.tools import ALL_TOOLS, sandbox_tools


@pytest.fixture
async def sandbox():
    async with LocalProvider().open() as sandbox:
        yield sandbox


class Caller:
    """Calls tools as a model would. `use` expects success and `refused` an error; both return the text."""

    def __init__(self, tools):
        self.tools = {tool.name: tool for tool in tools}

    async def message(self, name, /, **arguments):
        return await self.tools[name].ainvoke(
            {"type": "tool_call", "id": "1", "name": name, "args": arguments}
        )

    async def use(self, name, /, **arguments):
        message = await self.message(name, **arguments)
        assert message.status == "success", message.content
        return message.content

    async def refused(self, name, /, **arguments):
        message = await self.message(name, **arguments)
        assert message.status == "error", message.content
        return message.content


@pytest.fixture
def caller():
    return Caller


@pytest.fixture
def agent(sandbox):
    return Caller(sandbox_tools(sandbox, ALL_TOOLS))
