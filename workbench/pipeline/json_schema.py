"""The JSON Schema of a plan, for editors and linters."""

from typing import Any

from pydantic import Field, create_model

from analyses.kinds import KINDS, kind_module
from specs.plan.schema import Plan, Requirement
from workbench.pipeline.evidence_file import Json


def plan_schema() -> Json:
    kinds: dict[str, Any] = {kind: (kind_module(kind).Settings, None) for kind in KINDS}
    requirement: Any = create_model("Requirement", __base__=Requirement, __doc__=Requirement.__doc__, **kinds)
    requirements = list[requirement], Field(min_length=1)
    schema = create_model("Plan", __base__=Plan, __doc__=Plan.__doc__, requirements=requirements).model_json_schema()
    one_kind = [{"required": [kind]} for kind in KINDS]
    schema["$defs"]["Requirement"] |= {"additionalProperties": False, "oneOf": one_kind}
    declaration = schema["properties"]["models"]["additionalProperties"]
    schema["properties"]["models"]["additionalProperties"] = {"anyOf": [declaration, {"type": "string"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "patternProperties": {"^x-": {}}}
