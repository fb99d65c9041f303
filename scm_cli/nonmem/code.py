"""The parser of abbreviated code: the Fortran subset in `$PK`, `$ERROR`, `$PRED` and `$DES`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream, Record
from scm_cli.nonmem.numbers import read_number
from scm_cli.nonmem.replacements import read_replacements
from scm_cli.nonmem.syntax import Assignment, Call, Expression, If, Name, Number, Operation, Other, Statement, While

MAX_NESTING = 100
"""Of parentheses, and of IF blocks, where each ELSE IF counts."""
MAX_TOKENS = 600

_DOTTED = {"EQ": "==", "EQN": "==", "NE": "/=", "NEN": "/=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_WORD = r"(?:EQN?|NEN?|LT|LE|GT|GE|AND|OR|NOT)"
_TOKEN = re.compile(
    rf"(?:\d+(?:\.(?!{_WORD}\.)\d*)?|\.\d+)(?:[ED][+-]?\d+)?|[A-Z]\w*|\.{_WORD}\.|\*\*|[<>=/]=|\S", re.ASCII
)
_COMPARISONS = dict.fromkeys(["<", "<=", ">", ">=", "==", "/="], 4)
_PRECEDENCE = {".OR.": 1, ".AND.": 2, **_COMPARISONS, "+": 5, "-": 5, "*": 6, "/": 6, "**": 7}
_KEYWORDS = ["EXIT", "CALL", "WRITE", "PRINT", "RETURN", "OPEN", "CLOSE", "REWIND", "INCLUDE"]


class _Line(NamedTuple):
    """One statement's worth of text, continuation lines joined."""

    start: int
    end: int
    text: str


def read_code(control: ControlStream, name: str) -> tuple[Statement, ...]:
    """The statements of all the first problem's records of this name."""
    return parse_code(control, control.find(name))


def read_snippet(lines: list[str], source: Path) -> tuple[Statement, ...]:
    """Lines of code that stand alone."""
    return read_code(ControlStream("$PROBLEM\n$PK " + "\n".join(lines), source), "PK")


def parse_code(control: ControlStream, records: list[Record]) -> tuple[Statement, ...]:
    parser = _Parser(control, [line for record in records for line in _lines(record)])
    statements = parser.block(0)
    if parser.tokens:
        parser.fail(f"{parser.tokens[-1]} has no IF or DO WHILE before it")
    return statements


def _lines(record: Record) -> Iterator[_Line]:
    pending, start = "", 0
    for match in re.finditer(r"[^\r\n]+", record.body):
        text = match[0].partition(";")[0].strip()
        if text:
            start = start if pending else record.body_start + match.start()
            pending += text.removesuffix("&") + " "
            if not text.endswith("&"):
                yield _Line(start, record.body_start + match.end(), pending.strip())
                pending = ""
    if pending:
        yield _Line(start, record.content_end, pending + "&")


