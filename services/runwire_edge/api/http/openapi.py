"""Builds the OpenAPI document from the routes and the types of their bodies."""

import itertools
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from runwire_edge.api.http.api import Api
from runwire_edge.api.http.route_table import Route

Json = dict[str, Any]


def openapi_document(served: Sequence[tuple[Api, Route]]) -> Json:
    bodies, served = [], [(api, route) for api, route in served if api.is_documented]
    for api, route in served:
        bodies += [api.error_body, route.body, *itertools.chain(*route.responses.values())]
    types = [kind for kind in dict.fromkeys(bodies) if kind and not isinstance(kind, str)]
    references, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for api, route in served:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(api, route, schemas)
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


def _operation(api: Api, route: Route, schemas: dict[Any, Json]) -> Json:
    def content(*kinds: Any) -> Json:
        media: Json = {kind: {} for kind in kinds if isinstance(kind, str)}
        if values := [schemas[kind] for kind in kinds if not isinstance(kind, str)]:
            media["application/json"] = {"schema": {"anyOf": values} if values[1:] else values[0]}
        return {"content": media} if media else {}

    ids = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"{(\w+)", route.path)
    ]
    responses = {
        str(status): {"description": route.summary, **content(*kinds)}
        for status, kinds in route.responses.items()
    }
    return {
        "summary": route.summary,
        "x-permissions": sorted(permission.value for permission in route.permissions),
        **({"security": [{}]} if route.is_public else {}),
        "parameters": [
            *ids,
            *(option.describe() for option in route.options),
            *_fields(route.query),
        ],
        "responses": responses
        | {"default": {"description": "A refusal", **content(api.error_body)}},
        **({"requestBody": {"required": True, **content(route.body)}} if route.body else {}),
    }


def _fields(query: type | None) -> list[Json]:
    fields = msgspec.structs.fields(query) if query else ()
    return [
        {
            "name": field.encode_name,
            "in": "query",
            "required": field.required,
            "schema": msgspec.json.schema(field.type),
        }
        for field in fields
    ]
