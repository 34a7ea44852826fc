"""The JSON Schema accepts what buildpy accepts, and catches typos."""

import json
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator
from project import REPOSITORY, run


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(run(sys.executable, "-m", "buildpy", "schema"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_recipe_in_the_repository_passes(validator):
    paths = [REPOSITORY / "buildpy.yaml", *(REPOSITORY / "recipes").rglob("*.yaml")]
    assert len(paths) > 10
    for path in paths:
        assert [error.message for error in validator.iter_errors(yaml.safe_load(path.read_text()))] == [], path


@pytest.mark.parametrize(
    "text",
    [
        "targets: {a: {kind: '${{ k }}', rdc: on, timeout: 1.5, sources: [a.cu, {files: b.cu, archs: [80.., 90a]}]}}",
        "defaults: {cuda_flags: [{when: x, then: [-a], else: -b}], defines: [A, {B: 1}], install: {component: x}}",
        "options: {a: , b: {type: list, default: [x]}}",
        "",
    ],
)
def test_each_form_of_a_value_passes(validator, text):
    assert validator.is_valid(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "target: {}",
        "targets: {a: {kind: exectuable}}",
        "targets: {a: {source: a.cu}}",
        "targets: {a: {sources: [{file: a.cu}]}}",
        "targets: {a: {public: {include_dir: x}}}",
        "targets: {a: {timeout: soon}}",
        "targets: {a: {find: [{pkgconfig: x}]}}",
        "targets: {a: {cuda_flags: [{when: x, than: -a}]}}",
        "targets: [a]",
        "filters: [{archs: 90}]",
        "project: {default_arch: 90}",
    ],
)
def test_a_typo_fails(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))


def test_every_key_is_described(validator):
    records = [each for each in (validator.schema, *validator.schema["$defs"].values()) if "properties" in each]
    descriptions = [key["description"] for record in records for key in record["properties"].values()]
    assert len(descriptions) > 100 and all(descriptions)
