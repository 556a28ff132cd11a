"""Builds the OpenAPI document from the routes and the types of their bodies."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from runwire_edge.api.responses import ErrorBody
from runwire_edge.api.route_table import Route

Json = dict[str, Any]


def openapi_document(routes: Sequence[Route]) -> Json:
    bodies = [kind for route in routes for kinds in route.answers.values() for kind in kinds]
    bodies += [ErrorBody, *(route.body for route in routes if route.body)]
    types = [kind for kind in dict.fromkeys(bodies) if not isinstance(kind, str)]
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Runwire", "version": version("runwire")},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Json]) -> Json:
    def content(*kinds: Any) -> Json:
        media: Json = {kind: {} for kind in kinds if isinstance(kind, str)}
        if values := [schemas[kind] for kind in kinds if not isinstance(kind, str)]:
            media["application/json"] = {"schema": {"anyOf": values} if values[1:] else values[0]}
        return {"content": media} if media else {}

    ids = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    responses = {
        str(status): {"description": route.summary, **content(*kinds)}
        for status, kinds in route.answers.items()
    }
    return {
        "summary": route.summary,
        "parameters": [*ids, *(option.describe() for option in route.options)],
        "responses": responses | {"default": {"description": "A refusal", **content(ErrorBody)}},
        **({"requestBody": {"required": True, **content(route.body)}} if route.body else {}),
    }
