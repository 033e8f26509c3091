"""What a formula waits for, as in `eventually goal`, can be true at an instant without anything having happened."""

from specs.expressions.tree import CONNECTIVES, Expression, Operation, Window

_TRUE = Operation("true", ())
_SOMETIME, _THROUGHOUT = ("eventually", "once", "until", "unless", "since"), ("always", "historically")


def _and(*parts: Expression) -> Operation:
    return Operation("and", parts)


def witnessed(formula: Expression, dense: bool, positive: bool = True, awaited: bool = False) -> Expression:
    """The formula, with its goals met neither for want of a past before the trace nor by a trigger that is off.

    `positive`: the whole formula needs this part true, not false. `awaited`: a single instant of that is enough.
    """
    assert isinstance(formula, Operation)
    operator, operands, window = formula.operator, formula.operands, formula.window
    if operator in ("rise", "fall"):
        return _and(formula, Operation("s_prev", (_TRUE,))) if awaited and positive else formula
    if operator in ("iff", "xor", "true", "false") or operator not in (*CONNECTIVES, *_SOMETIME, *_THROUGHOUT):
        return formula
    if operator in CONNECTIVES:
        if operator == "implies" and awaited and positive:
            return witnessed(_and(*operands), dense, positive, awaited)
        signs = [positive != (operator in ("not", "implies")), *[positive] * (len(operands) - 1)]
        parts = (witnessed(part, dense, sign, awaited) for part, sign in zip(operands, signs, strict=True))
        return Operation(operator, tuple(parts))
    sometime = (operator in _SOMETIME) == positive
    held = (witnessed(part, dense, positive) for part in operands[:-1])
    whole = Operation(operator, (*held, witnessed(operands[-1], dense, positive, sometime)), window)
    if not (awaited and not sometime and operator in ("historically", "once") and window and window.high):
        return whole
    covered = Operation("once", (_TRUE,), Window(window.high, window.high if dense else None, window.unit))
    return _and(whole, covered) if positive else Operation("implies", (covered, whole))
