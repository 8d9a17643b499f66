"""An agent program in the sandbox, whose model calls are answered by the run's own model."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from openclaw_skill.agents.base import Agent, AgentStopped, Episode, Stop
from openclaw_skill.agents.outside.installed import InstalledSkills
from openclaw_skill.agents.outside.link import BrokenLink, ProgramLink, Question, open_link
from openclaw_skill.agents.outside.programs import Program, find_install
from openclaw_skill.agents.outside.traffic import Traffic
from openclaw_skill.agents.prompt import compose, render_skills, user_message
from openclaw_skill.errors import FatalError, InputError, SandboxError, Unscorable
from openclaw_skill.models import ModelLike, ModelPool, model_name, resolve_model
from openclaw_skill.models.spec import model_identity
from openclaw_skill.sandboxes.base import Mounts, Sandbox, SandboxProvider
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.tasks import Task
from openclaw_skill.tools import WORKSPACE_TOOLS

FORCED = ":forced"
_START_SECONDS = 300  # not the agent's time: on a busy machine a program can take a minute to load
_LONGEST_TASK = 6 * 3600


class _ProgramFailed(Unscorable):
    """The program ended or fell silent without an answer."""


class OutsideAgent(Agent):
    needs_sandbox = True

    def __init__(self, program: Program, model: ModelLike, *, chooses_skills: bool = True) -> None:
        self.program, self.model, self.chooses_skills = program, model, chooses_skills
        self.name = f"{program.name}{'' if chooses_skills else FORCED}/{model_name(model)}"
        self.install = find_install(program)

    @property
    def identity(self) -> object:
        model = model_identity(resolve_model(self.model))
        return self.program.launcher, self.install.version, model, self.chooses_skills

    def register(self, models: ModelPool) -> None:
        models.get(self.model, "target")

    def open_sandbox(
        self, sandboxes: SandboxProvider, start: Snapshot | None, task: Task
    ) -> AbstractAsyncContextManager[Sandbox]:
        return sandboxes.open(start, image=task.image, mounts=self._mounts(sandboxes))

    def _mounts(self, sandboxes: SandboxProvider) -> Mounts | None:
        return self.install.mounts if sandboxes.takes_mounts else None

    def _link(
        self, sandbox: Sandbox, prompt: str, tools: Sequence[str]
    ) -> AbstractAsyncContextManager[ProgramLink]:
        # Without the mounts, the sandbox's own image must have the program.
        choose = f'[ -e "$AGENT" ] || AGENT={self.program.command}\n'
        offered = [*tools, "automations"] if "cron" in tools else tools  # OpenClaw's newer name for it
        env = {"AGENT": self.install.command, "TOOLS": json.dumps(offered or WORKSPACE_TOOLS)}
        return open_link(sandbox, choose + self.program.launcher, prompt, env)

    async def check(self, sandboxes: SandboxProvider, image: str | None) -> None:
        """Plays the model for one command, so it costs no tokens."""
        try:
            async with (
                sandboxes.open(image=image, mounts=self._mounts(sandboxes)) as sandbox,
                self._link(sandbox, "Run one command.", WORKSPACE_TOOLS) as link,
            ):
                await self._probe(link)
        except SandboxError:
            raise
        except Unscorable as error:
            # One task's image must not stop the tasks that have another.
            failure, place = (Unscorable, f"the image {image}") if image else (FatalError, "the sandbox")
            raise failure(
                f"agent {self.program.name} does not work in {place}: {error}. "
                f"It is installed by `npm install -g {self.program.package}`"
            ) from None

    async def _probe(self, link: ProgramLink) -> None:
        program = self.program
        call = {
            "id": "call0",
            "name": program.shell_tool,
            "args": {program.shell_argument: "expr 6000 + 283"},
        }
        while question := await _first_question(link):
            results = [m.text for m in question.request.messages if isinstance(m, ToolMessage)]
            if results and "6283" in results[0]:
                return
            if results:
                raise Unscorable(f"it could not run a command: {' '.join(results[0].split())[:200]}")
            await link.answer(
                question, AIMessage("OK", id="r0", tool_calls=[call] if question.request.tools else [])
            )
        raise await _ended_early(link)

    async def run(self, episode: Episode) -> None:
        task, sandbox = episode.task, episode.sandbox
        assert sandbox is not None
        if task.environment:
            raise InputError(
                f"task {task.id} brings its own tools, which agent {self.program.name} cannot use"
            )
        offered = episode.skills if episode.offered else ()
        installed = await InstalledSkills.install(offered, sandbox, self.program.skills_folder)
        server = _ModelServer(self.model, episode, installed, task.timeout or _LONGEST_TASK)
        is_first = True
        async for history, start in episode.requests():
            # Each prompt is a new run of the program, which is given what was said before.
            *earlier, request = [*history, *episode.messages[start:]]
            if task.pictures and is_first:
                earlier.append(
                    user_message("These pictures go with the request that follows.", task.pictures)
                )
            if start == len(episode.messages) - 1:  # a new conversation
                installed.injected.clear()
            traffic = Traffic()
            try:
                async with self._link(sandbox, request.text, [t.name for t in episode.tools]) as link:
                    episode.stop = await server.serve(link, traffic, earlier)
            except (BrokenLink, _ProgramFailed) as error:
                # It passed its check, so once a model has steered it, what breaks it is the agent's doing.
                if traffic.turns or not is_first:
                    raise AgentStopped(str(error)) from None
                raise
            finally:
                episode.messages += traffic.messages
                episode.used = installed.loaded if episode.offered else None
            is_first = False


@dataclass
class _ModelServer:
    """Answers a program's requests within the task's limits. Queues and retries are not the agent's time."""

    model: ModelLike
    episode: Episode
    installed: InstalledSkills
    seconds_left: float

    async def serve(self, link: ProgramLink, traffic: Traffic, earlier: Sequence[BaseMessage]) -> Stop:
        episode, asides = self.episode, 0
        model = episode.models.get(self.model, "target")
        # What the program loaded for an earlier prompt would still be in its conversation.
        skills = render_skills([*self.installed.injected.values()] if episode.offered else episode.skills)
        question = await _first_question(link)
        while question:
            request = question.request
            messages = traffic.for_model(request.messages)
            # A request without tools is the program's housekeeping, such as a title or a summary.
            if (traffic.turns if request.tools else asides) >= episode.task.max_turns:
                return "turns"
            if not request.tools:
                asides += 1
            text, history = (skills, earlier) if request.tools else ("", ())
            self.installed.notice(messages)
            prompt = compose(text, messages, history, request.system)
            reply = await model.reply(prompt, tools=request.tools, sample=episode.repeat)
            self.seconds_left -= reply.response_metadata["seconds"]
            if self.seconds_left <= 0:
                return "time"
            await link.answer(question, (traffic if request.tools else Traffic()).for_program(reply))
            started = time.monotonic()
            try:
                question = await link.next_question(self.seconds_left)
            except TimeoutError:
                return "done" if traffic.concluded else "time"
            if question:  # shutting down is no more the agent's time than starting up
                self.seconds_left -= time.monotonic() - started
        # A program may report a model's empty answer as an error, but that is the agent's own failure.
        if not traffic.turns or (link.exit_code and not traffic.concluded):
            raise await _ended_early(link)
        return "done"


async def _first_question(link: ProgramLink) -> Question | None:
    try:
        return await link.next_question(_START_SECONDS)
    except TimeoutError:
        raise _ProgramFailed(
            f"the program was silent for {_START_SECONDS} s: {await link.last_words()}"
        ) from None


async def _ended_early(link: ProgramLink) -> _ProgramFailed:
    return _ProgramFailed(f"the program ended with status {link.exit_code}: {await link.last_words()}")
