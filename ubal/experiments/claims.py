"""What a text claims, and whether the numbers bear it out."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

NO_LONGER_FITS = "Note: the text no longer fits these numbers. It expects that"


@dataclass(frozen=True)
class Claim:
    statement: str
    holds: bool
    evidence: str
    #: The verdict that docs/reproduction.md records. Only a departure from it is a failure.
    recorded: bool = True
    miss: str = "missed"  #: The word for a recorded miss. A published figure "differs".

    @property
    def as_recorded(self) -> bool:
        return bool(self.holds) == self.recorded

    def __str__(self) -> str:
        verdict = "holds" if self.holds else "FAILS" if self.recorded else self.miss
        note = " (but the manual says otherwise)" if self.holds and not self.recorded else ""
        return f"{verdict}  {self.statement}{note}\n       {self.evidence}"


def expect(holds: object, expectation: str) -> None:
    """Unless `holds`, tell the reader that the text expects that `expectation`.

    A reader who changed a number wants the rest of the notebook to run. The tests do not: they
    set UBAL_STRICT, and then this raises AssertionError.
    """
    if not holds:
        sentence = f"{NO_LONGER_FITS} {expectation}."
        if os.environ.get("UBAL_STRICT"):
            raise AssertionError(sentence)
        print(sentence)


def require(claims: Iterable[Claim]) -> None:
    """Print each verdict, and `expect` them all to hold."""
    claims = list(claims)
    print(*claims, sep="\n")
    expect(all(claim.holds for claim in claims), "every claim above holds")


def plateau(statement: str, rows: Any) -> Claim:
    always = rows.n_solved == rows.n_nets
    rates = ", ".join(f"{rate:g}" for rate in rows.learning_rate[always])
    return Claim(
        f"{statement}: every net, at 3 neighbouring rates",
        bool((always.rolling(3).sum() == 3).any()),
        f"every net at λ = {rates}" if rates else "at no rate",
    )


def never(statement: str, rows: Any, limit: float) -> Claim:
    best = rows.success_rate.max()
    return Claim(f"{statement}: under {limit:.0%} throughout", best < limit, f"at best {best:.1%}")
