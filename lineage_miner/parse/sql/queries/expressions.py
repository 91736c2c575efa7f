"""Reduces an expression to the names that it uses, and how it uses each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, partial, reduce

from msgspec.structs import replace
from sqlglot import exp

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.fields import MIXED, FieldMap, then, usual_map
from lineage_miner.core.model import How, NotUnderstoodError, Reason, chain
from lineage_miner.parse.ir import EACH, Called, Generated, Item, Name, Select, Star, Struct, Use, Value, everything_in
from lineage_miner.parse.sql.functions import is_built_in, may_be_overloaded
from lineage_miner.parse.sql.queries.context import CALLED_BY_NAME, Context, function_name, spelling, unwrapped
from lineage_miner.parse.sql.queries.structs import (
    MAY_KEEP_FIELDS,
    declared_type,
    is_struct,
    stands_for_a_scalar,
    step_through,
    ways_through,
)
from lineage_miner.parse.sql.text.lexer import Token, closing, find, key_at, listed, split, word, words
from lineage_miner.parse.sql.text.literals import DICTIONARY_FUNCTIONS
from lineage_miner.parse.sql.text.names import name_from_text, table_name

CALLED = "called"
"""Stands for a function that is followed as a statement of its own."""
_STAND_INS = (CALLED, "chained")
_CHOSEN = "chosen__columns"
_MODIFIERS = ("apply", "except", "replace")
_BEFORE_STAR = ("select", "distinct", "all", "by", ",", ".", "")

_OF_A_HIERARCHY = ("level", "connect_by_isleaf", "connect_by_iscycle")

HIDES_VALUE = re.compile(
    r"(md[245]|sha[0-9_]*|crc32|.*hash(bytes|\d*(_\d+)?)?|hash_agg|farm_fingerprint|digest|hmac|crypt|mask(_.*)?"
    r"|.*(?<!de)encrypt.*|.*tokeni[sz]e|(md5|sha\d)_?(digest|binary|hex|number.*)|halfmd5)"
)
_AGGREGATES = frozenset(
    "collect_list collect_set json_agg jsonb_agg json_object_agg jsonb_object_agg map_agg arbitrary bool_and bool_or "
    "every group_concat listagg string_agg object_agg".split()
)
_SEQUENCE_VALUES = ("nextval", "currval")
_WRAPPERS = (exp.Paren, exp.Subquery, exp.Alias, exp.Ordered)
_AROUND_A_CALL = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls)
_USE_NOTHING = (exp.Literal, exp.DataType, exp.Identifier, exp.NextValueFor)
_MAY_BE_STARS = (exp.Column, exp.Star, exp.Dot, exp.Anonymous)
_MAY_BE_REFERENCES = (exp.Column, exp.Dot, exp.Parameter, exp.Placeholder)
_QUERIES, _STRUCTS, _CHOICES = (exp.Query, exp.Values), (exp.Struct, exp.Tuple), (exp.If, exp.Case, exp.Nvl2)
_SHIFTS = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_SPECIAL = (
    *_USE_NOTHING, *_MAY_BE_STARS, *_MAY_BE_REFERENCES, *_QUERIES, *_STRUCTS, *_CHOICES, *CALLED_BY_NAME, exp.Exists,
    exp.Cast, exp.Alias, exp.Window, exp.WithinGroup, exp.Count, exp.Collate, exp.In, exp.Filter, exp.Order,
    exp.HavingMax, exp.DecodeCase, exp.DynamicIdentifier, exp.RangeN, exp.PropertyEQ,
)  # fmt: skip
"""Every kind of node that is more than a plain operator. A test holds this complete."""

Step = tuple[exp.Expr, How]


def with_plain_matchers(tokens: list[Token]) -> list[Token]:
    """One bracket's tokens, with a call in place of each of ClickHouse's `*` and `COLUMNS(...)`.

    Their modifiers come in any order and number, and sqlglot reads few of them. So each becomes a call for `star_of` to
    read: `chosen__columns(t.*, except__(a), ...)`.
    """
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        key, after = tokens[index].key, key_at(tokens, index + 1)
        if key in ("(", "["):  # what these hold was done first
            end = closing(tokens, index) + 1
            result += tokens[index:end]
        elif (key, after) == ("columns", "(") or (key == "*" and after in _MODIFIERS and _is_star(tokens, index)):
            start = len(result)
            while key_at(result, start - 1) == ".":
                start -= 2
            result[start:], end = _matcher(tokens, index, result[start:])
        else:
            end = index + 1
            result.append(tokens[index])
        index = end
    return result


def _is_star(tokens: list[Token], index: int) -> bool:
    """Whether a `*` stands for columns, and does not multiply as in `2 * replace(a, b, c)`."""
    if key_at(tokens, index + 1) != "replace":
        return True
    return key_at(tokens, index - 1) in _BEFORE_STAR and (not index or tokens[index - 1].kind in ("word", "symbol"))


def _matcher(tokens: list[Token], index: int, qualifier: list[Token]) -> tuple[list[Token], int]:
    parts = [[*qualifier, word("*")]]
    if tokens[index].key == "columns":
        names, index = _operand(tokens, index + 1)
        parts.append(_call("only__", names))
    else:
        index += 1
    while (modifier := key_at(tokens, index)) in _MODIFIERS:
        index += 1 + (key_at(tokens, index + 1) == "strict")
        operand, index = _operand(tokens, index, modifier)
        parts.append(_call(f"{modifier}__", _applied(operand) if modifier == "apply" else operand))
    return _call(_CHOSEN, listed(parts)), index


def _operand(tokens: list[Token], index: int, modifier: str = "") -> tuple[list[Token], int]:
    """A modifier's operands and the index after them. The brackets are optional round a single one."""
    if key_at(tokens, index) == "(":
        end = closing(tokens, index)
        return tokens[index + 1 : end], end + 1
    if modifier == "replace":
        end = (find(tokens, "as", start=index) or len(tokens)) + 2
    elif key_at(tokens, index + 1) == "->":
        end = find(tokens, ",", "from", *_MODIFIERS[:2], start=index) or len(tokens)
    else:
        end = closing(tokens, index + 1) + 1 if key_at(tokens, index + 1) == "(" else index + 1
    return tokens[index:end], end


