from tests.support.containers import podman_image
from tests.support.e2b_server import e2b_server

__all__ = ["e2b_server", "podman_image"]
