import numpy as np
import pytest

import kdstore
from kdstore.index import limits

ONE = np.zeros((1, 1))
AT_SIZE = {
    "MAX_DIMS": lambda size: {"points": np.zeros((2, size))},
    "MAX_COLUMNS": lambda size: {"points": ONE, "columns": {f"c{n}": [n] for n in range(size)}},
    "MAX_CATEGORIES": lambda size: {"points": {"kind": list(map(str, range(size)))}},
    "MAX_CATEGORY_LENGTH": lambda size: {"points": {"kind": ["é" * size]}},
    "MAX_TEXT_LENGTH": lambda size: {"points": ONE, "columns": {"text": ["x" * size]}},
    "MAX_NOTES_LENGTH": lambda size: {"points": ONE, "attrs": {"": "x" * size}},
}


@pytest.mark.parametrize("name", AT_SIZE)
def test_a_limit_can_be_reached_but_not_passed(indexed, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 5000)
    limit = getattr(limits, name)
    with pytest.raises(kdstore.InputError, match=f"{limit + 1:,}, and the limit is {limit:,}"):
        indexed(**AT_SIZE[name](limit + 1))
    index = indexed(**AT_SIZE[name](limit))
    assert index.query(index.points([0])).ids.tolist() == [[0]]
    assert kdstore.validate(index.path).ok


def test_adds_meet_the_same_limits(indexed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 2)
    with pytest.raises(kdstore.InputError, match="too many categories"):
        indexed({"kind": ["a", "b"]}).add({"kind": ["c"]})
    index = indexed(ONE, columns={"text": [""]})
    with pytest.raises(kdstore.InputError, match="too many characters"):
        index.add(ONE, columns={"text": ["x" * (limits.MAX_TEXT_LENGTH + 1)]})
