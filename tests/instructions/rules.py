"""Judges a case's outcome by its recording, and by the rule that says what may differ."""

import math
import re

from formats import FLOATS, decode, elements, step

# The ISA leaves these results open, but programs can see them, so anywarp gives the H100's.
MATCHED = r"^integer/(div|rem)\.|^floats/mul\.\w+ then |^wmma/.* layout$"

# The ISA names the NaN that these give.
CANONICAL_NAN = r"\.NaN\.|\.relu\.|\.approx\.ftz\.f64"

# The true value of each approximate instruction. div.approx is defined to give zero for a
# divisor above 2**126.
FUNCTIONS = {
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
    "lg2": math.log2,
    "sqrt": math.sqrt,
    "ex2": lambda a: 2.0**a,
    "rcp": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / math.sqrt(a),
    "div": lambda a, b: a / b,
    "div.approx": lambda a, b: a / b if abs(b) <= 2.0**126 else 0.0,
}


def is_near_truth(rule, kind, got, operands):
    """Whether an approximate instruction's result is within the bound of the true value."""
    if rule.get("ftz"):
        smallest = FLOATS[kind].smallest_normal
        operands = [0.0 if abs(x) < smallest else x for x in operands]
        if 0 < abs(got) < smallest:
            return False
    if not all(math.isfinite(x) and x != 0 for x in operands):
        return False
    try:
        truth = FUNCTIONS[rule["function"]](*operands)
    except (ValueError, OverflowError):
        return False
    if not math.isfinite(truth):
        return False
    bound = max(
        rule.get("ulp", 0) * step(kind, truth),
        rule.get("absolute", 0),
        rule.get("relative", 0) * abs(truth),
    )
    return abs(got - truth) <= bound + step(kind, truth) / 2


def holds(case, register, row, got, recorded):
    """Whether a value that differs from the recorded one is still right."""
    rule, declared = case.get("rule", {}), register.split(":")[1]
    is_free = rule.get("free") == "all" or row in rule.get("free", ())
    if is_free and not re.search(MATCHED, case["name"]):
        return True
    for part, ((kind, ours), (_, theirs)) in enumerate(
        zip(elements(declared, got), elements(declared, recorded), strict=True)
    ):
        if ours == theirs:
            continue
        if kind not in FLOATS:
            return False
        ours, theirs = decode(kind, ours), decode(kind, theirs)
        if math.isnan(ours) and math.isnan(theirs):
            if re.search(CANONICAL_NAN, case["name"]):
                return False
            continue
        if rule.get("ftz") and theirs == 0 and abs(ours) == FLOATS[kind].smallest_normal:
            continue
        if "function" in rule:
            operands = [
                decode(*elements(declared, column[row])[part]) for column in case["inputs"].values()
            ]
            if not is_near_truth(rule, kind, ours, operands):
                return False
        elif not ("distance" in rule and abs(ours - theirs) <= rule["distance"]):
            return False
    return True


def judge(case, outcome):
    """Returns `identical`, `allowed`, `wrong` or `refused`, and a line that explains it."""
    if "error" in outcome or "error" in case:
        got, recorded = outcome.get("error", "results"), case.get("error", "results")
        if got.split()[-1] == recorded.split()[-1]:
            return "identical", ""
        is_refusal = re.search(r" (500|801)$", got)
        return "refused" if is_refusal else "wrong", f"got {got}, recorded {recorded}"
    results = outcome["results"]
    different = [
        (register, row, got, recorded)
        for register, column in case["results"].items()
        for row, (got, recorded) in enumerate(zip(results[register], column, strict=True))
        if got != recorded
    ]
    if not different:
        return "identical", ""
    wrong = [difference for difference in different if not holds(case, *difference)]
    register, row, got, recorded = (wrong or different)[0]
    operands = " ".join(
        f"{name.split(':')[0]}={column[row]:#x}"
        for name, column in list(case["inputs"].items())[:5]
        if row < len(column)
    )
    return "wrong" if wrong else "allowed", (
        f"{len(wrong or different)} values; in row {row} ({operands}) "
        f"{register} is {got:#x}, recorded {recorded:#x}"
    )
