"""A client edits the JSON of a state's value, and the graph gets the value with only that edit."""

import datetime
import math
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.graph import add_messages
from pydantic import (
    Base64Str,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    SecretStr,
    computed_field,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from runwire.core.planning.rounding import without_rounding
from runwire.errors import Refusal
from runwire_edge.api.agui.input_checks import CheckedState
from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.python.state_schema import PythonSchema
from tests.agents.fixed import chain

DAY = datetime.date(2020, 1, 2)


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str
    born: datetime.date


class Login(BaseModel):
    model_config = ConfigDict(strict=True)
    host: str
    key: SecretStr = SecretStr("")
    salt: bytes = b""


class OldLogin(Login):
    since: datetime.date


class Person(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, serialize_by_alias=True, populate_by_name=True, extra="forbid"
    )
    first_name: str

    @computed_field
    @property
    def initial(self) -> str:
        return self.first_name[0]


def login(host, key="sk"):
    return Login(host=host, key=SecretStr(key), salt=b"salt")


SALTED = [Login(host=text, key=SecretStr(text), salt=text.encode()) for text in "ab"]


class Named(Login):
    id: int


class Hiding(BaseModel):
    host: str
    token: str = Field("", exclude=True)


NAMED = [Named(id=n, host="a", key=SecretStr(str(n))) for n in range(2)]


class Parsed(BaseModel):
    n: int
    data: Base64Str
    day: Annotated[datetime.date, BeforeValidator(datetime.date.fromisoformat)]
    double: int = 0

    @model_validator(mode="after")
    def derive(self):
        self.double = 2 * self.n
        return self


def parsed(n):
    return Parsed(n=n, data="aGVsbG8gd29ybGQh", day="2020-01-02")


T = TypeVar("T")


@dataclass
class Box(Generic[T]):
    items: list[T]


def schema_of(state):
    return PythonSchema(chain(state, ("node", lambda _: {})))


def after(kind, held, edit):
    """The value goes through the checks of an edge and of a worker."""
    schema, shown = schema_of(TypedDict("State", {"x": kind})), to_json(held)
    given = edit(to_json(held))
    CheckedState().check("x", given, schema.json_schema("x"), shown)
    return schema.with_types({"x": given}, {"x": held})["x"]


def setting(**fields):
    return lambda value: value | fields


def adding(item):
    return lambda value: [*value, item]


@pytest.mark.parametrize(
    ("kind", "held", "edit", "expected"),
    [
        (Login, login("a"), setting(host="b"), login("b")),
        (Login | None, login("a"), setting(key="new"), login("a", "new")),
        (list[Login], [login("a", "1"), login("b", "2")], lambda v: v[1:], [login("b", "2")]),
        (
            list[Login],
            [login("a")],
            lambda v: [v[0] | {"host": "b", "key": "k"}],
            [login("b", "k")],
        ),
        (
            list[Login],
            [OldLogin(host="a", since=DAY)],
            adding({"host": "b"}),
            [OldLogin(host="a", since=DAY), Login(host="b")],
        ),
        (Person, Person(first_name="Ann"), setting(firstName="Bo"), Person(first_name="Bo")),
        (Cat | Dog, Cat("Tom"), setting(born="2020-01-02"), Dog("Tom", DAY)),
        (Cat | Dog, Dog("Rex", DAY), lambda _: {"name": "Tom"}, Cat("Tom")),
        (
            dict[str, Any],
            {"day": DAY, "ids": {1: 2}, "on": 1},
            setting(on=True),
            {"day": DAY, "ids": {1: 2}, "on": True},
        ),
        (dict[str, float], {"best": math.inf}, setting(last=2), {"best": math.inf, "last": 2.0}),
        (
            list[Named],
            NAMED,
            lambda v: [v[1] | {"host": "c"}],
            [NAMED[1].model_copy(update={"host": "c"})],
        ),
        (list[Login], [login("a")], lambda v: v + v, [login("a"), login("a")]),
        (Parsed, parsed(1), setting(n=2), parsed(2)),
        (RootModel[dict], RootModel[dict]({"a": 1}), setting(a=2), RootModel[dict]({"a": 2})),
        (Box[datetime.date], Box([]), setting(items=["2020-01-02"]), Box([DAY])),
        (list, [Document("x")], adding("y"), [Document("x"), "y"]),
        (
            Annotated[list[AnyMessage], add_messages],
            [AIMessage("x", id="1")],
            adding({"type": "human", "content": "y", "id": "2"}),
            [AIMessage("x", id="1"), HumanMessage("y", id="2")],
        ),
    ],
)
def test_only_the_edit_changes(kind, held, edit, expected):
    found = after(kind, held, edit)
    assert found == expected and repr(found) == repr(expected)


def test_a_bad_edit_is_still_refused():
    with pytest.raises(Refusal, match=r"state\.x\.host"):
        after(Login, login("a"), setting(host=1))
    with pytest.raises(InvalidInput, match=r"state\.x\.last"):
        after(dict[str, float], {"best": math.inf}, setting(last=None))


@pytest.mark.parametrize(
    "edit",
    [lambda v: [one | {"host": "c"} for one in v], lambda v: [v[1] | {"host": "c"}]],
    ids=["both", "one of two"],
)
def test_a_secret_is_never_guessed(edit):
    with pytest.raises(InvalidInput, match="masked secret"):
        after(list[Login], [login("a", "1"), login("b", "2")], edit)


@pytest.mark.parametrize(
    ("kind", "held", "edit"),
    [
        (list[SecretStr], [SecretStr("old"), SecretStr("new")], lambda v: v[1:]),
        (list[Login], SALTED, lambda v: [v[1] | {"salt": v[0]["salt"]}]),
        (list[Login], SALTED, lambda v: [v[0], v[1] | {"host": "c"}]),
        (list[Login], [login("a")], lambda v: [v[0] | {"host": "b"}]),
        (list[Named], NAMED, lambda v: [v[0], v[1] | {"id": 5}]),
        (
            list[Named],
            [NAMED[0], NAMED[0].model_copy(update={"host": "b"})],
            lambda v: [v[0] | {"host": "c"}],
        ),
        (list[Hiding], [Hiding(host="a", token="t")], lambda _: [{"host": "b"}]),
    ],
    ids=[
        "one of two masks",
        "fields of both",
        "in place",
        "the only one",
        "a new id",
        "a shared id",
        "excluded",
    ],
)
def test_a_changed_item_gets_a_secret_only_by_its_id(kind, held, edit):
    with pytest.raises(InvalidInput, match="masked secret"):
        after(kind, held, edit)


class Range(BaseModel):
    topic: str
    low: int = Field(0, ge=0)
    high: int = 9

    @model_validator(mode="after")
    def in_order(self):
        assert self.low <= self.high, "out of order"
        return self


def test_the_validators_of_a_pydantic_state_decide():
    schema = schema_of(Range)
    assert schema.with_types({"low": 1}, {}) == {"low": 1}
    with pytest.raises(InvalidInput, match=r"state\.low"):
        schema.with_types({"low": -1}, {})
    with pytest.raises(InvalidInput, match="out of order"):
        schema.with_types({"low": 5}, {"topic": "t", "high": 4})


BIG, NEXT, ROUNDED = 1234567890123456789, 1234567890123456790, 1234567890123456800


@pytest.mark.parametrize(
    ("known", "given", "expected"),
    [
        (BIG, ROUNDED, BIG),
        (BIG, NEXT, NEXT),
        ({"id": BIG, "n": 1}, {"id": ROUNDED, "n": 2}, {"id": BIG, "n": 2}),
        ([BIG, NEXT], [ROUNDED, ROUNDED, 3], [BIG, NEXT, 3]),
        ([1, -BIG], [-ROUNDED], [-BIG]),
        ([[BIG, "a"], [NEXT, "b"]], [[ROUNDED, "b"]], [[NEXT, "b"]]),
        (None, ROUNDED, ROUNDED),
    ],
)
def test_an_integer_that_javascript_rounded_is_not_an_edit(known, given, expected):
    assert without_rounding(given, known) == expected
