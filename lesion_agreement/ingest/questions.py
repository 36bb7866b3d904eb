"""What the files leave open, with the keys that settle it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lesion_agreement.errors import UserError

Keys = Mapping[str, Sequence[str]]  # such as {"masks": ["gt/{id}"]}, for data.masks


class Question(NamedTuple):
    what: str
    answers: Mapping[str, Keys]  # the safest first

    def __str__(self) -> str:
        return "\n".join([self.what, *(f"  {each}: {as_typed(keys)}" for each, keys in self.answers.items())])


class Questions(list[Question]):
    def add(self, what: str, answers: Mapping[str, Keys]) -> None:
        self.append(Question(what, answers))


class OpenQuestions(UserError):
    """Its arguments are the questions."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


def ask(questions: Iterable[Question]) -> None:
    """Stop with all the questions at once, if there are any."""
    if distinct := {question.what: question for question in questions}:
        raise OpenQuestions(*distinct.values())


def as_typed(keys: Keys) -> str:
    """The keys, ready to paste into a shell."""

    def typed(values: Sequence[str]) -> str:
        is_plain = all(re.fullmatch(r"[\w./{}*-]+", each, re.A) for each in values)
        texts = list(values if is_plain else map(_quoted, values))
        return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"

    return " ".join(shlex.quote(f"data.{key}={typed(values)}") for key, values in keys.items())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', r"\"").replace("${", r"\${") + '"'