class _Parser:
    """Recursive descent. `tokens` holds the rest of the current line, last token first."""

    def __init__(self, control: ControlStream, lines: list[_Line]) -> None:
        self.control = control
        self.lines = iter(lines)
        self.line = _Line(0, 0, "")
        self.tokens: list[str] = []
        pairs = read_replacements(control).items()
        self.replacements = {tuple(_TOKEN.findall(old)): _TOKEN.findall(new) for old, new in pairs}
        self.lengths = sorted(set(map(len, self.replacements)), reverse=True)

    def replaced(self, tokens: list[str]) -> list[str]:
        result: list[str] = []
        position = 0
        while position < len(tokens) and self.lengths:
            pieces = (tuple(tokens[position : position + length]) for length in self.lengths)
            old = next((piece for piece in pieces if piece in self.replacements), (tokens[position],))
            result += self.replacements.get(old, old)
            position += len(old)
        return result or tokens

    def fail(self, problem: str) -> NoReturn:
        raise InputError(self.control.where(self.line.start), problem, f"Correct this line: {self.line.text[:200]}")

    def accept(self, *tokens: str) -> bool:
        found = self.tokens[: -len(tokens) - 1 : -1] == list(tokens)
        if found:
            del self.tokens[-len(tokens) :]
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"expected {token} but found {self.tokens[-1] if self.tokens else 'the end of the line'}")

    def end_line(self) -> None:
        if self.tokens:
            self.fail(f"expected the end of the line but found {self.tokens[-1]}")

    def block(self, depth: int) -> tuple[Statement, ...]:
        """Statements up to a line that closes a block, whose tokens are left in place."""
        statements: list[Statement] = []
        for line in self.lines:
            self.line = line
            tokens = self.replaced(_TOKEN.findall(line.text.upper()))
            if len(tokens) > MAX_TOKENS or depth > MAX_NESTING:
                self.fail(f"the code is past the limit of {MAX_TOKENS} tokens a line or {MAX_NESTING} nested IFs")
            self.tokens = [_DOTTED.get(token[1:-1], token) if token[0] == "." else token for token in tokens[::-1]]
            if tokens[0] in ("ELSE", "ELSEIF", "END", "ENDIF", "ENDDO") and tokens[1:2] != ["="]:
                break
            statements.append(self.statement(depth))
            self.end_line()
        return tuple(statements)

    def statement(self, depth: int) -> Statement:
        line = self.line
        if self.accept("IF", "("):
            return self.conditional(depth)
        if self.accept("DO", "WHILE", "(") or self.accept("DOWHILE", "("):
            condition = self.expression(0, 0)
            self.expect(")")
            self.end_line()
            body = self.block(depth + 1)
            self.close(line, "DO")
            return While(line.start, self.line.end, condition, body)
        first = self.tokens[-1] if self.tokens else ""
        if first in ('"', "(") or (first in [*_KEYWORDS, "DOWHILE"] and self.tokens[-2:-1] != ["="]):
            self.tokens.clear()
            keyword = {'"': "verbatim code", "(": re.sub(r"\s+", " ", line.text.upper())}.get(first, first)
            return Other(line.start, line.end, keyword)
        target = []
        while self.tokens and self.tokens[-1] != "=":
            target.append(self.tokens.pop())
        if not (self.accept("=") and re.fullmatch(r"[A-Z]\w*( \( .+ \))?", " ".join(target))):
            self.fail("expected an assignment such as CL = THETA(1), or an IF")
        return Assignment(line.start, line.end, "".join(target), self.expression(0, 0))

    def conditional(self, depth: int) -> If:
        line = self.line
        condition = self.expression(0, 0)
        self.expect(")")
        if self.tokens != ["THEN"]:
            return If(line.start, line.end, condition, (self.statement(depth + 1),), ())
        self.tokens.clear()
        then = self.block(depth + 1)
        otherwise: tuple[Statement, ...] = ()
        if self.accept("ELSEIF", "(") or self.accept("ELSE", "IF", "("):
            otherwise = (self.conditional(depth + 1),)
        else:
            if self.accept("ELSE"):
                self.end_line()
                otherwise = self.block(depth + 1)
            self.close(line, "IF")
        return If(line.start, self.line.end, condition, then, otherwise)

    def close(self, opening: _Line, kind: str) -> None:
        if not (self.accept(f"END{kind}") or self.accept("END", kind)):
            self.line = opening
            self.fail(f"this {kind} has no END{kind}")

    def expression(self, above: int, depth: int) -> Expression:
        """An expression whose operators all have a precedence higher than `above`."""
        if depth > MAX_NESTING:
            self.fail(f"the expression is nested more than {MAX_NESTING} deep")
        left = self.operand(above, depth)
        while self.tokens and (precedence := _PRECEDENCE.get(self.tokens[-1], 0)) > above:
            operator = self.tokens.pop()
            right = self.expression(precedence - (operator == "**"), depth + 1)
            left = Operation(operator.strip("."), (left, right))
        return left

    def operand(self, above: int, depth: int) -> Expression:
        if not self.tokens:
            self.fail("the expression is not finished")
        token = self.tokens.pop()
        if token in ("+", "-"):
            # -X**2 is -(X**2), and in X**-2*Y the sign belongs to the 2 alone.
            operand = self.expression(max(above, _PRECEDENCE["+"]), depth + 1)
            return Operation("NEG", (operand,)) if token == "-" else operand
        if token == ".NOT.":
            return Operation("NOT", (self.expression(3, depth + 1),))
        if token == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return inner
        if (value := read_number(token)) is not None:
            return Number(value)
        if not (token[0].isalpha() and token.isascii()):
            self.fail(f"expected a number or a name but found {token}")
        if not self.accept("("):
            return Name(token)
        arguments = [self.expression(0, depth + 1)]
        while self.accept(","):
            arguments.append(self.expression(0, depth + 1))
        self.expect(")")
        return Call(token, tuple(arguments))
