"""The packages that each further protocol needs. An extra of the same name installs them."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Literal

from runwire.errors import SetupError

Extra = Literal["a2a", "acp", "mcp"]

# Each package, and its first major release that has the protocol's version that Runwire speaks.
_PACKAGES = {"a2a": ("a2a-sdk", 1), "acp": ("agent-client-protocol", 1), "mcp": ("mcp-types", 2)}


@cache
def is_installed(extra: Extra) -> bool:
    package, major = _PACKAGES[extra]
    try:
        return int(version(package).partition(".")[0]) >= major
    except PackageNotFoundError:
        return False


def require(extra: Extra) -> None:
    if not is_installed(extra):
        package, major = _PACKAGES[extra]
        raise SetupError(
            f"{extra.upper()} needs {package} {major}.0 or newer."
            f" Install Runwire with its [{extra}] or [all] extra."
        )
