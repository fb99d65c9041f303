"""The errors that users see: where, what was found, and what to do."""

import difflib
from collections.abc import Iterable


class ScmError(Exception):
    """The work could not be finished."""

    exit_code = 1

    def __init__(self, where: object, found: str, *advice: str) -> None:
        self.found = found
        headline = f"{where}: {found}" if where else found
        super().__init__("\n  ".join([headline, *filter(None, advice)]))


class InputError(ScmError):
    """A file or an argument has to be corrected."""

    exit_code = 2


class UnfittedError(ScmError):
    """A model that the search cannot do without gave no OFV."""


class UnsupportedError(InputError):
    """The model may be good NONMEM, but the built-in estimator lacks something that it uses."""

    def __init__(self, where: object, feature: str, advice: str = "") -> None:
        super().__init__(
            where,
            f"the built-in estimator does not support {feature}",
            advice or "Run this model on NONMEM (engine: nonmem).",
        )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
