"""Syntax trees from LaTeX formulas. What has two conventional readings raises an error."""

from collections.abc import Sequence
from dataclasses import replace

from combband.prover.syntax.clauses import (
    GENERATED_INDEX,
    Chain,
    build_formulas,
    generalise_ellipsis,
    make_integer_range_node,
)
from combband.prover.syntax.functions import make_call_node, require_function_key
from combband.prover.syntax.index_ranges import build_index_ranges
from combband.prover.syntax.latex_ambiguities import (
    find_scope_end,
    validate_argument_scope,
    validate_binder_argument,
    validate_braces,
    validate_index_scope,
    validate_juxtaposition,
)
from combband.prover.syntax.latex_grammar import ParseTree, parse_latex_tree
from combband.prover.syntax.latex_structure import (
    Factor,
    Operand,
    get_bracket_kind,
    get_only_descendant,
    split_factor,
)
from combband.prover.syntax.syntax_tree import (
    BINDERS,
    SYMBOLS,
    NestingCounter,
    Node,
    Span,
    make_integer_node,
    parse_decimal,
    validate_length,
)

_NUMBER_SETS = {"R": ("real", ""), "Z": ("integer", ""), "N": ("integer", ">=")}
_GREEK_FUNCTIONS = ("Phi", "Gamma")
_GROUPING_BRACKETS = ("()", "[]", r"\{\}", "{}")
_BRACKET_FUNCTIONS = {"||": "abs", "floorfloor": "floor", "ceilingceiling": "ceiling"}


def _make_product_node(operands: Sequence[Operand]) -> Node:
    span = operands[0].span.extend_to(operands[-1].span)
    nodes = [Node("divide", a.span, (a.node,)) if a.operator == "/" else a.node for a in operands]
    return _combine_nodes("multiply", nodes, span)


def _combine_nodes(kind: str, nodes: list[Node], span: Span) -> Node:
    """Return the "add" or "multiply" of `nodes`, with `a_1 + ... + a_n` as a sum or a product."""
    if "ellipsis" in (kinds := [a.kind for a in nodes[:-1]]):
        gap = kinds.index("ellipsis")
        stems = [[a.value for a in node.iterate_nodes() if a.kind in SYMBOLS][:1] for node in nodes]
        start = next((k for k in range(gap) if stems[k] == stems[gap + 1]), 0)
        parts = generalise_ellipsis(nodes[start:gap], nodes[gap + 1])
        binder = Node("sum" if kind == "add" else "product", span, parts, GENERATED_INDEX)
        return _combine_nodes(kind, [*nodes[:start], binder, *nodes[gap + 2 :]], span)
    return Node(kind, span, tuple(nodes)) if nodes[1:] else nodes[0]


def _make_fraction_node(kind: str, span: Span, top: Node, bottom: Node) -> Node:
    if kind == "choose":
        return make_call_node("binomial", span, top, bottom)
    return Node("multiply", span, (top, Node("divide", bottom.span, (bottom,))))


