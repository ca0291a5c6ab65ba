"""The verdict on two models, checked against all that must agree with it."""

from unittest.mock import patch

from isomorph import fingerprint, models
from isomorph.compare.differ import Differ


def same(a, b, **flags):
    """Fingerprints and canonical texts must agree, and the report must itself find what differs."""
    a, b = models.load(a, **flags), models.load(b, **flags)
    with patch.object(Differ, "first_mismatch", side_effect=AssertionError("the report found nothing")):
        diff = models.diff(a, b)
    assert diff.equal == (fingerprint(a) == fingerprint(b)) == (models.show(a) == models.show(b))
    assert diff.equal == (not diff) == str(diff).startswith("same") == diff.to_json()["equal"]
    assert diff._repr_html_()
    return diff.equal
