"""`Check`, the result that users get."""

from dataclasses import dataclass
from typing import Any

from isomorph.report.check.records import Outcome, Output, Suspect
from isomorph.report.check.text import render


@dataclass(frozen=True, repr=False)
class Check:
    """Whether two models agree on some inputs and, if not, where error arises. It is true if they agree.

    `str` gives the report.
    """

    _outcome: Outcome

    @property
    def agree(self) -> bool:
        return self._outcome.agree

    @property
    def outputs(self) -> tuple[Output, ...]:
        """For each output its `name`, and its largest `error` on any run."""
        return self._outcome.outputs

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """The places where error arises, worst first: `left`, `right`, `module` and `error`."""
        return tuple(each.suspect for each in self._outcome.evidence)

    def to_json(self) -> dict[str, Any]:
        """What `isomorph check --json` prints, as a new dict."""
        return {
            "agree": self.agree,
            "tolerance": self._outcome.tolerance,
            "outputs": [each._asdict() for each in self.outputs],
            "suspects": [each._asdict() for each in self.suspects],
            "notes": list(self._outcome.notes),
        }

    def __bool__(self) -> bool:
        return self.agree

    def __str__(self) -> str:
        return render(self._outcome)

    def __repr__(self) -> str:
        # What a prompt and a failed `assert check(a, b)` show.
        return f"<Check: {self}>"

    def _repr_html_(self) -> str:
        from isomorph.report.check.html import fragment

        return fragment(self._outcome)
