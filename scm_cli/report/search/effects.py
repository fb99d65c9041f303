"""The size of each effect at telling values of its covariate, with a confidence interval."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.covariates.features import slopes_of, term_of
from scm_cli.relations import SAME_OFV
from scm_cli.report.search.entries import RELATION, Entry, effect_of, is_fitted, key_of
from scm_cli.search.significance import Z_95

_PLAIN_GAIN = 0.5
"""From this gain in OFV on, its error from the fits' convergence is too small to matter to an interval."""
COLUMNS = [*RELATION, "tier", "selected", "step", "at", "value", "reference", "scale", "ratio", "lower", "upper"]


def sound_tests(results: Entry) -> Iterator[tuple[int, dict[str, Any]]]:
    """Those against no effect, with their steps' numbers; within a step, the strongest last."""
    for number, step in enumerate(results["steps"], 1):
        tests = [each for each in step["candidates"] if is_fitted(each) and each["sound"] and not each["against"]]
        yield from ((number, each) for each in sorted(tests, key=lambda each: each["gain"]))


def last_tests(results: Entry) -> list[tuple[int, dict[str, Any]]]:
    """Of each effect that was fitted and is not in the final model."""
    final = set(map(effect_of, results["final_relations"]))
    found = {effect_of(test): (number, test) for number, test in sound_tests(results)}
    return [test for effect, test in found.items() if effect not in final]


def needs_curvature(test: Entry) -> bool:
    return bool(test["df"] > 1 or test["gain"] < _PLAIN_GAIN)


def effects_table(results: Entry, subjects: pd.DataFrame) -> pd.DataFrame:
    """`interval` says where each one comes from."""
    scope = {key_of(each): each | {"rank": rank} for rank, each in enumerate(results["scope"])}
    covariates = {each["name"]: each for each in results["covariates"]}
    rejected = sorted(last_tests(results), key=lambda test: scope[key_of(test[1])]["rank"])
    gains = {key_of(test): test["gain"] for _, test in sound_tests(results)}
    rows = []
    for step, entry in [
        *((None, {"gain": gains.get(key_of(each), 0), **each}) for each in results["final_relations"]),
        *rejected,
    ]:
        relation, covariate = scope[key_of(entry)], covariates[entry["covariate"]]
        points = _points(covariate, entry["level"], subjects[covariate["name"]])
        values = np.array([value for _, value in points], dtype=float)
        term, error, source = _size(relation, entry, values, covariate["reference"], in_model=step is None)
        with np.errstate(over="ignore"):
            ratios = np.exp([term, term - Z_95 * error, term + Z_95 * error]).T.tolist()
        for (at, value), sizes in zip(points, ratios, strict=True):
            where = [step, at, value, covariate["reference"], "odds" if relation["scale"] == "logit" else "value"]
            rows.append([*key_of(entry), relation["tier"], step is None, *where, *sizes, source])
    return pd.DataFrame(rows, columns=[*COLUMNS, "interval"]).astype({"step": "Int64", "selected": bool})


def _points(covariate: Entry, level: float | None, values: "pd.Series[float]") -> list[tuple[str, float]]:
    if covariate["kind"] == "continuous":
        return [(f"{share}th percentile", float(f"{values.quantile(share / 100):.3g}")) for share in (5, 95)]
    others = [each["level"] for each in covariate["levels"] if each["level"] != covariate["reference"]]
    return [("level", each) for each in (others if level is None else [level])]


def _size(
    relation: Entry, entry: Entry, values: Floats, reference: float, in_model: bool
) -> tuple[Floats, Floats, str]:
    """The logarithm of the ratio to the reference at each value, its standard error, and the source of that."""
    columns, unknown = {relation["covariate"]: np.append(values, reference)}, np.full(len(values), math.nan)

    def term(coefficients: list[float]) -> Floats | None:
        found = term_of(relation["code"], relation["factor"], relation["scale"] != "factor", coefficients, columns)
        return None if found is None else found[:-1] - found[-1]

    if (size := term(entry["estimates"])) is None:
        return unknown, unknown, ""
    if relation["df"] == 0:
        return size, unknown, "fixed"
    if matrix := entry.get("covariance") or entry.get("curvature"):
        # The curvature of a relation that is out is that of its term at no effect.
        at = entry["estimates"] if in_model or entry["delta_ofv"] == entry["gain"] else [0.0] * len(matrix)
        if (slopes := slopes_of(term, at, 1e-4 * np.sqrt(np.abs(np.diag(matrix))) + 1e-12)) is not None:
            error = np.sqrt(np.abs(np.einsum("vi,ij,vj->v", slopes, matrix, slopes)))
            return size, error, "covariance step" if entry.get("covariance") else "curvature"
    if relation["df"] == 1 and entry["gain"] > SAME_OFV:
        return size, np.abs(size) / math.sqrt(entry["gain"]), "likelihood ratio"
    return size, unknown, ""
