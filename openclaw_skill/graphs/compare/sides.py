"""The skills of one side of a comparison: from a folder, a run or a git revision."""

import logging
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import Json, RunStore, database
from openclaw_skill.skills import SkillSet, SkillsLike, load_skills

logger = logging.getLogger(__name__)


def read_side(source: SkillsLike, new: SkillsLike = None) -> SkillSet:
    """`git:REF` is the path `new` as it was at that revision."""
    if isinstance(source, str) and source.startswith("git:"):
        if not isinstance(new, str | Path):
            raise InputError(f"{source} is an earlier version of the new skills, so give those as a path")
        return _at_revision(Path(new).expanduser().resolve(), source.removeprefix("git:"))
    if isinstance(source, str | Path) and (Path(source).expanduser() / database.FILE).is_file():
        return _of_run(source)
    return load_skills(source)


def _of_run(folder: str | Path) -> SkillSet:
    """What its latest finished job learned, or else what that job was given."""
    with RunStore(folder) as store:
        if not (finished := [job for job in store.jobs() if job.result]):
            raise InputError(f"{folder} holds no finished run")
        job = finished[-1]
        store.job_id = job.id
        known: Json = {"skills": job.config.get("given", ()), **job.config, **(job.result or {})}
        if known.get("verdict") == "worse" and job.kind != "compare":
            return SkillSet(map(store.skill, store.records("test")["test"]["before"]))
        return SkillSet(map(store.skill, known["skills"]))


def _at_revision(path: Path, revision: str) -> SkillSet:
    folder = path if path.is_dir() else path.parent
    with TemporaryDirectory() as scratch:
        # An index of our own, so that the user's index and files stay as they are.
        copy, index = Path(scratch, "files").resolve(), Path(scratch, "index")
        root = Path(os.fsdecode(_git(folder, index, "rev-parse", "--show-toplevel")).rstrip("\n"))
        try:
            _git(root, index, "read-tree", "--end-of-options", revision)
        except InputError:
            hint = "a shallow clone may have to fetch it"
            raise InputError(f"{root} has no revision {revision!r}: {hint}") from None
        wanted, seen = {copy / folder.relative_to(root)}, set[Path]()
        while wanted:  # skills are often links to another folder of the repository
            places = [str(place.relative_to(copy)) for place in wanted]
            files = _git(root, index, "ls-files", "-z", "--", *places)
            _git(root, index, "checkout-index", "-fz", "--stdin", f"--prefix={copy}/", given=files)
            seen |= wanted
            targets = {Path(os.path.realpath(link)) for link in copy.rglob("*") if link.is_symlink()}
            wanted = {target for target in targets if target.is_relative_to(copy)} - seen
        if not (old := copy / path.relative_to(root)).exists():
            logger.warning("%s is not in %s, so the old side has no skills.", path, revision)
            return SkillSet()
        return load_skills(old)


def _git(folder: Path, index: Path, *arguments: str, given: bytes = b"") -> bytes:
    command = ["git", "-C", str(folder), "--literal-pathspecs", *arguments]
    environment = os.environ | {"GIT_INDEX_FILE": str(index)}
    try:
        return subprocess.run(command, input=given, env=environment, capture_output=True, check=True).stdout
    except FileNotFoundError:
        raise InputError("comparing with a revision needs git, which is not installed") from None
    except subprocess.CalledProcessError as error:
        raise InputError(f"git cannot read {folder}: {os.fsdecode(error.stderr).strip()}") from None
