"""A node's digest changes with all that decides what the node does, and with nothing else."""

import sys
from types import ModuleType

import pytest

from runwire_worker.graphs.python.code_digest import code_digest

SOURCE = """
import dataclasses, decimal, functools, os, pydantic, re, types
app = types.ModuleType("app"); app.rules = types.ModuleType("app.rules")
app.__file__ = app.rules.__file__ = __file__; app.__name__ = app.rules.__name__ = __name__
app.rules.deep = lambda: "deep"
VALUES = decimal.Decimal(17), re.compile("a+"), types.SimpleNamespace(asks=18)
@dataclasses.dataclass(slots=True)
class Slotted:
    most: int
slotted = Slotted(19)
class Built:
    def __init__(self): self.most = 21
class Model(pydantic.BaseModel):
    most: int = 22
LIMIT, GATED, UNUSED = 100, {"pay"}, 1
class Policy:
    def asks(self): return self.strict
policy = Policy(); policy.strict = True
def confirm(amount): return amount > LIMIT and os.getenv("DIGEST_TEST")
def make(level):
    @functools.lru_cache
    def cached(): return "cached"
    def node(state, retries=3):
        print(app.rules.deep(), VALUES, slotted, Built(), Model())
        return [confirm(1) for _ in GATED], policy.asks(), level, cached()
    return functools.partial(node, retries=2)
def other(): return "other"
node = make("high")
"""


@pytest.fixture(params=["project", sys.prefix], ids=["in its folder", "installed"])
def digest(request, monkeypatch):
    def digest(old="", new=""):
        module = ModuleType("a_project")
        module.__file__ = f"{request.param}/a_project.py"
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(SOURCE.replace(old, new), module.__file__, "exec"), vars(module))
        return code_digest(module.node)

    return digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("confirm(1)", "True"),
        ("amount >", "amount <"),
        ("100", "200"),
        ('{"pay"}', "set()"),
        ("strict = True", "strict = False"),
        ("return self.strict", "return False"),
        ('"high"', '"low"'),
        ("retries=2", "retries=1"),
        ('"cached"', '"stale"'),
        ('"deep"', '"other"'),
        ("a+", "b+"),
        *((str(number), "0") for number in (17, 18, 19, 21, 22)),
    ],
)
def test_what_a_node_uses_counts(digest, old, new):
    assert digest() != digest(old, new)


@pytest.mark.parametrize(
    ("old", "new"), [('"other"', "2"), ("}, 1", "}, 2"), ("def make", "\n#\ndef make")]
)
def test_other_code_and_its_place_do_not(digest, old, new):
    assert digest() == digest(old, new) is not None


def test_a_variable_that_it_names_counts(digest, monkeypatch):
    before = digest()
    monkeypatch.setenv("DIGEST_TEST", "1")
    assert digest() != before