def _applied(function: list[Token]) -> list[Token]:
    """A function or a lambda, as an expression of EACH."""
    if not function or len(split(function, ",")) > 1:
        raise NotUnderstoodError(Reason.UNPARSABLE, "APPLY takes one function")
    if key_at(function, 1) == "->":
        return [word(EACH) if token.text == function[0].text else token for token in function[2:]]
    return [*function, *words(f"( {EACH} ) as"), function[0]]


def _call(name: str, arguments: list[Token]) -> list[Token]:
    return [*words(f"{name} ("), *arguments, word(")")]


def _hidden_input(node: exp.Expr, function: str, context: Context) -> Use | None:
    return _table_named_by(node, function, context) or _body_of(node, context)


def _table_named_by(node: exp.Expr, function: str, context: Context) -> Use | None:
    """The table that ClickHouse reads by `x IN t`, or the dictionary by `dictGet('d', 'column', key)`."""
    if not context.dialect.has(Syntax.TABLES_IN_EXPRESSIONS):
        return None
    if isinstance(node, exp.In) and isinstance(table := node.args.get("field"), exp.Column):
        parts = tuple(context.dialect.table_name(*spelling(part)) for part in table.parts)
        return Use(everything_in(Name(parts)), "condition")
    if not function.startswith(DICTIONARY_FUNCTIONS) or len(node.expressions) < 2:
        return None
    first, second = node.expressions[:2]
    written = first.sql() if isinstance(first, exp.Column) else first.name if first.is_string else "?"
    if written == "?":
        raise NotUnderstoodError(Reason.DYNAMIC_SQL, "a dictionary that is not named by a literal")
    columns = [each.name for each in second.find_all(exp.Literal) if each.is_string and each.name != "?"]
    items = tuple(Item(name, Value((Use((name,)),))) for name in columns)
    return Use(replace(everything_in(name_from_text(written, context.dialect)), items=items), "transformation")


