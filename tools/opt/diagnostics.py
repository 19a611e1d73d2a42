"""`--verify-diagnostics`: an error must be announced by a comment, and each such comment must meet its error.

// expected-error @+1 {{part of the message}}
// expected-error-re @below {{has rank {{[0-9]+}}}}
"""

import re
from typing import NamedTuple

from ...dialects.errors import Place, QuantirError

_MENTION = re.compile(r"//.*?\b(expected-(?:error|warning|note|remark)\b.*)")
_DIRECTIVE = re.compile(
    r"expected-(?P<kind>[a-z]+)(?P<regex>-re)?\s*(?:@(?P<where>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*"
)


class Expectation(NamedTuple):
    comment: Place
    kind: str
    line: int | None
    text: str
    pattern: re.Pattern[str]

    def is_met_by(self, error: QuantirError) -> bool:
        """An error about the whole model has no line, and meets a comment anywhere."""
        place = error.place
        elsewhere = place and place.line and self.line is not None and place[:2] != (self.comment.file, self.line)
        return self.kind == "error" and not elsewhere and bool(self.pattern.search(error.message))


def unmet(text: str, file: str, first_line: int, error: QuantirError | None) -> list[QuantirError]:
    """What is wrong, given that `text` led to `error`. A model stops at its first error."""
    expected = _expectations(text, file, first_line)
    met = next((one for one in expected if error and one.is_met_by(error)), None)
    faults = [QuantirError(f"unexpected error: {error.message}", error.place)] if error and not met else []
    for one in expected:
        if one is not met:
            where = f" on line {one.line}" if one.line is not None else ""
            faults.append(QuantirError(f'expected {one.kind} "{one.text}" was not produced{where}', one.comment))
    return faults


def _expectations(text: str, file: str, first_line: int) -> list[Expectation]:
    lines = dict(enumerate(text.split("\n"), first_line))
    code = [number for number, line in lines.items() if line.strip() and not line.lstrip().startswith("//")]
    found = []
    for number, line in lines.items():
        if "expected-" not in line or not (mention := _MENTION.search(line)):
            continue
        comment = Place(file, number, mention.start(1) + 1)
        if not (directive := _DIRECTIVE.fullmatch(mention[1])):
            raise QuantirError("cannot read this comment; write `expected-error @+1 {{message}}`", comment)
        named = {
            None: number,
            "above": max((other for other in code if other < number), default=0),
            "below": min((other for other in code if other > number), default=0),
            "unknown": None,
        }
        where = directive["where"]
        target = named[where] if where in named else number + int(where)
        pattern = _pattern(directive["text"], bool(directive["regex"]), comment)
        found.append(Expectation(comment, directive["kind"], target, directive["text"], pattern))
    return found


def _pattern(text: str, has_regexes: bool, comment: Place) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if has_regexes else [text]
    try:
        return re.compile("".join(f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts)))
    except re.error as error:
        raise QuantirError(f"bad regular expression: {error}", comment) from None
