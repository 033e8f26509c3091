"""The JSON Schema of a plan, for editors and linters."""

from typing import Any

from pydantic import Field, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from analyses.kinds import kind_named, kind_names
from specs.plan.schema import CheckEntry, Plan, Requirement
from workbench.pipeline.evidence_file import Json


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        """Settings that convert their input also have a short form, such as a path for a model."""
        full = super().model_schema(schema)
        if schema["schema"]["type"] == "function-before":
            del full["type"]
        return full

    def str_schema(self, schema: core_schema.StringSchema) -> Json:
        """A number is read as text where text is expected."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, _schema: Any) -> bool:
        return False


def plan_schema() -> Json:
    kinds: dict[str, Any] = {kind: (kind_named(kind).settings, None) for kind in kind_names()}
    entry: Any = create_model("CheckEntry", __base__=CheckEntry, __doc__=CheckEntry.__doc__, **kinds)
    kinds["checks"] = list[entry], Field([], description=Requirement.model_fields["checks"].description)
    requirement: Any = create_model("Requirement", __base__=Requirement, __doc__=Requirement.__doc__, **kinds)
    requirements = list[requirement], Field(min_length=1)
    schema = create_model("Plan", __base__=Plan, __doc__=Plan.__doc__, requirements=requirements).model_json_schema(
        schema_generator=_Generator
    )
    one_kind = [{"required": [kind]} for kind in kind_names()]
    schema["$defs"]["CheckEntry"] |= {"additionalProperties": False, "oneOf": one_kind}
    schema["$defs"]["Requirement"] |= {"additionalProperties": False}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "patternProperties": {"^x-": {}}}
