# The container tests import an image that they build from this machine's programs, so nothing is pulled.
command -v podman >/dev/null || apt-get install -y --no-install-recommends podman runc
