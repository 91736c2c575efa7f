"""What the text of a query tells of its values' types: which are structs, which are not, and their fields' names."""

from __future__ import annotations

import re

from sqlglot import exp

from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.core.fields import INTACT, MIXED, PRESENT, FieldMap, path_of
from lineage_miner.parse.sql.queries.context import CALLED_BY_NAME, function_name

_MAY_BE_STRUCTS = (exp.Column, exp.Dot, exp.Subquery, exp.Select, exp.Null)
_PASS_THEIR_FIRST = (
    exp.Bracket, exp.ArrayAgg, exp.AnyValue, exp.Order, exp.Limit, exp.IgnoreNulls, exp.Distinct, exp.Explode,
    exp.First, exp.Last, exp.Paren, exp.HavingMax, exp.Cast, exp.ArgMax, exp.ArgMin, exp.Max, exp.Min, exp.Window,
    exp.FirstValue, exp.LastValue, exp.NthValue, exp.ArrayConcatAgg, exp.ArrayReverse, exp.ArrayFirst, exp.ArrayLast,
    exp.ArrayDistinct, exp.ArrayUniqueAgg, exp.ArraySort, exp.ArraySlice, exp.ArrayCompact, exp.Flatten,
)  # fmt: skip
_PASS_ANY = (
    exp.Array, exp.Coalesce, exp.ArrayConcat, exp.ArrayAppend, exp.ArrayPrepend, exp.Concat, exp.DPipe, exp.Nullif,
)  # fmt: skip
_CHOOSE = (exp.If, exp.Case, exp.Nvl2)
_TAKE_STRUCTS = (
    *_PASS_THEIR_FIRST, *CALLED_BY_NAME, exp.Dot, exp.Is, exp.PropertyEQ, exp.Kwarg, exp.NullSafeEQ, exp.NullSafeNEQ,
    exp.Count,
)  # fmt: skip
_MAY_TAKE_STRUCTS = re.compile(r"json|j_s_o_n|xml|x_m_l|array|struct|^format$|typeof")
_CHANGE_OR_COMPARE = (
    exp.Distinct, exp.Cast, exp.Max, exp.Min, exp.ArrayDistinct, exp.ArrayUniqueAgg, exp.ArraySort, exp.Concat,
    exp.DPipe, exp.Nullif,
)  # fmt: skip
"""Structs pass through these, but their fields may get other names, or may all play a part."""
_WRAP = (exp.Alias, exp.Subquery, exp.Filter, exp.WithinGroup)
MAY_KEEP_FIELDS = (
    *_PASS_THEIR_FIRST,
    *_PASS_ANY,
    *_CHOOSE,
    *_WRAP,
    exp.Lag,
    exp.Lead,
    exp.JSONExtract,
    exp.Is,
    exp.ArraySize,
)
_GIVE_SCALARS = (exp.GenerateSeries, exp.GenerateDateArray, exp.GenerateTimestampArray, exp.Split, exp.RegexpExtractAll)


def is_struct(node: exp.Expr) -> bool:
    """Whether a node builds a struct or a row."""
    return isinstance(node, exp.Struct | exp.Tuple) or function_name(node) == "row"


def _passed_on(node: exp.Expr) -> list[exp.Expr] | None:
    """The operands that may come out of a function whole; None if it makes something else of them."""
    if isinstance(node, _PASS_THEIR_FIRST):
        first = node.this or next(iter(node.expressions), None)
        return [first] if isinstance(first, exp.Expr) else None
    if isinstance(node, _CHOOSE):
        return [child for child in node.iter_expressions() if child.arg_key != "this"]
    if isinstance(node, exp.Lag | exp.Lead):
        return [child for child in node.iter_expressions() if child.arg_key != "offset"]
    return list(node.iter_expressions()) if isinstance(node, _PASS_ANY) else None


