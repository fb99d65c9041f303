"""Decisions that could easily have gone the other way."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.covariates.scope import HIGH_CORRELATION
from scm_cli.report.search.effects import last_tests
from scm_cli.report.search.entries import Entry, chosen_in, effect_of, is_fitted, key_of, name_of

NEAR = 2.0
"""In OFV. It is what one coefficient costs in Akaike's criterion."""
Call = tuple[str, str, int, str]


def close_calls(
    results: Entry, correlations: pd.DataFrame, ids: Floats, ofvs: Callable[[str], Floats | None]
) -> pd.DataFrame:
    """`ofvs` gives each subject's share of the OFV of the fit in a folder."""
    final = {key_of(each) for each in results["final_relations"]}
    tests = [
        (number, step, each)
        for number, step in enumerate(results["steps"], 1)
        for each in step["candidates"]
        if key_of(each) in final and is_fitted(each) and each["gain"] is not None and not each["against"]
    ]
    calls = [*_rivals(results, correlations)]
    for number, step, test in {key_of(each[2]): each for each in tests}.values():
        calls += _narrow(number, test, "kept")
        calls += _driven(number, step, test, _needed(results, step, test), ids, ofvs)
    for number, test in last_tests(results):
        calls += _narrow(number, test, "left out")
    return pd.DataFrame(sorted(calls, key=lambda call: call[2]), columns=["kind", "relation", "step", "finding"])


def _rivals(results: Entry, correlations: pd.DataFrame) -> Iterator[Call]:
    final = set(map(effect_of, results["final_relations"]))
    for number, step in enumerate(results["steps"], 1):
        winner = chosen_in(step)
        if not winner or winner["decision"] != "added" or effect_of(winner) not in final:
            continue
        for rival in step["candidates"]:
            same = effect_of(rival) == effect_of(winner)
            if rival is winner or (effect_of(rival) in final and not same):
                continue
            fitted = is_fitted(rival)
            if (gain := rival["gain"] if fitted else rival["predicted_gain"]) is None:
                continue
            name = f"The {rival['form']} form" if same else name_of(rival)
            gains = f"{'gains' if fitted else 'was predicted to gain'} {gain:.1f}, against {winner['gain']:.1f}"
            other = rival["covariate"] != winner["covariate"] and rival["parameter"] == winner["parameter"]
            r = float(correlations.at[winner["covariate"], rival["covariate"]])  # type: ignore[arg-type]
            if other and r > HIGH_CORRELATION and gain > winner["gain_needed"]:
                yield "stand-in", name_of(winner), number, f"{name} {gains}, and the two correlate (|r| = {r:.2f})"
            elif fitted and gain > winner["gain"] - NEAR:
                yield "near tie", name_of(winner), number, f"{name} {gains}"


def _narrow(number: int, test: Entry, fate: str) -> Iterator[Call]:
    if test["gain_needed"] is not None and abs(test["gain"] - test["gain_needed"]) < min(NEAR, test["gain_needed"] / 3):
        finding = f"It is {fate} with a gain of {test['gain']:.1f}, where {test['gain_needed']:.1f} is needed"
        yield "near the threshold", name_of(test), number, finding


def _needed(results: Entry, step: Entry, test: Entry) -> float:
    """To end in the final model. A guided search may have kept it without fitting its removal."""
    goals = [
        each["gain_needed"]
        for other in results["steps"]
        for each in other["candidates"]
        if other["tier"] == step["tier"] and each["df"] == test["df"] and is_fitted(each)
    ]
    return max(filter(None, goals), default=0.0)


def _driven(
    number: int, step: Entry, test: Entry, needed: float, ids: Floats, ofvs: Callable[[str], Floats | None]
) -> Iterator[Call]:
    """They do if the rest gain too little, or less than half: a refit without them would lower that further."""
    parent, own = ofvs(step["parent_folder"]), ofvs(test["folder"])
    if parent is None or own is None or test["gain"] < needed:
        return
    gains = (parent - own) * (1 if step["direction"] == "forward" else -1)
    order = np.argsort(-gains, kind="stable")
    for count in (1, 2):
        if (left := test["gain"] - gains[order[:count]].sum()) < max(needed, test["gain"] / 2):
            who = "ID" + "s" * (count > 1) + " " + " and ".join(f"{each:.14g}" for each in ids[order[:count]])
            finding = f"Without {who} it gains {left:.1f} of its {test['gain']:.1f}, where {needed:.1f} is needed"
            yield "one subject" if count == 1 else "two subjects", name_of(test), number, finding
            return
