"""The installed versions of the libraries that run a graph. This module imports none of them."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

from runwire.errors import SetupError

_LIBRARIES = (
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-prebuilt",
    "langgraph-sdk",
    "langchain",
    "langchain-core",
    "deepagents",
)


def incompatible(cause: str) -> SetupError:
    listed = ", ".join(f"{name} {found}" for name, found in _installed().items())
    advice = " ".join(below_floors()) or "Upgrade Runwire, or use earlier releases of these."
    return SetupError(f"Runwire does not work with these libraries: {cause}. {listed}. {advice}")


def below_floors() -> Iterator[str]:
    """A sentence for each library that is older than any that Runwire is tested with."""
    from packaging.requirements import Requirement  # A supervisor need not load it.

    installed = _installed()
    floors = {one.name: one.specifier for one in map(Requirement, requires("runwire") or ())}
    for name, found in installed.items():
        if not floors[name].contains(found, prereleases=True):
            yield f"Runwire is tested with {name}{floors[name]}, and {found} is installed."


def is_older(library: str, release: str) -> bool:
    from packaging.version import Version

    return Version(version(library)) < Version(release)


def _installed() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
