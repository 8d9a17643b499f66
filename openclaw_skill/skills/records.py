"""What we know of a skill, kept in a hidden file so that its SKILL.md holds only what its author wrote."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from openclaw_skill.errors import InputError
from openclaw_skill.skills.provenance import PROVEN_WITH, SHAPED_BY
from openclaw_skill.skills.skill import Skill

FORMAT = 2
PREFIX = ".openclaw-skill"  # of each name in a skill's folder that is ours and no file of the skill
RECORDS_FILE = f"{PREFIX}.json"
STAMP = "openclaw-skill"  # format 1 had its records in the front matter, and "1:<version>" under this key
# These keys of `Skill.metadata` are ours.
RECORDS = frozenset({"always", "paths", "selection", "subtask", "subtask-words", SHAPED_BY, PROVEN_WITH})
_AUTHOR_DECIDES = "always"


class Records(BaseModel):
    format: int = FORMAT
    metadata: dict[str, str] = {}
    versions: list[str] = []  # what has been saved here and what that grew from, the latest last
    written: dict[str, str] = {}  # the digest of each file that we made, by its path
    namesake: str = ""  # the name that it had, if that was taken

    @classmethod
    def parse(cls, text: str | bytes) -> "Records":
        try:
            found = _Versioned.model_validate_json(text).format
            if found > FORMAT:
                raise InputError(f"its records have format {found}: upgrade openclaw-skill")
            return cls.model_validate_json(text)
        except ValidationError:
            raise InputError(f"its {RECORDS_FILE} is damaged: restore or delete that file") from None

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def over(self, written: Mapping[str, str]) -> dict[str, str]:
        """A skill's whole metadata, given that of its front matter."""
        decided = {key: value for key, value in written.items() if key == _AUTHOR_DECIDES}
        return {key: value for key, value in {**written, **self.metadata, **decided}.items() if key != STAMP}

    def with_ancestors(self, skill: Skill) -> Skill:
        """The skill that was just read beside these records, knowing what was there before it."""
        earlier = [version for version in self.versions if version != skill.version]
        return replace(skill, ancestors=(*earlier, skill.version)) if earlier else skill


class _Versioned(BaseModel):
    format: int


def front_metadata(metadata: Mapping[str, str], written: Mapping[str, str]) -> dict[str, str]:
    """What belongs in front matter that now holds `written`. No record displaces an author's value."""
    return {key: value for key, value in written.items() if key == STAMP} | {
        key: written[key] if key in RECORDS and key != _AUTHOR_DECIDES else value
        for key, value in metadata.items()
        if key in written or key not in RECORDS
    }


def recorded_metadata(metadata: Mapping[str, str], written: Mapping[str, str]) -> dict[str, str]:
    """The rest: what front matter that holds `written` does not say."""
    return {key: value for key, value in sorted(metadata.items()) if written.get(key) != value}


def is_document(name: str) -> bool:
    """On macOS and Windows `skill.md` works as well, so people save it that way."""
    return name.lower() == "skill.md"


def records_path(document: Path) -> Path:
    """A file that is not named SKILL.md shares its folder, so its records bear its name."""
    return document.with_name(
        RECORDS_FILE if is_document(document.name) else f"{PREFIX}.{document.name}.json"
    )
