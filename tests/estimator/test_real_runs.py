"""The built-in estimator against real NONMEM runs. docs/validation.md explains the exceptions."""

from pathlib import Path

import numpy as np
import pytest

from scm_cli.estimator.fit import fit_model
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.results import read_individuals, read_run
from scm_cli.workflow.fit import FitOptions, fit_file
from tests.support import REFERENCE, needs_reference, read_table, reference_rows

pytestmark = needs_reference
RUNS = REFERENCE / "nonmem" / "runs"
CASES = reference_rows("nonmem/runs/index.csv")
SLOW = ("tmdd-advan13", "r2comp-advan13-pkpd")
"""benchmarks/agreement.py fits these."""


def cases(keep):
    return pytest.mark.parametrize("case", [case for case in CASES if keep(case)], ids=lambda case: case["case"])


def run(case, out, evaluate):
    folder = RUNS / case["case"]
    return read_run(fit_file(folder / case["control"], out, FitOptions(folder / case["ext"] if evaluate else None))[0])


@cases(lambda case: case["ofv"] and case["ext"])
def test_the_ofv_and_residuals_at_nonmems_estimates(tmp_path, case):
    ours, folder = run(case, tmp_path, evaluate=True), RUNS / case["case"]
    tolerance = 0.1 if "$DES" in case["features"] or "LAPLACE" in case["method"] else 0.01
    if case["phi"]:
        shares = read_individuals(tmp_path / f"{Path(case['control']).stem}.phi").ofv
        np.testing.assert_allclose(shares, read_individuals(folder / case["phi"]).ofv, atol=tolerance)
    # That listing's OFV is not the sum of its own .phi.
    if case["case"] != "loq-m3-laplace":
        assert ours.ofv == pytest.approx(float(case["ofv"]), abs=tolerance)
    for name in filter(None, case["tables"].split(";")):
        mine, theirs = read_table(tmp_path / name), read_table(folder / name).dropna(how="all")
        for label in {"PRED", "RES", "WRES", "CWRES", "CWRESI", "CIWRES", "CPRED"} & set(mine):
            values, expected = (table.to_numpy()[:, list(table).index(label)] for table in (mine, theirs))
            # Where one subject's predictions span 7 decades, NONMEM's square root of their variance loses its digits.
            ids = theirs.get("ID", 0 * expected)
            spread = (
                theirs.groupby(ids).PRED.transform(lambda p: p.min() / p.max()) if "example2" in case["case"] else 1
            )
            kept = np.broadcast_to(spread > 1e-7, expected.shape)
            np.testing.assert_allclose(values[kept], expected[kept], atol=0.01, rtol=1e-3, err_msg=f"{name} {label}")


@cases(lambda case: case["ofv"] and case["case"] not in SLOW)
def test_a_fit_from_the_initial_values_is_as_good_as_nonmems(tmp_path, case):
    assert run(case, tmp_path, evaluate=False).ofv < float(case["ofv"]) + 0.1


@cases(
    lambda case: case["case"].startswith(("pheno-focei", "pheno-fo", "acop", "phase1", "tutorial", "pmixture", "oral"))
)
def test_standard_errors(tmp_path, case):
    expected = read_run(RUNS / case["case"] / case["lst"]).standard_errors
    assert run(case, tmp_path, evaluate=False).standard_errors == pytest.approx(expected, rel=0.05)


@cases(lambda case: case["method"] == "SIMULATION")
def test_simulated_dosing(tmp_path, case):
    run(case, tmp_path, evaluate=False)
    # Both tables have five digits.
    expected = read_table(RUNS / case["case"] / "TAB")
    np.testing.assert_allclose(read_table(tmp_path / "TAB"), expected, rtol=1e-4, atol=1e-9)


@cases(lambda case: case["case"] in ("mox-focei-alag", "transit-savic", "tte-weibull-frailty"))
def test_standard_errors_that_differ_from_nonmems_are_those_of_the_ofv(tmp_path, case):
    """The sandwich once more, from values of the OFV alone, which does agree with NONMEM's."""
    model = Model(ControlStream.read(RUNS / case["case"] / case["control"]))
    result = fit_model(model, tmp_path / "run.lst").steps[-1]
    final = result.point.parameters

    def shares(step):
        return result.objective.evaluate(final.with_flat(final.flat() + step), result.point).by_subject

    steps = np.diag(3e-3 * np.abs(final.flat()))[result.estimated]
    scores = np.array([(shares(a) - shares(-a)) / (2 * a.sum()) for a in steps])
    corners = [[(shares(a + b) - shares(a - b) - shares(b - a) + shares(-a - b)).sum() for a in steps] for b in steps]
    inverse = np.linalg.inv(corners / (8 * np.outer(steps.sum(axis=1), steps.sum(axis=1))))
    expected = np.sqrt(np.diag(inverse @ scores @ scores.T @ inverse) / 4)
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance.matrix))[result.estimated], expected, rtol=0.02)