def _body_of(node: exp.Expr, context: Context) -> Use | None:
    """What a function of the user's reads besides its arguments, if the log showed it."""
    if not isinstance(node, exp.Anonymous) or node.name in _STAND_INS:
        return None
    if context.dialect.has(Syntax.FUNCTIONS_READ_NO_TABLES):
        is_lambda = any(constant.name == node.name for constant in context.constants)
        return Use((node.name,), "transformation") if is_lambda else None
    call: exp.Expr = node
    while isinstance(call.parent, _AROUND_A_CALL) and call.arg_key == "this":
        call = call.parent
    is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
    qualifier = list(call.parent.this.find_all(exp.Identifier, bfs=False)) if call.parent and is_qualified else []
    spelt = [*map(spelling, qualifier), (node.name, isinstance(node.this, exp.Identifier) and node.this.quoted)]
    name = Name(table_name(spelt, context.dialect).parts[-3:], "routine")
    if not qualifier and not context.dialect.has(Syntax.TEMPORARY_FUNCTIONS) and is_built_in(name, context.dialect):
        return None
    arguments = tuple(_argument(argument, context) for argument in node.expressions)
    return Use(Select((Star(),), Called(name, arguments, (), Generated(()))), "transformation")


def _argument(node: exp.Expr, context: Context) -> Item:
    """An argument with its own inputs only. The calls in it are listed once, beside the call that it is given to."""
    is_named = isinstance(node, exp.Kwarg | exp.PropertyEQ)
    uses = _uses([node.expression if is_named else node], context, with_calls=False)
    return Item(node.this.name.lower() if is_named else None, Value(tuple(uses)))


def value_of(node: exp.Expr, context: Context, *, described: bool = True) -> Value:
    """The inputs of an expression, and its text where that can end up on an edge."""
    node = unwrapped(node)
    if parts := _plain_column(node, context):
        return Value(() if _is_keyword(node, parts, context) else (Use(parts),), keeps_fields=True)
    uses, built_ins = _inputs([node], context, "copy")
    is_copy = all(use.how == "copy" for use in uses)
    ways = ways_through(node)
    return Value(
        uses,
        text=context.text(node) if described and not is_copy else "",
        keeps_fields=ways > 0,
        built_ins=built_ins,
        is_choice=ways > 1,
    )


def combined(nodes: list[exp.Expr], context: Context, how: How = "copy", text: str = "") -> Value:
    uses, built_ins = _inputs(nodes, context, how)
    return Value(uses, text, built_ins=built_ins)


def _inputs(nodes: list[exp.Expr], context: Context, how: How) -> tuple[tuple[Use, ...], tuple[str, ...]]:
    """What some expressions use, and the built-in functions among theirs that the user may have overloaded."""
    start = len(context.functions)
    uses = tuple(_uses(nodes, context, how))
    called = dict.fromkeys(context.functions[start:])
    return uses, tuple(name for name in called if may_be_overloaded(name, context.dialect))


def _struct(node: exp.Expr, context: Context) -> Struct | None:
    """A struct or row built in place. A cast to a struct type names its fields."""
    node = unwrapped(node.this) if isinstance(node, exp.Cast) else node
    if not is_struct(node):
        return None
    members = kind.expressions if (kind := declared_type(node)) else []
    names = [context.column_name(member) for member in members if isinstance(member, exp.ColumnDef)]
    fields = [_field(member, context) for member in node.expressions]
    if len(names) == len(fields):
        fields = [Item(name, f.value) if isinstance(f, Item) else f for name, f in zip(names, fields, strict=True)]
    return Struct(tuple(fields))


def _field(member: exp.Expr, context: Context) -> Item | Star:
    if isinstance(member, exp.PropertyEQ):
        key, value = member.this, member.expression
        if key.find(exp.Column):  # a key taken from the data
            return Item(None, combined([key, value], context))
        return Item(context.column_name(key), value_of(value, context, described=False))
    name = context.column_name(member.args["alias"]) if isinstance(member, exp.Alias) else None
    return star_of(member, context) or Item(name, value_of(member, context, described=False))


def _reference_of(node: exp.Expr, context: Context) -> tuple[str, ...] | None:
    """The parts of a dotted name. Variables start with `@`, whatever the dialect puts there."""
    if isinstance(node, exp.Column):
        return (*_qualifier(node, context), context.column_name(node.this))
    if isinstance(node, exp.Parameter):
        if node.name.isdigit():
            return (f"${node.name}",) if context.dialect.has(Syntax.COLUMNS_BY_POSITION) else None
        return (f"@{node.name.lower()}",)
    if isinstance(node, exp.Placeholder) and node.this:
        return (f"@{node.name.lower()}",)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        inner = unwrapped(node.this)
        outer = _reference_of(inner, context) if isinstance(inner, exp.Column | exp.Dot | exp.Placeholder) else None
        return (*outer, context.column_name(node.expression)) if outer else None
    return None


