"""The report on the steps that the search took."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from scm_cli.pages.charts import Row, bars, pages_of, tiles
from scm_cli.pages.page import Block, Table, Text, figures
from scm_cli.pages.svg import AMBER, BLUE, FAINT, GREEN, GREY, INK, LIGHT, ORANGE, PURPLE, SKY, Drawing
from scm_cli.report.search.entries import Entry, chosen_in, effect_of, is_fitted, name_of

_MOST_RELATIONS, _MOST_UNFITTED, _STEPS_A_MAP = 96, 10, 40
_STATES = {
    "selected": ("+", BLUE, True),
    "removed": ("\N{MINUS SIGN}", ORANGE, True),
    "failed": ("!", INK, True),
    "significant": ("*", SKY, False),
    "stashed": ("s", AMBER, False),
    "retested": ("r", PURPLE, False),
    "tested": ("t", LIGHT, False),
    "predicted only": ("~", FAINT, False),
    "in the model": ("", "#d3eee4", False),
}
"""The first that applies is shown."""


def path(results: Entry) -> Iterator[Block]:
    """Also of a search for the covariates of a Cox model."""
    steps = results["steps"]
    if not steps:
        return
    if rows := list(_changes(results)):
        legend = {"Added": BLUE, "Removed": ORANGE, "Untested": GREY, "Refitted": GREEN}
        legend = {label: colour for label, colour in legend.items() if any(row.colour == colour for row in rows)}
        yield from figures(
            "ofv", bars(rows, "OFV", legend), f"The OFV by step, from {results['base_ofv']:.1f} at the base."
        )
    yield from figures("steps", _maps(steps), "What became of each relation at each step; B marks a backward one.")
    yield Text("Each step", "heading")
    for number, step in enumerate(steps, 1):
        yield _step_table(number, step)


def _changes(results: Entry) -> Iterator[Row]:
    ofv = results["base_ofv"]
    for number, step in enumerate(results["steps"], 1):
        if abs(change := step["parent_ofv"] - ofv) > 0.1:
            untested = number == 1 and any(each["tier"] == "mechanistic" for each in results["final_relations"])
            label, colour = ("Mechanistic relations", GREY) if untested else ("Starting model", GREEN)
            yield Row(f"Before {number}", label, step["parent_ofv"], ofv, note=f"{change:+.1f}", colour=colour)
        ofv = step["parent_ofv"]
        if chosen := chosen_in(step):
            colour = BLUE if step["direction"] == "forward" else ORANGE
            yield Row(
                f"Step {number}", name_of(chosen), chosen["ofv"], ofv, note=f"{chosen['delta_ofv']:+.1f}", colour=colour
            )
            ofv = chosen["ofv"]


def _state(step: Entry, candidate: Entry) -> str:
    if not is_fitted(candidate):
        return "predicted only"
    if decision := {"added": "selected", "changed": "selected", "removed": "removed"}.get(candidate["decision"]):
        return decision
    if not candidate["sound"]:
        return "failed"
    if candidate["decision"] in ("significant", "stashed"):
        return str(candidate["decision"])
    return "retested" if step["retest"] else "tested"


def _maps(steps: Sequence[Entry]) -> Iterator[Drawing]:
    states: dict[str, dict[int, str]] = {}
    for number, step in enumerate(steps):
        for candidate in step["candidates"]:
            own, state = states.setdefault(name_of(candidate), {}), _state(step, candidate)
            own[number] = min(state, own.get(number, state), key=list(_STATES).index)
    for own in states.values():
        inside = False
        for number in range(len(steps)):
            inside = {"selected": True, "removed": False}.get(own.get(number, ""), inside)
            own |= {number: "in the model"} if inside and number not in own else {}

    def rank(name: str) -> tuple[int, int]:
        return min((list(_STATES).index(state), number) for number, state in states[name].items())

    names, columns = sorted(states, key=rank)[:_MOST_RELATIONS], list(range(len(steps)))
    for numbers in pages_of(columns, _STEPS_A_MAP):
        for part in pages_of([name for name in names if states[name].keys() & set(numbers)], 50):
            used = {states[name].get(number) for name in part for number in numbers}
            legend = {
                f"{mark} {state}".strip(): colour for state, (mark, colour, _) in _STATES.items() if state in used
            }
            cells = [[_STATES.get(states[name].get(number, "")) for number in numbers] for name in part]
            labels = [f"{number + 1}{'B' * (steps[number]['direction'] == 'backward')}" for number in numbers]
            yield tiles(cells, part, labels, legend)


def _step_table(number: int, step: Entry) -> Table:
    sign = -1 if step["direction"] == "forward" else 1
    fitted = sorted(
        filter(is_fitted, step["candidates"]), key=lambda each: (each["gain"] is None, sign * (each["gain"] or 0))
    )
    others = sorted(
        (each for each in step["candidates"] if not is_fitted(each)), key=lambda each: sign * each["predicted_gain"]
    )
    shown, forms = fitted + others[:_MOST_UNFITTED], Counter(map(effect_of, fitted))
    rows = [
        {
            **each,
            "relation": name_of(each)
            + f" ({each['form']}{(each['against'] and ' against ' + each['against']) or ''})"
            * bool(forms[effect_of(each)] > 1 or each["against"]),
            "predicted": None if each["predicted_gain"] is None else sign * each["predicted_gain"],
            "status": None if each["status"] in ("successful", "not-fitted") else each["status"],
        }
        for each in shown
    ]
    kind = "retest of the stash" if step["retest"] else "rejected relations" if step["for_table"] else step["direction"]
    outcome = f"{name_of(chosen)} {chosen['decision']}" if (chosen := chosen_in(step)) else "no change"
    failed = sum(each["ofv"] is None for each in fitted)
    count = f"{len(fitted) - failed} fitted" + f", {failed} failed" * bool(failed)
    caption = f"Step {number}: {step['tier']}, {kind}, from OFV {step['parent_ofv']:.2f}; {count}; {outcome}"
    caption += f"; the nearest {_MOST_UNFITTED} of {len(others)} predictions" * (len(others) > _MOST_UNFITTED)
    columns = {"Relation": "relation", "OFV": "ofv:.2f", "Change": "delta_ofv:+.2f", "Predicted": "predicted:+.1f"}
    columns |= {"df": "df", "p": "p_value:p", "Decision": "decision", "Trouble": "status"}
    return Table(None, pd.DataFrame(rows, dtype=object), caption, columns, folded=True, most_rows=500)
