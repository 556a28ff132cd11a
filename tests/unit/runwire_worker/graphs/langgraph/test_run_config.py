"""How a run's context becomes an instance of the graph's schema."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ConfigDict, Field

from runwire.core.config import RunConfig
from runwire.core.requests import Turn
from runwire_worker.graphs.langgraph.run_config import run_context
from tests.support.thread_logs import Log


class Aliased(BaseModel):
    user: str = Field("nobody", validation_alias="userId")


class Closed(Aliased):
    model_config = ConfigDict(extra="forbid")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Persona(BaseModel):
    identity: str = "a pirate"


@dataclass
class PlainPersona:
    identity: str | None = "a pirate"


class Caller(BaseModel):
    identity: dict | None = None


def context_for(schema):
    turn = Turn(config=RunConfig(context={"userId": "ann", "other": 1}))
    run = Log().accept(request=turn, user="ann").thread.runs[0]
    return run_context("agent", run, schema)


@pytest.mark.parametrize(
    ("schema", "field", "value"),
    [
        (Aliased, "user", "ann"),
        (Closed, "user", "ann"),
        (Open, "other", 1),
        (Persona, "identity", "a pirate"),
        (PlainPersona, "identity", "a pirate"),
    ],
)
def test_a_schema_gets_its_own_fields(schema, field, value):
    assert getattr(context_for(schema), field) == value


def test_a_field_for_an_object_gets_the_identity():
    assert context_for(Caller).identity["sub"] == "ann"
