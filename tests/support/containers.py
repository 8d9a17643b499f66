"""A small container image made of this machine's own programs, so that no registry is needed."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from uuid import uuid4

import pytest

PROGRAMS = (
    "bash cat chmod cp env find grep head id ln ls mkdir mkfifo mv realpath rm sh sleep stat tail tar "
    "timeout touch truncate wc yes"
)


def build_image(path):
    programs = {name: shutil.which(name, path="/usr/bin:/bin") for name in PROGRAMS.split()}
    linked = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
    with tarfile.open(path, "w", dereference=True) as image:
        for name, program in programs.items():
            image.add(program, f"bin/{name}")
        for library in set(re.findall(r"(/\S+) \(0x", linked)):
            image.add(library)
        for folder in ("tmp", "var/tmp", "root", "etc"):
            image.add(Path(path).parent, folder, recursive=False)


@pytest.fixture(scope="session")
def podman_image(tmp_path_factory):
    """The name of an image in Podman's store that has bash, tar and the common file tools, but no Python."""
    if sys.platform != "linux" or not shutil.which("podman"):
        pytest.skip("Podman on Linux is not installed")
    archive = tmp_path_factory.mktemp("image") / "image.tar"
    build_image(archive)
    name = f"localhost/openclaw-skill-test:{uuid4().hex}"
    imported = subprocess.run(["podman", "import", archive, name], capture_output=True, text=True)
    if imported.returncode:
        pytest.skip(f"Podman does not work for this user: {imported.stderr.strip()}")
    yield name
    subprocess.run(["podman", "image", "untag", name, name], capture_output=True)
    subprocess.run(["podman", "rmi", imported.stdout.split()[-1]], capture_output=True)


def containers_of(image):
    listing = ["podman", "ps", "--all", "--format", "{{.Image}} {{.Names}}"]
    rows = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.splitlines()
    return [row.split()[1] for row in rows if row.split()[0] == image]
