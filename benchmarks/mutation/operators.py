"""The mechanical changes. Each operator takes a node, and yields what may stand in its place."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

Operator = Callable[[Any], Iterator[ast.AST]]

_OPPOSITES = {
    ast.Lt: ast.LtE,
    ast.Gt: ast.GtE,
    ast.Eq: ast.NotEq,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.And: ast.Or,
    ast.BitAnd: ast.BitOr,
    ast.Add: ast.Sub,
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_COPIES = {"own", "deepcopy", "dict", "list", "tuple", "int", "float", "bool"}
_ROWS = {"row", "rows", "mask", "ids", "env_ids", "ended"}
"""The names that the subjects give to a row, or to a choice of rows."""


def _with(node: Any, **fields: Any) -> Any:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def drop_statement(node: Any) -> Iterator[ast.AST]:
    """A call, a `raise`, or a write to an attribute or an element."""
    called = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    written = isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name | ast.Tuple)
    if called or written or isinstance(node, ast.AugAssign | ast.Raise):
        yield ast.Pass()


def drop_target(node: Any) -> Iterator[ast.AST]:
    """`a = b = 0` becomes `a = 0`."""
    if isinstance(node, ast.Assign) and len(node.targets) > 1:
        for targets in itertools.combinations(node.targets, len(node.targets) - 1):
            yield _with(node, targets=list(targets))


def wrong_rows(node: Any) -> Iterator[ast.AST]:
    """`a[mask] = 0` becomes `a[:] = 0` or `a[0] = 0`, and `a[row]` another row's."""
    name = getattr(node.slice, "id", "") if isinstance(node, ast.Subscript) else ""
    if name == "row":
        yield from (_with(node, slice=_expression(text)) for text in ("0", "row - 1"))
    elif name in _ROWS and isinstance(node.ctx, ast.Store):
        yield from (_with(node, slice=index) for index in (ast.Slice(), ast.Constant(0)))


def swap_statements(node: Any) -> Iterator[ast.AST]:
    body = getattr(node, "body", None)
    for at in range(len(body) - 1) if isinstance(body, list) else ():
        first, second = body[at : at + 2]
        told = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
        if not (told or isinstance(second, ast.Return)):
            yield _with(node, body=[*body[:at], second, first, *body[at + 2 :]])


def force_condition(node: Any) -> Iterator[ast.AST]:
    if isinstance(node, ast.If | ast.IfExp):
        tests = ast.Constant(True), ast.Constant(False), ast.UnaryOp(ast.Not(), node.test)
        yield from (_with(node, test=test) for test in tests)


def other_operator(node: Any) -> Iterator[ast.AST]:
    """`<` and `<=`, `==` and `!=`, `and` and `or`, `+` and `-`, `any` and `all`, and so on."""
    if isinstance(node, ast.Compare) and type(node.ops[0]) in _OPPOSITES:
        yield _with(node, ops=[_OPPOSITES[type(node.ops[0])](), *node.ops[1:]])
    elif type(getattr(node, "op", None)) in _OPPOSITES:
        yield _with(node, op=_OPPOSITES[type(node.op)]())
    for field in ("id", "attr"):
        if other := {"any": "all", "all": "any"}.get(getattr(node, field, "")):
            yield _with(node, **{field: other})


def truth_for_none(node: Any) -> Iterator[ast.AST]:
    """`seed is not None` becomes `seed`."""
    if isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) == "None":
        negated = isinstance(node.ops[0], ast.Is)
        yield ast.UnaryOp(ast.Not(), node.left) if negated else node.left


def drop_operand(node: Any) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.BoolOp):
        yield from node.values
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "np.where":
        yield from node.args[1:]


def other_constant(node: Any) -> Iterator[ast.AST]:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        yield ast.Constant(not node.value if isinstance(node.value, bool) else node.value + 1)


def drop_copy(node: Any) -> Iterator[ast.AST]:
    """`a.copy()`, `dict(a)` or `float(a)` becomes `a`."""
    if isinstance(node, ast.Call):
        if getattr(node.func, "attr", "") == "copy":
            yield node.func.value  # type: ignore[attr-defined]
        elif getattr(node.func, "id", "") in _COPIES and len(node.args) == 1:
            yield node.args[0]


def drop_keyword(node: Any) -> Iterator[ast.AST]:
    for keyword in node.keywords if isinstance(node, ast.Call) else ():
        yield _with(node, keywords=[other for other in node.keywords if other is not keyword])


def swap_flags(node: Any) -> Iterator[ast.AST]:
    """`terminated` stands for `truncated`, or the other way round."""
    for field in ("id", "attr"):
        names = {"terminated": "truncated", "truncated": "terminated"}
        other = names.get(getattr(node, field, ""))
        if other and isinstance(node.ctx, ast.Load):
            yield _with(node, **{field: other})


def skip_an_item(node: Any) -> Iterator[ast.AST]:
    """A loop leaves out its first or its last turn."""
    for part in ("1:", ":-1") if isinstance(node, ast.For) else ():
        yield _with(node, iter=_expression(f"list({ast.unparse(node.iter)})[{part}]"))


OF_ROWS: tuple[Operator, ...] = (drop_statement, drop_target, wrong_rows)
"""Those that change whether a row is written, and never what it is given."""
EVERY: tuple[Operator, ...] = (
    *OF_ROWS,
    swap_statements,
    force_condition,
    other_operator,
    truth_for_none,
    drop_operand,
    other_constant,
    drop_copy,
    drop_keyword,
    swap_flags,
    skip_an_item,
)
