"""Harbor task folders: instruction.md, task.toml, environment/ and tests/test.sh."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from statistics import fmean
from typing import ClassVar

from openclaw_skill.errors import InputError, VerifierError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.sandboxes.base import SKILLS_DIR, WORKSPACE, Sandbox
from openclaw_skill.tasks.score import Attempt, Score
from openclaw_skill.tasks.suites.dockerfile import Dockerfile, read_dockerfile
from openclaw_skill.tasks.suites.files import copy_of, read_text, reading
from openclaw_skill.tasks.suites.harbor_settings import Healthcheck, read_settings
from openclaw_skill.tasks.task import Task

_LOGS = "/logs/verifier"
_MAX_TURNS = 100
_FEEDBACK_CHARACTERS = 2000
_AGENTS_SKILLS = re.compile(r"\.\w+/skills?\b")
_OFFLINE = re.compile("could not resolve|temporary failure (in name )?resol|failed to lookup address", re.I)


@dataclass(frozen=True)
class HarborTests:
    """Runs where the agent worked, as in Harbor: tests check installed programs and running services too."""

    files: Mapping[str, bytes] = field(repr=False)
    workdir: str
    timeout: float
    env: Mapping[str, str]
    needs_sandbox: ClassVar[bool] = True

    async def __call__(self, attempt: Attempt) -> Score:
        sandbox = attempt.workspace
        link = _link(self.workdir, attempt.task.image)
        # A reward that the agent wrote for itself must not survive.
        cleared = await sandbox.exec(f"rm -rf /tests {_LOGS} && mkdir -p {_LOGS} && {link}")
        if cleared.exit_code:
            raise VerifierError(f"the tests could not be set up: {' '.join(cleared.stderr.split())}")
        for path, data in self.files.items():
            await sandbox.write(path, data, executable=True)
        ran = await sandbox.exec("/tests/test.sh 2>&1", timeout=self.timeout, cwd=self.workdir, env=self.env)
        if ran.timed_out:
            raise VerifierError(f"tests/test.sh did not end in {self.timeout:g} s")
        rewards = await _rewards(sandbox)
        if not rewards:
            last_words = " ".join(ran.stdout.split())[-200:]
            raise VerifierError(
                f"tests/test.sh left no reward in {_LOGS}: {last_words or 'it printed nothing'}"
            )
        reward = rewards.get("reward", fmean(rewards.values()))
        # Many test scripts download their test runner, and write 0 when it is not there.
        if not reward and _OFFLINE.search(ran.stdout):
            raise VerifierError("tests/test.sh could not reach the network, which it needs: see --network")
        return Score(reward, ran.stdout[-_FEEDBACK_CHARACTERS:].strip(), rewards)


async def _rewards(sandbox: Sandbox) -> dict[str, float]:
    for name in ("reward.json", "reward.txt"):
        try:
            text = await sandbox.read(f"{_LOGS}/{name}")
            values = json.loads(text) if name == "reward.json" else {"reward": text}
            return {key: float(value) for key, value in values.items()}
        except OSError:
            continue
        except (ValueError, TypeError, AttributeError):
            raise VerifierError(f"{_LOGS}/{name} holds {text[:80]!r}, which is not a reward") from None
    return {}


def load_harbor_tasks(path: Path, task_skills: bool, memory_mb: int) -> list[Task]:
    """`path` is one task's folder, or holds such folders. Empty if it does neither."""
    for pattern in ("task.toml", "*/task.toml", "tasks/*/task.toml"):
        if found := sorted(path.glob(pattern)):
            return [_task(file.parent, task_skills, memory_mb) for file in found]
    return []