def step_through(node: exp.Expr, operand: exp.Expr, dialect: Dialect) -> FieldMap:
    """What an operator or a function does with the fields of one of its operands."""
    is_first = operand is node.this
    if isinstance(node, exp.Is | exp.ArraySize):
        is_null_test = isinstance(node.expression, exp.Null) and not dialect.has(Syntax.NULL_TESTS_FIELDS)
        return PRESENT if is_first and (is_null_test or isinstance(node, exp.ArraySize)) else MIXED
    if isinstance(node, exp.JSONExtract):
        return _json_path(node.expression) if is_first and node.args.get("variant_extract") else MIXED
    if isinstance(node, exp.Bracket):  # a key is masked or computed, so only a position is sure to name no field
        is_position = all(e.is_number or (node.args.get("offset") == 0 and not e.is_string) for e in node.expressions)
        return INTACT if is_first and is_position else MIXED
    if isinstance(node, _WRAP):
        return INTACT if is_first else MIXED
    passing = None if isinstance(node, _CHANGE_OR_COMPARE) else _passed_on(node)
    return INTACT if any(each is operand for each in passing or ()) else MIXED


def _json_path(path: exp.Expr) -> FieldMap:
    """The step of `v:a.b[0].c`, as far as its keys are not masked."""
    keys: list[str] = []
    for part in path.expressions[1:] if isinstance(path, exp.JSONPath) else [path]:
        if isinstance(part, exp.JSONPathKey) and isinstance(part.this, str) and part.this != "?":
            keys.append(part.this.lower())
        elif not (isinstance(part, exp.JSONPathSubscript) and isinstance(part.this, int | exp.JSONPathWildcard)):
            return FieldMap(path_of(*keys))
    return FieldMap(path_of(*keys), "", True)


def ways_through(node: exp.Expr) -> int:
    """How many operands a struct could come through an expression from, whole. None can, unless all can."""
    pending, ways = [node], 0
    while pending:
        node = pending.pop()
        if isinstance(node, _MAY_BE_STRUCTS) or is_struct(node):
            ways += 1
        elif (operands := _passed_on(node)) is None:
            return 0
        else:
            pending += operands
    return ways


def stands_for_a_scalar(node: exp.Expr) -> bool:
    """Whether an operand stands where no struct or row could, as in `x + 1` or `sum(x)`."""
    parent = node.parent
    if isinstance(parent, exp.Paren):
        return stands_for_a_scalar(parent)
    if isinstance(parent, exp.Cast):
        return not parent.to.is_type(*exp.DataType.TEXT_TYPES, *exp.DataType.NESTED_TYPES)
    if isinstance(parent, exp.Max | exp.Min) or (
        isinstance(parent, exp.Distinct) and isinstance(parent.parent, exp.Func)
    ):
        return not isinstance(parent.parent, exp.ArrayAgg)
    if parent is None or isinstance(parent, _TAKE_STRUCTS):
        return False
    if not isinstance(parent, exp.Concat | exp.DPipe) and (operands := _passed_on(parent)):
        is_passed = any(operand is node for operand in operands)
        return not is_passed or any(isinstance(each, exp.Literal) for each in operands) or stands_for_a_scalar(parent)
    if isinstance(parent, exp.Func):
        return not _MAY_TAKE_STRUCTS.search(function_name(parent))
    return isinstance(parent, exp.Binary | exp.Unary | exp.Between | exp.In | exp.Where | exp.Interval)


def has_structs(unnest: exp.Unnest, element: str) -> bool | None:
    """Whether the elements of an array are structs, by how the query uses them. None if it does not show."""
    if isinstance(unnest.expressions[0], _GIVE_SCALARS):
        return False
    select = unnest.parent_select
    columns = [column for column in select.find_all(exp.Column) if column.parent is not unnest] if select else []
    uses = [column for column in columns if column.parts[0].name.lower() == element.lower()]
    if any(use.table for use in uses):
        return True
    if any(map(stands_for_a_scalar, uses)):
        return False
    has_star = select is not None and any(
        type(item) is exp.Star and not item.args.get("except_") for item in select.selects
    )
    return True if has_star and any(use.parent is select for use in uses) else None  # or it would be listed twice


def declared_type(node: exp.Expr) -> exp.Expr | None:
    """The type that a cast gives a value, or gives the array or the struct that it stands in."""
    parent = node.parent
    if isinstance(parent, exp.Cast):
        return parent.to
    if isinstance(parent, exp.Paren | exp.Alias | exp.PropertyEQ):
        return declared_type(parent)
    outer = declared_type(parent) if parent and (isinstance(parent, exp.Array) or is_struct(parent)) else None
    place = 0 if isinstance(parent, exp.Array) else node.index or 0
    member: exp.Expr | None = outer.expressions[place] if outer and place < len(outer.expressions) else None
    return member.args.get("kind") if isinstance(member, exp.ColumnDef) else member
