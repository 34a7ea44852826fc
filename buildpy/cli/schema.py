"""Print the JSON Schema of recipes, with which editors complete and check them."""

import json
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    pass


def main(args: Namespace) -> int:
    from buildpy.recipe.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=1))
    return 0
