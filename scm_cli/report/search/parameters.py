"""The estimates of the base and the final model, side by side."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.nonmem.labels import eta_owners, theta_comments
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import RunResult
from scm_cli.report.search.entries import Entry, name_of

COLUMNS = ["parameter", "label", "base", "base_se", "final", "se", "rse_percent", "base_shrinkage", "final_shrinkage"]


@dataclass(frozen=True, eq=False)
class Fit:
    run: RunResult
    etas: Floats | None
    """[subject, ETA]"""

    def shrinkage(self, eta: int) -> float:
        """In per cent, of the standard deviation."""
        variance = self.run.estimates.get(f"OMEGA({eta + 1},{eta + 1})", 0)
        if self.etas is None or variance <= 0 or len(self.etas) < 2:
            return math.nan
        return 100 * (1 - float(self.etas[:, eta].std(ddof=1)) / math.sqrt(variance))


def parameter_table(
    model: Model, relations: list[Entry], base: Fit, final: Fit, base_errors: Mapping[str, float]
) -> pd.DataFrame:
    labels = {f"THETA{number}": text for number, text in enumerate(theta_comments(model), 1)}
    labels |= {
        f"THETA{number}": name_of(each) + " (fixed)" * each["fixed"] for each in relations for number in each["thetas"]
    }
    owners, own = eta_owners(model), {*model.initial.labels(), *labels}
    rows = []
    for name in sorted(own & final.run.estimates.keys(), key=_place):
        value, error, shrinkage = final.run.estimates[name], final.run.standard_errors.get(name), [math.nan] * 2
        kind, *places = _place(name)
        if kind and not value:
            continue
        if kind == 1:
            labels[name] = " and ".join(filter(None, (owners[place - 1] for place in dict.fromkeys(places))))
            shrinkage = [fit.shrinkage(places[0] - 1) for fit in (base, final)] if places[0] == places[1] else shrinkage
        before = base.run.estimates.get(name) if kind or places[0] <= len(model.thetas) else None
        relative = 100 * error / abs(value) if error and value else None
        rows.append([name, labels.get(name, ""), before, base_errors.get(name), value, error, relative, *shrinkage])
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float))


def _place(label: str) -> tuple[int, ...]:
    return ["THETA", "OMEGA", "SIGMA"].index(label[:5]), *map(int, re.findall(r"\d+", label))
