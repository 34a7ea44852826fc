"""The JSON Schema of a recipe, made from the shapes that validate one."""

from buildpy.recipe.keys import RECIPE
from buildpy.recipe.shapes import Json


def recipe_schema() -> Json:
    definitions: Json = {}
    root = RECIPE.schema(definitions)["$ref"].rpartition("/")[2]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "buildpy recipe",
        "description": "A buildpy.yaml: what to build, and for which GPUs.",
        **definitions.pop(root),
        "$defs": definitions,
    }