class _LatexReader(NestingCounter):
    # ---- Lists and comparisons ----

    def read_chains(self, tree: ParseTree) -> list[Chain]:
        """Return the chains of a "list" rule, each with the strongest separator before it."""
        chains, separator = [], ""
        for part in tree.children:
            if part.kind == "SEPARATOR":
                if separator in ("", ",", "gap", "and") and (part.value != "," or not separator):
                    separator = part.value
                continue
            relations = [a.value for a in part.children[1::2]]
            operands = [
                self.read_set(a) if relation == "in" else self.read_infix(a)
                for relation, a in zip(["", *relations], part.children[::2], strict=True)
            ]
            for middle in part.children[2:-1:2]:
                if any(a.value in ("min", "max") for a in middle.children):
                    raise middle.span.build_ambiguity_error(
                        "a minimum or maximum, in brackets", r"a connective such as \land"
                    )
            chains.append(Chain(separator, operands, relations))
            separator = ""
        return chains

    def read_items(self, bracket: ParseTree) -> list[Node]:
        """Return the comma-separated expressions in `bracket`."""
        if len(bracket.children) == 2:
            raise bracket.span.build_error("expected a term in the brackets.")
        with self.enter_level():
            chains = self.read_chains(bracket.children[1])
        for position, chain in enumerate(chains):
            if chain.relations or chain.separator != ("," if position else ""):
                raise chain.span.build_error(f"expected a term, but found {chain.span}.")
        return [chain.operands[0] for chain in chains]

    def read_set(self, tree: ParseTree) -> Node:
        """Return the set that an "infix" rule or a part of one denotes."""
        if tree.kind == "infix" and [a.value for a in tree.children[1::2]] == ["setminus"]:
            return Node("set_difference", tree.span, tuple(map(self.read_set, tree.children[::2])))
        factor = split_factor(get_only_descendant(tree, "factor"))
        base, span, brackets = factor.base, factor.span, get_bracket_kind(factor.base)
        if brackets == "{}" and base.children[2:] and base.span == span:
            with self.enter_level():
                return self.read_set(get_only_descendant(base.children[1], "infix"))
        subscript = factor.subscript and self.read_argument(factor.subscript)
        if base.kind == "SET" and (not subscript or (base.value, subscript.value) == ("N", 0)):
            sort, relation = _NUMBER_SETS[base.value]
            for postfix in factor.postfixes:
                is_real = sort == "real"
                relations = {"+": ">=" if is_real else ">", ">": ">", ">=": ">="}
                relations |= {"star": ">" if base.value == "N" else "!="}
                relations |= {} if is_real else {">=1": ">"}
                if postfix not in relations or factor.postfixes[1:]:
                    return Node("unknown_set", span)
                relation = relations[postfix]
            node = Node("number_set", span, value=(sort, relation))
        elif subscript or factor.postfixes or not brackets:
            return Node("unknown_set", span)
        elif (items := self.read_items(base)) and brackets == r"\{\}":
            node = make_integer_range_node(items) or Node("finite_set", span, tuple(items))
        elif len(items) == 2 and brackets in ("()", "(]", "[)", "[]"):
            node = Node("interval", span, tuple(items), brackets)
        elif len(items) == 1 and brackets == "[]":
            node = Node("integer_range", span, (make_integer_node(1, span), items[0]))
        else:
            return Node("unknown_set", span)
        if factor.superscript:
            return Node("set_power", span, (node, self.read_argument(factor.superscript)))
        return node

    # ---- Sums and products ----

    def read_infix(self, tree: ParseTree) -> Node:
        r"""Return the expression of sums joined by \wedge, \vee, \over or \choose."""
        parts, operators = tree.children[::2], tree.children[1::2]
        nodes = [self.read_sum(part) for part in parts]
        if not operators:
            return nodes[0]
        name, sign = operators[0].value, operators[0].span
        if name in ("over", "choose") and len(parts) == 2:
            return _make_fraction_node(name, tree.span, *nodes)
        if name not in ("min", "max") or any(a.value != name for a in operators):
            raise operators[-1].span.build_error(f"{operators[-1].span} needs brackets here.")
        if any(len(part.children) > 1 for part in parts):
            raise tree.span.build_ambiguity_error(
                f"({parts[0].span}) {sign} ({parts[1].span})",
                f"that {sign} binds more tightly than + and -",
            )
        return make_call_node(name, tree.span, *nodes)

    def read_sum(self, tree: ParseTree) -> Node:
        """Return the expression of a "sum" rule."""
        terms: list[Node] = []
        open_binders: list[Node] = []
        is_negative = False
        for part in tree.children:
            if part.kind == "SIGN":
                is_negative ^= part.value == "-"
                continue
            validate_braces(part, len(tree.children) > 1)
            term = _make_product_node(self.read_operands(list(reversed(part.children))))
            validate_index_scope(open_binders, term)
            open_binders += _list_final_binders(term)
            terms.append(Node("negate", term.span, (term,)) if is_negative else term)
            is_negative = False
        return _combine_nodes("add", terms, tree.span)

    def read_operands(self, pending: list[ParseTree]) -> list[Operand]:
        """Consume the reversed children of a "product" rule, and return its operands."""
        operands: list[Operand] = []
        while pending:
            operator = pending.pop().value if operands and pending[-1].kind == "OPERATOR" else ""
            sign = pending.pop().value if pending[-1].kind == "SIGN" else "+"
            tree, start = pending[-1], pending[-1].span
            if operands and not operator and tree.kind == "factor":
                validate_juxtaposition(operands, tree)
            first, *rest = self.read_application(pending)
            span = start.extend_to(first.span)
            node = Node("negate", span, (first.node,)) if sign == "-" else first.node
            operands += [Operand(operator, node, span), *rest]
        return operands

    # ---- Functions and operators with an index ----

    def read_application(self, pending: list[ParseTree]) -> list[Operand]:
        """Consume one factor with its arguments. Factors after the scope of a sum follow it."""
        if (tree := pending.pop()).kind != "factor":
            raise tree.span.build_error(f"expected a term, but found {tree.span}.")
        factor = split_factor(tree)
        kind, name = factor.base.kind, factor.base.value
        following = split_factor(pending[-1]) if pending and pending[-1].kind == "factor" else None
        is_called = following and get_bracket_kind(following.base) in ("()", "[]")
        if kind == "SYMBOL" and name in _GREEK_FUNCTIONS and is_called and not factor.subscript:
            kind = "FUNCTION"
        if kind not in ("FUNCTION", "BINDER"):
            return [Operand("", self.read_factor(factor), tree.span)]
        with self.enter_level():
            if kind == "FUNCTION":
                name = require_function_key(name, tree.span)
            if not following or factor.postfixes:
                raise tree.span.build_error(f"{tree.span} needs an argument.")
            if kind == "BINDER" or (name in ("min", "max") and factor.subscript):
                binder = {"min": "minimum", "max": "maximum"}.get(name, name)
                return self.read_binder(binder, factor, pending)
            return self.read_call(name, factor, pending)

    def read_call(self, name: str, head: Factor, pending: list[ParseTree]) -> list[Operand]:
        r"""Return a call such as \log_2^3 x, and the factors that its argument's scope excludes."""
        argument, rest = split_factor(pending[-1]), list[Operand]()
        brackets, outer = get_bracket_kind(argument.base), None
        if brackets in _GROUPING_BRACKETS:
            span = head.span.extend_to(pending.pop().span)
            arguments, outer = self.read_items(argument.base), argument
            if (
                argument.superscript
                and name in ("log", "ln")
                and (brackets == "{}" or arguments[0].kind not in (*SYMBOLS, "number"))
            ):
                raise span.build_ambiguity_error(
                    f"({head.span}{argument.base.span})^{argument.superscript.span}",
                    f"{head.span}({argument.span})",
                )
        else:
            first, *rest = self.read_application(pending)
            arguments, span = [first.node], head.span.extend_to(first.span)
            validate_argument_scope(head, first, pending)
            validate_binder_argument(head, first)
        if head.subscript and name != "log":
            raise head.span.build_error(f"{head.base.span} takes no subscript.")
        if name == "log" and len(arguments) > 1:
            raise span.build_error(r"\log takes one argument; write the base as a subscript.")
        bases = [self.read_argument(head.subscript)] if head.subscript else []
        node = make_call_node(name, span, *arguments, *bases)
        if head.superscript:
            exponent = self.read_argument(head.superscript)
            if exponent.kind == "negate" and exponent.children[0].value == 1:
                raise head.span.build_ambiguity_error("the inverse function", "the reciprocal")
            node = Node("power", span, (node, exponent))
        return [Operand("", self.apply_scripts(node, outer) if outer else node, span), *rest]

    def read_binder(self, kind: str, head: Factor, pending: list[ParseTree]) -> list[Operand]:
        """Return a sum, product or maximum over the rest of the term, and what follows it."""
        if not head.subscript:
            raise head.span.build_error(f"{head.span} needs an index.")
        is_braced = get_bracket_kind(head.subscript) == "{}" and head.subscript.children[2:]
        chains = (
            self.read_chains(head.subscript.children[1])
            if is_braced
            else [Chain("", [self.read_argument(head.subscript)], [])]
        )
        upper_limit = head.superscript and self.read_argument(head.superscript)
        operands = self.read_operands(pending)
        ranges = build_index_ranges(kind, chains, upper_limit, [a.node for a in operands])
        end = find_scope_end(kind, head.span, ranges, operands)
        span, node = head.span.extend_to(operands[end - 1].span), _make_product_node(operands[:end])
        for index, limits in reversed(ranges):
            node = Node(kind, span, (node, *limits), index)
        return [Operand("", node, span), *operands[end:]]

    # ---- Factors ----

    def read_factor(self, factor: Factor) -> Node:
        """Return an atom with its subscript, superscript and postfixes."""
        node = self.read_atom(factor.base)
        is_symbol = (
            factor.base.kind in ("SYMBOL", "accent") or get_bracket_kind(factor.base) == "{}"
        )
        labels = [a for a in factor.postfixes if a in ("star", "prime") or a[0] == "_"]
        if is_symbol and node.kind in (*SYMBOLS, "constant") and (labels or factor.subscript):
            name = "_".join([node.value, *(label.lstrip("_") for label in labels)])
            subscripts = (*node.children, *self.read_subscripts(factor.subscript))
            node = Node("subscripted" if subscripts else "name", factor.span, subscripts, name)
            postfixes = [a for a in factor.postfixes if a not in labels]
            factor = factor._replace(subscript=None, postfixes=postfixes)
        if node.kind in SYMBOLS and is_symbol and factor.superscript:
            exponent = get_only_descendant(factor.superscript, through_braces=True)
            is_word = exponent.kind == "SYMBOL" and exponent.value[1:] and "{" in str(exponent.span)
            if is_word or (
                get_bracket_kind(exponent) == "()"
                and (get_only_descendant(exponent.children[1]).kind in ("SYMBOL", "NUMBER"))
            ):
                raise factor.span.build_ambiguity_error("a power", "an upper index or label")
        return self.apply_scripts(node, factor)

    def read_subscripts(self, tree: ParseTree | None) -> list[Node]:
        """Return the comma-separated items of a subscript."""
        if tree is None:
            return []
        return (
            self.read_items(tree) if get_bracket_kind(tree) == "{}" else [self.read_argument(tree)]
        )

    def apply_scripts(self, node: Node, factor: Factor) -> Node:
        """Return `node` with the factorial, positive part and exponent of `factor`."""
        if factor.subscript:
            raise factor.subscript.span.build_error("only a variable may have a subscript.")
        exponent = factor.superscript and self.read_argument(factor.superscript)
        if exponent and factor.is_factorial_last:
            node, exponent = Node("power", factor.span, (node, exponent)), None
        if factor.postfixes == ["!"]:
            node = make_call_node("factorial", factor.span, node)
        elif factor.postfixes == ["+"] and get_bracket_kind(factor.base) in ("()", "[]"):
            node = make_call_node("max", factor.span, node, make_integer_node(0, factor.span))
        elif factor.postfixes:
            raise factor.span.build_error(f"the notation {factor.span} is not supported.")
        return Node("power", factor.span, (node, exponent)) if exponent else node

    def read_argument(self, tree: ParseTree) -> Node:
        """Return the argument of a script, a root or a fraction, which TeX takes as one token."""
        if tree.kind == "NUMBER" and len(tree.value) > 1:
            raise tree.span.build_ambiguity_error(
                f"{{{tree.span}}}", f"{{{tree.value[0]}}} {tree.value[1:60]}, as TeX prints it"
            )
        return self.read_atom(tree)

    def read_atom(self, tree: ParseTree) -> Node:
        """Return a token, or a bracket, fraction, root or accent."""
        span, parts = tree.span, tree.children
        match tree.kind:
            case "NUMBER":
                return Node("number", span, value=parse_decimal(tree.value))
            case "SYMBOL":
                return Node(
                    "constant" if tree.value in ("e", "pi") else "name", span, value=tree.value
                )
            case "ATOM":
                return Node(tree.value, span)
            case "bracket":
                brackets, (inner, *others) = get_bracket_kind(tree), self.read_items(tree)
                if brackets in _BRACKET_FUNCTIONS:
                    return make_call_node(_BRACKET_FUNCTIONS[brackets], span, inner, *others)
                if brackets not in _GROUPING_BRACKETS:
                    raise parts[-1].span.build_error(
                        f"{parts[-1].span} does not match {parts[0].span}."
                    )
                if others:
                    raise span.build_error(f"expected a term, but found the list {span}.")
                # A closed sum is wrapped, so that its scope is not taken to be open.
                return (
                    Node("add", span, (inner,))
                    if brackets != "{}" and _list_final_binders(inner)
                    else inner
                )
            case "fraction" | "root" | "accent":
                with self.enter_level():
                    return self.read_command(tree)
        raise span.build_error(f"expected a term, but found {span}.")

    def read_command(self, tree: ParseTree) -> Node:
        """Return a fraction, a root or an accented variable."""
        span, (command, *parts) = tree.span, tree.children
        operand = self.read_argument(parts[-1])
        if tree.kind == "fraction":
            return _make_fraction_node(command.value, span, self.read_argument(parts[0]), operand)
        if tree.kind == "accent":
            if operand.kind not in (*SYMBOLS, "constant"):
                raise span.build_error("only a variable may have an accent.")
            kind = "name" if operand.kind == "constant" else operand.kind
            return replace(operand, kind=kind, span=span, value=operand.value + command.value)
        if len(parts) == 1:
            return make_call_node("sqrt", span, operand)
        degree = self.read_atom(ParseTree("bracket", "", span, tuple(parts[:3])))
        exponent = _make_fraction_node("over", span, make_integer_node(1, span), degree)
        return Node("power", span, (operand, exponent))


def _list_final_binders(node: Node) -> list[Node]:
    """Return the sums, products and maxima whose scope extends to the end of `node`."""
    if node.kind in BINDERS:
        return [node, *_list_final_binders(node.children[0])]
    return _list_final_binders(node.children[-1]) if node.kind in ("negate", "multiply") else []


def parse_latex_chains(text: str) -> list[Chain]:
    """Return the chains of comparisons in `text`, or raise ParseError."""
    validate_length(text)
    return _LatexReader().read_chains(parse_latex_tree(text))


def parse_latex_formulas(text: str, notes: list[str]) -> list[Node]:
    """Return the syntax trees of the formulas in `text`, and append any warning to `notes`."""
    return build_formulas(parse_latex_chains(text), notes)
