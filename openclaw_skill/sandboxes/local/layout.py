"""What a local sandbox sees: the system's programs, the host's Python, and empty folders held in memory."""

import os
import site
import sys
from functools import cache
from pathlib import Path

from openclaw_skill.sandboxes.base import MB, WORKSPACE, Limits, Mounts, sources

USER_ID = 1000
CONTROL = "/run/jobs"
_HOME = "/home/agent"
_VENV = "/opt/python"
_VENV_PACKAGES = f"{_VENV}/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
_OWNED = ("/", WORKSPACE, "/tmp", "/dev/shm", "/opt", "/var", "/var/tmp", _HOME)
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK = ("/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
# Container images keep applications and their settings here, among the system's own files.
_PRIVATE = ("/usr/src", "/usr/local/src", "/usr/local/etc")
_USR_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "local")

ENVIRONMENT = {
    "PATH": f"{_VENV}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": _HOME,
    "USER": "agent",
    "PYTEST_ADDOPTS": "-p no:langsmith_plugin",  # it comes with our dependencies, and is slow to import
}


def arguments(limits: Limits, network: bool, mounts: Mounts | None) -> list[str]:
    """Bubblewrap's options for the file system."""
    size = ["--size", str(limits.workspace_mb * MB)]
    scratch = ["--size", str(min(limits.workspace_mb, limits.memory_mb) * MB)]
    options = [*scratch, "--tmpfs", "/", *size, "--tmpfs", WORKSPACE, "--size", "4096", "--tmpfs", CONTROL]
    options += ["--proc", "/proc", "--dev", "/dev", *scratch, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    for folder in (*_OWNED, "/etc", f"{_VENV}/bin", _VENV_PACKAGES):
        options += ["--dir", folder]
    options += _system(Path.cwd())
    for path in _NETWORK if network else ():
        options += ["--dir", str(Path(path).parent), "--ro-bind-try", path, path]
    for inside, outside in sources(mounts).items():
        options += _bind(outside, inside)
    return options


def furnish(root: int) -> None:
    """Write the sandbox's own settings under the open folder `root`, before any command has run there."""
    files = {
        "/etc/passwd": f"agent:x:{USER_ID}:{USER_ID}::{_HOME}:/bin/bash\n",
        "/etc/group": f"agent:x:{USER_ID}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n",
        "/etc/gitconfig": "[user]\nname = agent\nemail = agent@sandbox\n",
        f"{_VENV}/pyvenv.cfg": f"home = {_interpreter().parent}\ninclude-system-site-packages = false\n",
        # Plain lines, so that the hooks of editable installs, which lead to the user's project, never run.
        f"{_VENV_PACKAGES}/host.pth": "".join(f"{inside}\n" for inside in _packages()),
        f"{_VENV}/bin/pytest": '#!/bin/sh\nexec python3 -P -m pytest "$@"\n',
        f"{_VENV}/bin/pip": '#!/bin/sh\nexec python3 -P -m pip "$@"\n',
    }
    for path, text in files.items():
        file = os.open(f".{path}", os.O_WRONLY | os.O_CREAT, dir_fd=root)
        os.write(file, text.encode())
        os.fchmod(file, 0o755)
        os.close(file)


def hand_over(root: int, owner: int) -> None:
    """Give the writable folders, which root created, to the user that commands run as."""
    for folder in (*_OWNED, f"{_VENV}/bin", _VENV_PACKAGES):
        os.chown(f".{folder}", owner, owner, dir_fd=root)


def needs_hiding(folder: Path) -> bool:
    """Whether a project or home folder, such as /usr/app, would show among the system's files."""
    return Path("/usr") in folder.parents and str(folder.relative_to("/usr")) not in _USR_FOLDERS


def _bind(outside: Path, inside: str) -> list[str]:
    # Left to itself, bubblewrap makes parent folders that only their owner may enter.
    return ["--dir", str(Path(inside).parent), "--ro-bind", str(outside), inside]


def _interpreter() -> Path:
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


@cache
def _packages() -> dict[str, Path]:
    folders = {*site.getsitepackages(), site.getusersitepackages()}
    used = [Path(entry) for entry in dict.fromkeys(sys.path) if entry in folders and Path(entry).is_dir()]
    return {f"{_VENV}/host/{index}": folder for index, folder in enumerate(used)}


@cache
def _system(project: Path) -> list[str]:
    options = []
    for path in map(Path, _SYSTEM):
        if path.is_symlink() and path.parent == Path("/"):
            options += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            options += _bind(path, str(path))
    own = filter(needs_hiding, (project, Path.home()))
    for path in (*own, *map(Path, _PRIVATE)):
        if path.is_dir() and os.access(path, os.R_OK) and any(path.iterdir()):
            options += ["--size", "4096", "--tmpfs", str(path)]
    # Only the interpreter and its libraries: the rest of a prefix can be a project or a home folder.
    prefix = Path(sys.base_prefix).resolve()
    if str(prefix) not in ("/usr", "/usr/local"):
        for path in dict.fromkeys((_interpreter(), prefix / "lib", prefix / sys.platlibdir)):
            options += _bind(path, str(path))
    for inside, folder in _packages().items():
        options += _bind(folder, inside)
    for name in ("python", "python3"):
        options += ["--symlink", str(_interpreter()), f"{_VENV}/bin/{name}"]
    return options
