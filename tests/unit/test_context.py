"""How a run's context becomes an instance of the graph's schema."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, ConfigDict, Field

from runwire.core.records import Identity, RunConfig
from runwire_edge.access.project_auth import _fields_of
from runwire_worker.graphs.python.run_config import run_context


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
    given = RunConfig(context={"userId": "ann", "other": 1})
    run = SimpleNamespace(
        accepted=SimpleNamespace(identity=Identity(sub="ann")), props=None, graph=None
    )
    run.config = given
    return run_context(run, schema, unlisted=False)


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


def test_a_user_of_the_projects_own_class_keeps_its_properties():
    class User:
        identity = "ann"

        @property
        def team(self):
            return "red"

    assert _fields_of(User()) == {"identity": "ann", "team": "red"}
