import json
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.protocols.json import codec

TEXT = st.text('[]{}"\\n', max_size=8)
DOCUMENTS = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def depth_of(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(DOCUMENTS, st.integers(1, 5))
def test_it_counts_levels_and_not_what_strings_hold(document, limit):
    is_too_deep = depth_of(document) > limit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LIMITS, "json_depth", limit)
        with pytest.raises(InvalidRequest) if is_too_deep else nullcontext():
            codec.require_shallow(json.dumps(document).encode())
