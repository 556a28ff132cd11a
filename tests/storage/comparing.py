"""Compares an answer with the one that an earlier release gave."""

import pytest


def differences(new, old, where=""):
    """The places at which `new` lacks what `old` has. A later release may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{where}.{key} is missing" for key in old if key not in new]
        inner = [differences(new[key], old[key], f"{where}.{key}") for key in old if key in new]
        return missing + [found for some in inner for found in some]
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        pairs = enumerate(zip(new, old, strict=True))
        return [found for n, pair in pairs for found in differences(*pair, f"{where}[{n}]")]
    if where.endswith(".score") and isinstance(old, float):
        old = pytest.approx(old, abs=1e-5)  # The last digits of a similarity depend on the CPU.
    return [] if new == old else [f"{where}: {new!r:.200} was {old!r:.200}"]
