"""Builds and runs images with buildah, which needs no engine and no registry.

The base images are stand-ins: Debian with its Python from `debootstrap`, and this machine's Node.
"""

import json
import shutil
import subprocess
from pathlib import Path

_CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
_PACKAGES = "python3-venv,python-is-python3,ca-certificates"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


class Buildah:
    def __init__(self, folder):
        for name in ("buildah", "debootstrap"):
            assert shutil.which(name), f"{name} is missing: apt install buildah debootstrap"
        self._folder = folder
        self._command = ["buildah", "--root", folder / "images", "--runroot", folder / "run"]
        # By default buildah raises these limits, which a container may not do.
        self._isolation = [
            "--isolation",
            "chroot",
            "--ulimit",
            "nofile=4096",
            "--ulimit",
            "nproc=4096",
        ]

    def __call__(self, *arguments):
        return run(*self._command, *arguments)

    def add_python(self, name):
        root = self._folder / "debian"
        mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
        mirror = next(url for url in mirrors.split() if url.endswith("/debian/"))
        run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root, mirror)
        shutil.copy(f"/{_CERTIFICATES}", root / _CERTIFICATES)  # Trust what this machine trusts.
        (root / "etc/pip.conf").write_text(f"[global]\ncert = /{_CERTIFICATES}\n")
        self._commit(name, {root: "/"})

    def add_node(self, name):
        node, npm = (Path(shutil.which(program)).resolve() for program in ("node", "npm"))
        places = {node: "/usr/local/bin/node", npm.parents[1]: "/usr/local/lib/node_modules/npm"}
        self._commit(name, places)

    def build(self, tag, context, *options):
        self("build", *self._isolation, "--layers", "--pull-never", "-t", tag, *options, context)

    def container_of(self, image):
        """The words that run a command in a new container, and the image's configuration."""
        container = self("from", *self._isolation, "--pull-never", image)
        config = json.loads(self("inspect", "--type", "image", image))["OCIv1"]["config"]
        return [*self._command, "run", "--isolation", "chroot", container], config

    def remove_all(self):
        self("rm", "--all")
        self("rmi", "--all", "--force")

    def _commit(self, name, places):
        container = self("from", "scratch")
        for source, target in places.items():
            self("copy", container, source, target)
        path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self("config", "--env", path, container)
        self("commit", "--rm", container, f"docker.io/library/{name}")
