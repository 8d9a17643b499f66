"""Reading a suite's files, which come from a stranger's repository."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import yaml
from pydantic import ValidationError

from openclaw_skill.errors import InputError
from openclaw_skill.skills.markdown import yaml_problem


class _AsTyped(yaml.SafeLoader):
    """Keeps `01234`, `1.50` and `no` as text. Fields that want a number or a flag convert it."""


for _kind in ("int", "float", "bool", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with `path` into one line that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"cannot read {path}: save it as UTF-8") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its settings"
        raise InputError(f"cannot read {path}: {where}: {first['msg']}") from None
    except yaml.YAMLError as error:
        raise InputError(f"cannot read {path}: it is not valid YAML: {yaml_problem(error)}") from None
    except RecursionError:
        raise InputError(f"cannot read {path}: it is nested too deeply") from None
    except (InputError, OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def parse_yaml(text: str) -> object:
    return yaml.load(text, _AsTyped)


def copy_of(source: Path, dest: str, within: Path) -> dict[str, bytes]:
    """A file, or every file in a folder, by its path under `dest`. No link or `..` may leave `within`."""
    copied = {}
    for path in (source, *sorted(source.rglob("*"))):
        if not path.resolve().is_relative_to(within.resolve()):
            raise InputError(f"{path} leads outside {within}")
        if path.is_file():
            copied[str(PurePosixPath(dest, *path.relative_to(source).parts))] = path.read_bytes()
    return copied
