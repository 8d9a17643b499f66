"""Skills that are put where a program looks for them, and which of them it then shows its model."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Self

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from openclaw_skill.errors import SandboxError
from openclaw_skill.sandboxes.base import SKILLS_DIR, Sandbox
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.skills.markdown import render_skill
from openclaw_skill.skills.skill import DOCUMENT

# A file that was read has its front matter, perhaps with line numbers. Claude Code names the folder instead.
_HEADING = re.compile(
    r"""^[\s\d→|:]*name: *["']?([\w-]+)|^Base directory for this skill: .*/([\w-]+)$""", re.MULTILINE
)


class InstalledSkills:
    def __init__(self, skills: Iterable[Skill] = ()) -> None:
        # An empty manual-only skill stands for one that is left out, and Codex would list it.
        self._skills = {skill.name: skill for skill in skills if skill.body or not skill.manual_only}
        self._loaded: set[str] = set()
        self.injected: dict[str, Skill] = {}  # loaded in no tool's result, so no transcript has their text

    @classmethod
    async def install(cls, skills: Iterable[Skill], sandbox: Sandbox, folder: str) -> Self:
        """Into `folder` of the home folder, so that the workspace stays as the task made it."""
        installed = cls(skills)
        for name, skill in installed._skills.items():
            text = render_skill(skill, valid_name=True)
            await sandbox.write(f"{SKILLS_DIR}/{name}/{DOCUMENT}", text.encode(errors="replace"))
        if names := shlex.join(installed._skills):
            copied = await sandbox.exec(f"mkdir -p ~/{folder} && cp -R {names} ~/{folder}", cwd=SKILLS_DIR)
            if copied.exit_code or copied.timed_out:
                raise SandboxError(f"the skills could not be installed: {' '.join(copied.stderr.split())}")
        return installed

    @property
    def loaded(self) -> SkillSet:
        return SkillSet(self._skills[name] for name in sorted(self._loaded))

    def notice(self, messages: Sequence[BaseMessage]) -> None:
        """A skill is loaded once its body reaches the model. A list of names or a failed read is no use."""
        for message in (one for one in messages if isinstance(one, HumanMessage | ToolMessage)):
            named = {read or based for read, based in _HEADING.findall(message.text)}
            for skill in (self._skills[name] for name in sorted(named & self._skills.keys())):
                lines = [line.strip() for line in skill.body.splitlines() if re.search(r"\w", line)]
                if not lines or any(line in message.text for line in lines):
                    self._loaded.add(skill.name)
                    if isinstance(message, HumanMessage):
                        self.injected[skill.name] = skill
