"""JSON schemas for the options in `arguments`, short and plain enough for every provider's tool declarations."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from mcp_context.api.options import adapter

Schema = dict[str, Any]


class _Plain(GenerateJsonSchema):
    """No titles, and no `null` to say that an optional field may be left out."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def input_schema(options: type, **required: Schema) -> Schema:
    """The schema of an operation that takes the `required` arguments and then `options`."""
    schema = adapter(options).json_schema(schema_generator=_Plain)
    properties = schema["properties"]
    for field in properties.values():
        if "$ref" in field:  # many clients do not follow references
            field.update(schema["$defs"][field.pop("$ref").rpartition("/")[2]])
            del field["title"]
    return object_schema({**required, **properties}, [*required, *schema.get("required", ())])


def object_schema(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