def _qualifier(column: exp.Column, context: Context) -> tuple[str, ...]:
    return tuple(map(context.column_name, filter(None, map(column.args.get, ("catalog", "db", "table")))))


def star_of(node: exp.Expr, context: Context) -> Star | None:
    if isinstance(node, exp.Anonymous) and node.name == _CHOSEN:
        first, *modifiers = node.expressions
        return reduce(partial(_modified, context=context), modifiers, star_of(first, context) or Star())
    of: tuple[str, ...] | Value = ()
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        of, node = _qualifier(node, context), node.this
    elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Star):
        of, node = _reference_of(unwrapped(node.this), context) or value_of(node.this, context), node.expression
    if not isinstance(node, exp.Star):
        return None
    excluded, pattern = node.args.get("except_") or [], node.args.get("ilike")
    if not all(isinstance(new, exp.Alias) for key in ("replace", "rename") for new in node.args.get(key) or []):
        raise NotUnderstoodError(Reason.UNPARSABLE, "AS was expected")
    return Star(
        of,
        # Leaving out one field of a struct keeps its column.
        exclude=tuple(context.column_name(column) for column in excluded if not _is_field(column)),
        replace=tuple(
            Item(context.column_name(new.args["alias"]), value_of(new.this, context))
            for new in node.args.get("replace") or []
        ),
        rename=tuple(
            (context.column_name(new.this), context.column_name(new.args["alias"]))
            for new in node.args.get("rename") or []
        ),
        matching=pattern and f"(?i)^{re.escape(pattern.name).replace('%', '.*').replace('_', '.')}$",
    )


def _modified(star: Star, modifier: exp.Expr, context: Context) -> Star:
    operands = modifier.expressions
    if modifier.name in ("apply__", "replace__"):
        names = [context.column_name(o.args["alias"]) if isinstance(o, exp.Alias) else None for o in operands]
        items = tuple(Item(name, value_of(o.unalias(), context)) for name, o in zip(names, operands, strict=True))
        if modifier.name == "apply__":
            return replace(star, apply=star.apply + items)
        return replace(star, replace=star.replace + items)
    patterns = [operand.name for operand in operands if operand.is_string]
    if "?" in patterns or not all(isinstance(operand, exp.Column) or operand.is_string for operand in operands):
        raise NotUnderstoodError(Reason.DYNAMIC_SQL, "columns chosen by an expression")
    columns = tuple(context.column_name(operand) for operand in operands if not operand.is_string)
    if modifier.name == "only__":
        return replace(star, only=columns, matching="|".join(patterns) or None)
    either = "|".join(filter(None, [star.not_matching, *patterns]))
    return replace(star, exclude=star.exclude + columns, not_matching=either or None)


def _is_field(column: exp.Expr) -> bool:
    qualifier, select = column.text("table").lower(), column.parent_select
    if not qualifier or select is None:
        return False
    return all(source.alias_or_name.lower() != qualifier for source in select.find_all(exp.Table, exp.Subquery))


def _plain_column(node: exp.Expr, context: Context) -> tuple[str, ...] | None:
    """The parts of `c` or `t.c`, which most references are."""
    if type(node) is not exp.Column:
        return None
    args = node.args
    name, table = args.get("this"), args.get("table")
    if type(name) is not exp.Identifier or args.get("db") or args.get("catalog"):
        return None
    last = context.column_name(name)
    return (last,) if not table else None if last in _SEQUENCE_VALUES else (context.column_name(table), last)


def _is_keyword(column: exp.Expr, parts: tuple[str, ...], context: Context) -> bool:
    """Whether what sqlglot takes for a column is a word of the language, such as `user` or ODBC's `SQL_TSI_DAY`."""
    name = parts[0]
    if name in _OF_A_HIERARCHY:
        is_word = bool(column.parent_select and column.parent_select.args.get("connect"))
    else:
        is_word = name in context.dialect.value_keywords or name.startswith("sql_tsi_")
    return is_word and len(parts) == 1 and isinstance(column, exp.Column) and not column.this.args.get("quoted")


def _is_no_row(column: exp.Expr, parts: tuple[str, ...], context: Context) -> bool:
    """Whether a name that a table of the query has too must be that of a column."""
    return len(parts) == 1 and parts[0] in context.tables and stands_for_a_scalar(column)


