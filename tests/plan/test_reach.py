from hypothesis import given
from hypothesis import strategies as st

from buildpy.plan.model import Reach, reach


@given(st.lists(st.lists(st.integers(0, 30), max_size=4), min_size=1, max_size=30), st.integers(1, 40))
def test_remembered_answers_are_in_the_linkers_order(listed, most):
    deps = {node: list(dict.fromkeys(dep % node for dep in each if node)) for node, each in enumerate(listed)}
    remembered = Reach(deps.get)
    remembered.MOST = most
    for starts in reversed(deps.values()):
        assert remembered(starts) == reach(starts, deps.get)
