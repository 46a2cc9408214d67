"""The errors of a search that ends with no model, or with several."""

from collections.abc import Sequence

from kerasimport.binding.store import cause_of
from kerasimport.errors import BadFileError, UnsupportedError, UsageError
from kerasimport.scripts.attempts import Attempt

_MOST_LISTED = 8


def ambiguous(label: str, what: str, choices: Sequence[str]) -> UsageError:
    listed = "".join(f"\n  {choice}" for choice in dict.fromkeys(choices))
    return UsageError(
        f"Several {what} in the code fit {label}, and they may give different numbers. Choose one:{listed}\n"
        'In Python, that is build="...".'
    )


def no_model(label: str, skipped: Sequence[str]) -> UnsupportedError:
    unread = "".join(f"\n  Not read: {each}" for each in skipped[:_MOST_LISTED])
    return UnsupportedError(
        f"{label} needs a model, but the code makes none. Add the file that builds it with "
        f'--code, or say how it is built, as in --build "make_model(10)".{unread}'
    )


def none_fits(label: str, outcomes: Sequence[Attempt]) -> BadFileError:
    """The nearest first, and one for each line of the source."""
    lines = {}
    for each in sorted(outcomes, key=lambda each: (not each.fits, bool(each.difference))):
        if each.candidate and each.candidate.model.place not in lines:
            lines[each.candidate.model.place] = f"\n  {each.candidate.choice}: {_why_not(each)}"
    listed = "".join(list(lines.values())[:_MOST_LISTED])
    return BadFileError(f"No model in the code is that of {label}:{listed}")


def _why_not(outcome: Attempt) -> str:
    if outcome.fits:
        return f"the weights fit, but {outcome.difference}. Choose it if it is right."
    return cause_of(outcome.bound.obstacle)