@cache
def _plain_operator(kind: type) -> tuple[How, bool, tuple[str, ...]] | None:
    """For a kind of node whose operands all play one part: that part, whether it hides their values, and its name."""
    name = kind.sql_name().lower() if issubclass(kind, exp.Func) else ""
    if issubclass(kind, _SPECIAL) or name in ("row", "multiif") or name.startswith(DICTIONARY_FUNCTIONS):
        return None
    return _usual_role(kind, name), bool(HIDES_VALUE.fullmatch(name)), (name,) * bool(name)


def _uses(roots: list[exp.Expr], context: Context, how: How = "copy", with_calls: bool = True) -> Iterator[Use]:
    # Not recursive: a chain of a thousand ORs is a tree a thousand deep.
    pending = [(root, how, False, usual_map(how)) for root in reversed(roots)]
    while pending:
        node, how, masked, step = pending.pop()
        kind: type = type(node)
        if operator := _plain_operator(kind):
            how, masked = chain(operator[0], how), masked or operator[1]
            context.functions += operator[2]
            for child in node.iter_expressions(reverse=True):
                if type(child) is not exp.Literal:
                    pending.append((child, how, masked, _step(node, child, step, context)))
            continue
        if parts := _plain_column(node, context):
            if not _is_keyword(node, parts, context):
                yield Use(parts, how, masked, is_scalar=_is_no_row(node, parts, context), step=_unusual(step, how))
            continue
        if isinstance(node, _USE_NOTHING):
            continue
        if use := _use(node, context):
            how = chain(use.how, how)
            yield Use(use.of, how, masked, use.field, use.is_scalar, step=_unusual(use.step or step, how))
            continue
        if isinstance(node, exp.Alias) and context.dialect.aliases == "before_columns":
            context.unselected.append(Item(context.column_name(node.args["alias"]), value_of(node.this, context)))
        if _sets_variable(node):
            context.unselected.append(Item(f"@{node.this.name.lower()}", value_of(node.expression, context)))
        name = function_name(node) if isinstance(node, exp.Func) else ""
        context.functions += [name] * bool(name)
        masked = masked or bool(name and HIDES_VALUE.fullmatch(name))
        steps = _steps(node, name, context)
        if with_calls and (hidden := _hidden_input(node, name, context)):
            yield Use(hidden.of, chain(hidden.how, how), masked)
            if isinstance(hidden.of, Select) and isinstance(call := hidden.of.source, Called):
                yield from _passed_to(call, [(child, chain(role, how)) for child, role in steps], masked, context)
                continue
        pending += [(c, chain(role, how), masked, _step(node, c, step, context)) for c, role in reversed(steps)]


def _step(node: exp.Expr, operand: exp.Expr, above: FieldMap, context: Context) -> FieldMap:
    """What a node, and then the expression above it, do with the fields of an operand."""
    if not isinstance(node, MAY_KEEP_FIELDS):
        return MIXED
    return then(step_through(node, operand, context.dialect), above) or MIXED


def _unusual(step: FieldMap, how: How) -> FieldMap | None:
    return None if step == usual_map(how) else step


def _sets_variable(node: exp.Expr) -> bool:
    return isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Parameter)


def _passed_to(call: Called, steps: list[Step], masked: bool, context: Context) -> Iterator[Use]:
    """The inputs of the arguments of a function of the user's, marked so that its body can disown them."""
    function = ".".join(call.name.parts)
    for child, how in steps:
        place = child.index or 0
        argument = (call.arguments[place].name if call.arguments else None) or str(place)
        for use in _uses([child], context, how):
            yield replace(
                use,
                step=use.step and use.step._replace(is_intact=False),
                masked=use.masked or masked,
                passed_to=(*use.passed_to, (function, argument)),
            )


