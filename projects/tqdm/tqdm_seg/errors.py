"""The error for problems that the user can fix, and helpers to word it."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(ValueError):
    """Bad input. The command line prints the message alone, without a traceback."""


def some(items: Sequence[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    rest = f"{separator}and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(map(str, items[:limit])) + rest


def suggestion(word: object, known: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
