"""Builds the syntax tree, by precedence climbing."""

from . import tree
from .lexer import KEYWORDS, ParseError, Token, tokenize, unquote
from .limits import MAX_NAME, MAX_NESTING
from .tree import Node
from .values import MAX_INT, MIN_INT

_LOOSEST_FIRST = (
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== != =?= =!=",
    "< <= > >=",
    "<< >> >>>",
    "+ -",
    "* / %",
)
PRECEDENCE = {symbol: rank for rank, row in enumerate(_LOOSEST_FIRST, 1) for symbol in row.split()}
_PREFIXES = ("-", "+", "!", "~")
_TOO_DEEP = f"the expression is nested more than {MAX_NESTING} deep"

# What people write by mistake where an operator belongs.
_ADVICE = {
    "=": 'to compare, write "==", "!=", "<=", ">=", "=?=" or "=!="',
    "and": 'write "&&"',
    "or": 'write "||"',
    "in": "write member(value, list)",
    **dict.fromkeys(
        ("k", "m", "g", "t", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib"),
        "a number has no unit here: Memory counts MB, and Disk KB",
    ),
}


def parse_tree(text: str, *, escapes: bool = False) -> Node:
    """With `escapes`, strings are read as in C, which is how `eval()` reads them."""
    parser = _Parser(text, escapes)
    try:
        node = parser.expression()
    except RecursionError:
        raise ParseError("the expression is nested too deep", text) from None
    parser.expect("end", "an operator")
    return node


class _Parser:
    def __init__(self, text: str, escapes: bool) -> None:
        self.text = text
        self.escapes = escapes
        self.tokens = iter(tokenize(text, escapes))
        self.last = self.next = next(self.tokens)
        self.nesting = -1

    def take(self) -> Token:
        self.last, self.next = self.next, next(self.tokens, self.next)
        return self.last

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        if found:
            self.take()
        return found

    def expect(self, kind: str, wanted: str = "") -> None:
        if not self.accept(kind):
            raise self.unexpected(wanted or f'"{kind}"')

    def unexpected(self, wanted: str) -> ParseError:
        token = self.next
        shown = token.text[:30] if token.kind in ("string", "quoted") else f'"{token.text[:30]}"'
        if token.kind == "end":
            shown = "the end"
        elif not shown.isprintable():
            shown = "a string"
        reason = f"expected {wanted} but found {shown}"
        if advice := _ADVICE.get(token.text.lower()):
            reason += f"; {advice}"
        return ParseError(reason, self.text, token.start)

    def descend(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise ParseError(_TOO_DEEP, self.text, self.next.start)

    def expression(self) -> Node:
        self.descend()
        branches: list[tuple[Node, Node | None]] = []
        node = self.binary(1)
        while self.accept("?"):
            branches.append((node, None if self.next.kind == ":" else self.expression()))
            self.expect(":")
            node = self.binary(1)
        self.nesting -= 1
        return tree.Conditional(branches, node) if branches else node

    def binary(self, lowest: int) -> Node:
        start = self.next.start
        node = self.unary()
        while (rank := PRECEDENCE.get(self.next.kind, 0)) >= lowest:
            node = tree.Chain([], [node], [(start, self.last.end)])
            while PRECEDENCE.get(self.next.kind) == rank:
                node.operators.append(self.take().kind)
                operand_start = self.next.start
                node.operands.append(self.binary(rank + 1))
                node.spans.append((operand_start, self.last.end))
        return node

    def unary(self) -> Node:
        if self.next.kind not in _PREFIXES:
            return self.postfix(self.primary())
        sign = self.take()
        if sign.kind == "-" and self.next.start == sign.end:
            if self.accept("integer"):
                return self.postfix(tree.Constant(self.integer(self.last, sign=-1)))
            if self.accept("real"):
                return self.postfix(tree.Constant(-float(self.last.text)))
        self.descend()
        node = tree.Unary(sign.kind, self.unary())
        self.nesting -= 1
        return node

    def postfix(self, node: Node) -> Node:
        nesting = self.nesting
        while self.next.kind in (".", "[", "?:"):
            self.descend()
            match self.take().kind:
                case ".":
                    node = tree.Select(node, self.name())
                case "[":
                    node = tree.Subscript(node, self.expression())
                    self.expect("]")
                case _:
                    node = tree.Chain(["?:"], [node, self.unary()], [])
        self.nesting = nesting
        return node

    def primary(self) -> Node:
        match self.next.kind:
            case "name" | "quoted":
                name = self.name()
                return tree.Call(name, self.sequence(")")) if self.accept("(") else tree.Name(name)
            case "integer":
                return tree.Constant(self.integer(self.take()))
            case "real":
                return tree.Constant(float(self.take().text))
            case "string":
                return tree.Constant(unquote(self.take(), self.escapes))
            case "keyword":
                return tree.Constant(KEYWORDS[self.take().text.lower()])
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return tree.Group(inner)
        if self.accept("{"):
            return tree.ListOf(self.sequence("}"))
        if self.accept("["):
            return self.record()
        if self.accept("."):
            return tree.Name(self.name(), absolute=True)
        raise self.unexpected("a value")

    def integer(self, token: Token, sign: int = 1) -> int:
        if token.text[0] == "0" and len(token.text) > 1:
            raise ParseError("a whole number cannot start with 0", self.text, token.start)
        if len(token.text) > len(str(MAX_INT)) or not MIN_INT <= sign * int(token.text) <= MAX_INT:
            reason = 'this whole number is too large; add ".0" to make it a real'
            raise ParseError(reason, self.text, token.start)
        return sign * int(token.text)

    def name(self) -> str:
        if len(self.next.text) > MAX_NAME and self.next.kind in ("name", "quoted"):
            reason = f"this name is longer than {MAX_NAME:,} characters"
            raise ParseError(reason, self.text, self.next.start)
        if self.accept("quoted"):
            return unquote(self.last, self.escapes)
        self.expect("name", "a name")
        return self.last.text

    def sequence(self, closer: str) -> list[Node]:
        nodes: list[Node] = []
        while not self.accept(closer):
            if nodes and not (closer == ")" and self.accept(";")):
                self.expect(",", f'"," or "{closer}"')
            nodes.append(self.expression())
        return nodes

    def record(self) -> Node:
        attributes: list[tuple[str, Node]] = []
        while not self.accept("]"):
            if attributes and self.accept(";"):
                continue
            name = self.name()
            self.expect("=")
            attributes.append((name, self.expression()))
            if self.next.kind != "]":
                self.expect(";", '";" or "]"')
        return tree.RecordOf(attributes)
