"""What the user says where the files can be read in two ways."""

from typing import Literal, TypeAlias, get_args

from kerasimport.errors import UsageError
from kerasimport.support.frozen import frozen

Matching: TypeAlias = Literal["name", "order"]


@frozen
class Choices:
    match_weights: Matching | None = None
    vocabulary_encoding: str | None = None

    def __post_init__(self) -> None:
        if self.match_weights not in (None, *get_args(Matching)):
            raise UsageError(f'match_weights must be "name" or "order", not {self.match_weights!r}.')
        try:
            "".encode(self.vocabulary_encoding or "utf-8")
        except (LookupError, TypeError) as error:
            raise UsageError(
                f"{self.vocabulary_encoding!r} is no text encoding. Write it as in cp1251 or gbk."
            ) from error
