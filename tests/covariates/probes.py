"""Renders candidates, and reads their variables off."""

import re

from scm_cli.covariates.candidate import Estimates
from scm_cli.workflow.fit import fit_file
from tests.support import read_table


def render(problem, relations, start=None, options=None):
    return problem.renderer.render(frozenset(relations), start, "trial.csv", "model", options)


def values(folder, text, name):
    """A variable at each record, from a control stream that is made to do nothing but tabulate it."""
    kept = re.sub(r"(?m)^\$(EST|COV|TAB).*", "", text)
    (folder / "probe.mod").write_text(f"{kept}\n$TABLE {name} NOAPPEND FORMAT=s1PE24.16 FILE=probe\n")
    fit_file(folder / "probe.mod")
    return read_table(folder / "probe")[name].to_numpy()


def with_coefficients(problem, relation, coefficients):
    return render(problem, [relation], Estimates(problem.model.initial, {relation: coefficients}))