def _use(node: exp.Expr, context: Context) -> Use | None:
    """The input that a node is, if it is one."""
    if isinstance(node, _MAY_BE_STARS) and (star := star_of(node, context)):
        return Use(star)
    if isinstance(node, _MAY_BE_REFERENCES):
        if parts := _reference_of(node, context):
            is_no_column = parts[-1] in _SEQUENCE_VALUES if parts[1:] else _is_keyword(node, parts, context)
            return None if is_no_column else Use(parts, is_scalar=_is_no_row(node, parts, context))
        if isinstance(node, exp.Dot):
            return _member(node, context)
    if isinstance(node, exp.Exists):
        query = context.query(node.this)
        if isinstance(query, Select):  # its star reads nothing
            query = replace(query, items=tuple(item for item in query.items if isinstance(item, Item)))
        return Use(query, "condition")
    if isinstance(node, _QUERIES):
        select = node.unnest() if isinstance(node, exp.Subquery) else node
        has_one_field = select.text("kind") == "STRUCT" and len(select.expressions) == 1  # it is bound as that value
        return Use(context.query(node), step=MIXED if has_one_field else None)
    if struct := _struct(node, context):
        is_named = all(isinstance(field, Star) or field.name for field in struct.fields)
        is_named |= isinstance(node, exp.Struct) and context.dialect.has(Syntax.FIELDS_TAKE_NAMES)
        return Use(struct, "transformation", step=None if is_named else MIXED)
    return None


def _member(node: exp.Dot, context: Context) -> Use | None:
    if isinstance(node.expression, exp.Identifier | exp.Literal):
        inner = value_of(node.this, context, described=False)
        return Use(inner, "transformation", field=context.column_name(node.expression))
    if context.dialect.has(Syntax.XML_NODES) and node.expression.name.lower() == "nodes":
        parts = [context.column_name(part) for part in node.this.find_all(exp.Identifier, bfs=False)]
        return Use(tuple(parts), "transformation")
    return None


def _steps(node: exp.Expr, function: str, context: Context) -> list[Step]:
    """The operands of a node, each with the part that it plays."""
    if isinstance(node, exp.Window):
        return [(node.this, "copy"), *((key, "window") for key in _window_keys(node, context))]
    if isinstance(node, exp.WithinGroup):
        ranks_values = isinstance(node.this, exp.PercentileCont | exp.PercentileDisc | exp.Mode)
        keys = node.expression.expressions
        return [(node.this, "copy"), *((key, "aggregation" if ranks_values else "sort") for key in keys)]
    children = list(node.iter_expressions())
    if isinstance(node, exp.Count):  # COUNT(*) has no source column
        children = [child for child in children if not child.is_star]
    if isinstance(node, exp.Collate):
        children = [node.this]
    if isinstance(node, exp.In) and context.dialect.has(Syntax.TABLES_IN_EXPRESSIONS):
        children = [child for child in children if child.arg_key != "field"]
    if function.startswith(DICTIONARY_FUNCTIONS) and context.dialect.has(Syntax.TABLES_IN_EXPRESSIONS):
        children = node.expressions[1:]
    if _sets_variable(node):
        return [(node.expression, "copy")]
    usual = _usual_role(type(node), function)
    return [(child, _role(node, function, child) or usual) for child in children]


def _usual_role(kind: type, function: str) -> How:
    is_aggregate = (issubclass(kind, exp.AggFunc) and not issubclass(kind, _SHIFTS)) or function in _AGGREGATES
    return "copy" if issubclass(kind, _WRAPPERS) else "aggregation" if is_aggregate else "transformation"


def _role(node: exp.Expr, function: str, child: exp.Expr) -> How | None:
    """The part of an operand that chooses among values and gives none itself."""
    slot = child.arg_key
    if isinstance(node, _CHOICES):
        return "condition" if slot == "this" else None
    if isinstance(node, exp.Filter):
        return "condition" if slot == "expression" else "copy"
    if isinstance(node, exp.Order):
        return "sort" if slot == "expressions" else "copy"
    if isinstance(node, exp.HavingMax):
        return "sort" if slot == "expression" else "copy"
    index, last = child.index or 0, len(node.expressions) - 1
    if isinstance(node, exp.DecodeCase):
        return "condition" if index == 0 or (index % 2 and index < last) else None
    if function == "multiif":
        return "condition" if index % 2 == 0 and index < last else None
    if isinstance(node, exp.CombinedAggFunc) and function.endswith("if"):
        return "condition" if 0 < index == last else None
    return None


def _window_keys(window: exp.Window, context: Context) -> Iterator[exp.Expr]:
    seen: set[str] = set()
    while True:
        yield from window.args.get("partition_by") or []
        yield from order.expressions if (order := window.args.get("order")) else []
        base = window.text("alias").lower()
        if base in seen or base not in context.windows:
            return
        seen.add(base)
        window = context.windows[base]
