from ..scope import Code
from ..tree import Call
from ..values import ERROR

FUNCTIONS: dict[str, object] = {}


def compile_call(node: Call, arguments: list[Code]) -> Code:
    return lambda scope: ERROR