def _task(folder: Path, task_skills: bool, memory_mb: int) -> Task:
    settings = read_settings(folder)
    family = str(settings.metadata.get("category", ""))
    if reason := settings.why_unrunnable(folder, memory_mb):
        return Task(f"Harbor task {folder.name}", id=folder.name, family=family, unrunnable=reason)
    with reading(folder):
        if not (folder / "tests/test.sh").is_file():
            raise InputError("it has no tests/test.sh")
        context, environment = folder / "environment", settings.environment
        skills = [] if task_skills else _own_skills(context)
        dockerfile = context / "Dockerfile"
        built = read_dockerfile(dockerfile, skills) if dockerfile.exists() else Dockerfile()
        workdir = environment.workdir or (WORKSPACE if built.workdir == "/" else built.workdir)
        plain = built.plain and (not built.files or Path(workdir) == Path(built.workdir))
        image = environment.docker_image or (None if plain else str(context))
        prompt = read_text(folder / "instruction.md").strip()
        tests = copy_of(folder / "tests", "/tests", folder)
        env = environment.env | settings.verifier.env
        setup = [_removal(skills)] if skills and image else []
        setup.append(_link(workdir, image))
        if environment.healthcheck:
            setup.append(_wait_for(environment.healthcheck))
        unknown = f"its WORKDIR, {workdir}, is unknown: set workdir in task.toml" if "$" in workdir else ""
        return Task(
            f"{prompt}\n\nWork in {workdir}." if _stays_in_place(workdir, image) else prompt,
            id=folder.name,
            verifier=HarborTests(tests, workdir, settings.verifier.timeout_sec or 600, env),
            family=family,
            files={} if image else built.files,
            setup=" && ".join(setup),
            image=image,
            max_turns=_MAX_TURNS,
            timeout=settings.agent.timeout_sec,
            unrunnable=unknown,
            # An edited Dockerfile is a new task, although its path stays the same.
            metadata={"environment": fingerprint(copy_of(context, "", folder))},
        )


def _own_skills(context: Path) -> list[Path]:
    """What the task brings to help an agent. With it, a run "without a skill" would have some."""
    found = [file.parent for file in context.rglob("[Ss][Kk][Ii][Ll][Ll].md") if file.parent != context]
    shelves = [context / "skills", *context.glob(".*/skills")]
    shelves = [shelf for shelf in shelves if any(folder.is_relative_to(shelf) for folder in found)]
    # Elsewhere a skill may be what the task is about, unless the build puts skills where agents look.
    dockerfile = context / "Dockerfile"
    installs = dockerfile.exists() and _AGENTS_SKILLS.search(read_text(dockerfile))
    others = [folder for folder in found if installs and not any(map(folder.is_relative_to, shelves))]
    return sorted([*(path for shelf in shelves for path in shelf.glob("[!.]*")), *others])


def _removal(skills: Sequence[Path]) -> str:
    """Looks in the image itself, since a build can copy them anywhere. The tests may keep their own copy."""
    names = sorted({re.sub(r"([][*?\\])", r"\\\1", path.name) for path in skills})
    listed = " -o ".join(
        f"-path {quote(f'*/{folder}/{name}')}" for name in names for folder in ("skill", "skills")
    )
    named = " -o ".join(f"-name {quote(name)}" for name in names)
    has_skill = r"\( -exec test -f {}/SKILL.md \; -o -exec test -f {}/skill.md \; \)"
    return (
        f"find / {WORKSPACE} -xdev -path {SKILLS_DIR} -prune -o "
        rf"\( {listed} -o \( {named} \) {has_skill} \) -prune -exec rm -rf {{}} + -o "
        "-name '*verifier*' -prune"
    )


def _wait_for(check: Healthcheck) -> str:
    """As in Docker, failures count only after the start period."""
    return (
        f"{{ failures=0; until timeout {check.timeout_sec:g} bash -c {quote(check.command)}; do "
        f"if [ $SECONDS -lt {round(check.start_period_sec)} ]; then sleep {check.start_interval_sec:g}; "
        f"elif [ $((failures += 1)) -lt {check.retries} ]; then sleep {check.interval_sec:g}; "
        "else echo 'its healthcheck did not pass' >&2; exit 1; fi; done; }"
    )


def _stays_in_place(workdir: str, image: str | None) -> bool:
    """An image's /workspace/app cannot become a link to the folder around it without losing its files."""
    return bool(image) and workdir.rstrip("/").startswith(f"{WORKSPACE}/")


def _link(workdir: str, image: str | None) -> str:
    """Makes the task's working folder and the workspace one place, which tools and snapshots then cover."""
    if workdir in ("/", WORKSPACE):
        return "true"
    folder = quote(workdir.rstrip("/"))
    if _stays_in_place(workdir, image):
        return f"mkdir -p {folder}"
    return (
        f'{{ [ -L {folder} ] || {{ mkdir -p {folder} && {{ [ -n "$(ls -A {WORKSPACE})" ] || '
        f"cp -a {folder}/. {WORKSPACE}; }} && rm -rf {folder} && ln -s {WORKSPACE} {folder}; }}; }}"
    )
