"""Try a student's answer, and name the mistake if it is a known one."""

import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from ubal._support import arguments
from ubal.exercises.bank import EXERCISES, cases
from ubal.exercises.kinds import OUTER, POWER, PRODUCT, RATE, SIGN, TRANSPOSED, Choice, Function

NOT_ATTEMPTED = "Not attempted yet."
# "c", "C.", "(c) Hardly any", "option c"; but not the article in "a blend of all three".
LETTER = re.compile(r"(?:option|answer)?\W*([a-z])\s*(?:[^\w\s](.*))?", re.DOTALL)
ANOTHER_LETTER = re.compile(r"\([a-z]\)|^\W*(?:(?:or|and)\W+)?[a-z]\W*$")


def check(name: str, answer: Any, strict: bool = False) -> None:
    """Print a verdict on `answer`. With `strict`, or under nbgrader, a wrong answer raises."""
    problem = diagnose(name, answer)
    if problem and (strict or "NBGRADER_EXECUTION" in os.environ):
        raise AssertionError(problem)
    print(problem or "Correct.")


def diagnose(name: str, answer: Any) -> str:
    """What is wrong with `answer`; empty if nothing is."""
    exercise = EXERCISES[arguments.choice("name", name, EXERCISES)]
    if answer is None or answer is ...:
        return NOT_ATTEMPTED
    if isinstance(exercise, Choice):
        return _judge_letter(exercise, str(answer).strip().lower())
    if not callable(answer):
        return "Pass the function itself, without calling it."
    return next(filter(None, (_try(exercise, answer, case) for case in cases())), "")


def _judge_letter(exercise: Choice, text: str) -> str:
    found = LETTER.fullmatch(text)
    if found and not ANOTHER_LETTER.search(found[2] or ""):
        if found[1] in exercise.right:
            return ""
        if found[1] in exercise.hints:
            return f"Not quite. {exercise.hints[found[1]]}"
    return 'Answer with one of the letters, in quotes, such as "a".'


def _copies(inputs: tuple[Any, ...]) -> list[Any]:
    return [np.copy(value) if np.ndim(value) else value for value in inputs]


def _same(result: Any, value: Any) -> bool:
    return np.shape(value) == np.shape(result) and np.allclose(result, value, atol=1e-9)


def _try(exercise: Function, answer: Any, case: Any) -> str:
    inputs = exercise.inputs(case)
    copies = _copies(inputs)
    try:
        result = answer(*copies)
        if result is None or result is ...:
            return f"{NOT_ATTEMPTED} (If you did, add a return.)"
        result = np.asarray(result, float)
    except NotImplementedError:
        return NOT_ATTEMPTED
    except Exception as error:
        if isinstance(error, TypeError) and re.search(r"bitwise_xor|\^", str(error)):
            return f"Not quite. {POWER}"
        hint = _hint_from_equal_layers(exercise, answer)
        shapes = ", ".join(str(np.shape(value)) for value in inputs)
        return f"Not quite. {hint or f'Your function raised {error!r}, given shapes {shapes}.'}"
    if not all(np.array_equal(a, b) for a, b in zip(inputs, copies)):
        return "Not quite. Your function changes its arguments: return a new array instead."

    right = np.asarray(exercise.right(*inputs), float)
    if _same(result, right):
        return ""
    if hint := _hint(exercise, inputs, result) or _hint_from_equal_layers(exercise, answer):
        return f"Not quite. {hint}"
    if result.shape != right.shape:
        return (
            f"Not quite. The result should have shape {right.shape}, and yours has {result.shape}."
        )
    return "Not quite. The shape is right but the values are not: compare each term with the text."


def _mistakes(exercise: Function) -> Iterator[tuple[str, Callable[..., Any]]]:
    right = exercise.right
    yield from exercise.mistakes.items()
    yield SIGN, lambda *inputs: -np.asarray(right(*inputs), float)
    if list(inspect.signature(right).parameters)[-1] == "rate":
        yield RATE, lambda *inputs: right(*inputs[:-1], 1)
    yield TRANSPOSED, lambda *inputs: np.transpose(right(*inputs))


def _hint(exercise: Function, inputs: tuple[Any, ...], result: Any) -> str:
    """The hint of a known mistake that gives exactly `result`, if there is one."""
    for hint, wrong in _mistakes(exercise):
        with suppress(ValueError):  # some mistakes run only on layers of equal size
            if _same(result, wrong(*inputs)):
                return hint
    return ""


def _hint_from_equal_layers(exercise: Function, answer: Any) -> str:
    """An error about shapes has many causes. With equal layers the answer runs, and shows which."""
    inputs = exercise.inputs(next(cases([(6, 6, 6)], rows=6)))
    try:
        result = np.asarray(answer(*_copies(inputs)), float)
    except Exception:
        return ""
    right = exercise.right(*inputs)
    if _same(result, right):
        return "It works only if the layers are of equal size, and here they differ."
    if np.ndim(right) == 2 > result.ndim and max(map(np.ndim, inputs)) == 1:
        return OUTER
    if (np.ndim(right), result.ndim) == (1, 2) and np.ndim(inputs[0]) == 1:
        return PRODUCT
    either_way = [(a, a.T) if np.shape(a) == (6, 6) else (a,) for a in inputs]
    if any(_same(result, exercise.right(*turned)) for turned in product(*either_way)):
        return TRANSPOSED
    return _hint(exercise, inputs, result)
