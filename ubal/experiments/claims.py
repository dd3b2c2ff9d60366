"""A claim and its verdict."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    statement: str
    holds: bool
    evidence: str

    def __str__(self) -> str:
        return f"{'holds' if self.holds else 'FAILS'}  {self.statement}\n       {self.evidence}"


def require(claims: Iterable[Claim]) -> None:
    """Print each verdict, and raise AssertionError if a claim fails."""
    claims = list(claims)
    print(*claims, sep="\n")
    if failed := [claim.statement for claim in claims if not claim.holds]:
        raise AssertionError("; ".join(failed))
