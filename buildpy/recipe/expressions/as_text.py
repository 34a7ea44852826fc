"""Turns the value of an expression into text."""


def show(value: object) -> str:
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, (str, int, float)):
        return str(value)
    if isinstance(value, list | tuple):
        raise TypeError("a list cannot be part of a longer text; join it first, as in x | join(',')")
    from jinja2 import Undefined

    if isinstance(value, Undefined):
        return str(value)
    raise TypeError("its value is not text, a number or a boolean")
