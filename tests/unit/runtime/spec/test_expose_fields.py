import re

import pytest

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from tests.support.expose_resources import ACCEPTED, REFUSED


@pytest.mark.parametrize(("document", "words"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_its_cause(document, words):
    with pytest.raises(InvalidSpec, match=re.escape(words)):
        InferenceService.parse(document)


@pytest.mark.parametrize("document", ACCEPTED.values(), ids=ACCEPTED)
def test_what_is_just_inside_the_rules_is_kept_as_written(document):
    assert InferenceService.parse(document).spec.as_written() == document["spec"]
