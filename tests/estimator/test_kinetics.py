import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from tests.estimator.histories import amounts, dose_code, random_history
from tests.support import tabulate

ENDING = "Y = F + EPS(1)\n$THETA 1\n$OMEGA 0 FIX\n$SIGMA 1"


def rate_matrix(depot, peripherals):
    def matrix(x):
        size, centre = depot + 1 + peripherals, int(depot)
        k = np.zeros((size, size))
        k[centre, centre] = -0.4 * x
        links = [(0, 1, 1.3)] * depot
        for other, (out, back) in enumerate([(0.5, 0.9), (0.2, 0.3)][:peripherals], centre + 1):
            links += [(centre, other, out), (other, centre, back)]
        for source, target, rate in links:
            k[source, source] -= rate
            k[target, source] += rate
        return k

    return matrix


def roots(peripherals):
    """Code for ALPHA, BETA and GAMMA where X is 1."""
    values = np.sort(-np.linalg.eigvals(rate_matrix(False, peripherals)(1)).real)[::-1]
    return "".join(f"{name} = {value:.17g}\n" for name, value in zip(("ALPHA", "BETA", "GAMMA"), values, strict=False))


DES = "$DES\nDADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - (K + 0.5)*A(2) + 0.9*A(3)\nDADT(3) = 0.5*A(2) - 0.9*A(3)"
LIBRARY = {
    "ADVAN1": (False, 0, "K = 0.4*X"),
    "ADVAN1 TRANS2": (False, 0, "CL = 4*X\nV = 10"),
    "ADVAN2": (True, 0, "K = 0.4*X"),
    "ADVAN3": (False, 1, "K = 0.4*X\nK12 = 0.5\nK21 = 0.9"),
    "ADVAN3 TRANS3": (False, 1, "CL = 4*X\nV = 10\nQ = 5\nVSS = 10 + 5/0.9"),
    "ADVAN3 TRANS5": (False, 1, roots(1) + "AOB = (ALPHA - 0.9)/(0.9 - BETA)"),
    "ADVAN4 TRANS4": (True, 1, "CL = 4*X\nV2 = 10\nQ = 5\nV3 = 5/0.9"),
    "ADVAN4 TRANS6": (True, 1, roots(1) + "K32 = 0.9"),
    "ADVAN11 TRANS4": (False, 2, "CL = 4*X\nV1 = 10\nQ2 = 5\nV2 = 5/0.9\nQ3 = 2\nV3 = 2/0.3"),
    "ADVAN11 TRANS6": (False, 2, roots(2) + "K21 = 0.9\nK31 = 0.3"),
    "ADVAN12": (True, 2, "K = 0.4*X\nK23 = 0.5\nK32 = 0.9\nK24 = 0.2\nK42 = 0.3"),
    "ADVAN12 TRANS4": (True, 2, "CL = 4*X\nV2 = 10\nQ3 = 5\nV3 = 5/0.9\nQ4 = 2\nV4 = 2/0.3"),
    "ADVAN5\n$MODEL NCOMP=3": (True, 1, "K12 = 1.3\nK20 = 0.4*X\nK2T3 = 0.5\nK32 = 0.9"),
    "ADVAN7\n$MODEL COMP=A COMP=B": (True, 0, "K12 = 1.3\nK23 = 0.4*X"),
    "ADVAN6 TOL=9\n$MODEL COMP(GUT) COMP(CENTRAL) COMP(TISSUE)": (True, 1, f"K = 0.4*X\n{DES}"),
}


def computed_amounts(folder, routine, code, data, size):
    names = [f"A{number}" for number in range(1, size + 1)]
    error = "".join(f"{name} = A({name[1]})\n" for name in names)
    body = f"$SUBROUTINES {routine}\n$PK\n{code}\n$ERROR\n{error}{ENDING}"
    return tabulate(folder, body, data, " ".join(names)).to_numpy()


@pytest.mark.parametrize(("seed", "routine"), list(enumerate(LIBRARY)))
def test_random_dosing_agrees_with_matrix_exponentials(tmp_path, seed, routine):
    depot, peripherals, code = LIBRARY[routine]
    size = depot + 1 + peripherals
    data = random_history(seed, size, subjects=9)
    data["X"] = data["X"] if "X" in code else 1.0
    found = computed_amounts(tmp_path, routine, f"KA = 1.3\n{dose_code(size)}{code}", data, size)
    # Amounts are near 100; the solver keeps nine digits a step, and closed forms lose a few to cancellation.
    tolerance = 1e-5 if "$MODEL" in routine else 1e-9
    np.testing.assert_allclose(found, amounts(data, rate_matrix(depot, peripherals)), atol=tolerance, rtol=0)


def events(*rows, columns="TIME EVID AMT RATE II ADDL SS CMT"):
    return pd.DataFrame(rows, columns=columns.split()).assign(ID=1, DV=0)


def observations(*times, cmt=0):
    return [[time, 0, 0, 0, 0, 0, 0, cmt] for time in times]


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-7, 1e-4, 1e-2])
def test_absorption_as_fast_as_elimination(tmp_path, gap):
    t = np.array([0.1, 1, 10, 50])
    data = events([0, 1, 100, 0, 0, 0, 0, 1], *observations(*t)).assign(GAP=gap)
    found = computed_amounts(tmp_path, "ADVAN2", "K = 0.3\nKA = 0.3 + GAP", data, 2)[1:, 1]
    ratio = -np.expm1(-gap * t) / gap if gap else t
    np.testing.assert_allclose(found, 100 * (0.3 + gap) * np.exp(-0.3 * t) * ratio, rtol=1e-11)


def test_equal_peripheral_compartments_act_as_one(tmp_path):
    data = events([0, 1, 100, 20, 0, 0, 0, 1], *observations(1, 7, 30))
    three = computed_amounts(tmp_path, "ADVAN11", "K=.2\nK12=.3\nK13=.3\nK21=.1\nK31=.1", data, 1)
    np.testing.assert_allclose(three, computed_amounts(tmp_path, "ADVAN3", "K=.2\nK12=.6\nK21=.1", data, 1), rtol=1e-11)


def test_an_additional_dose_at_a_records_time_comes_before_it(tmp_path):
    data = events([0, 1, 100, 0, 12, 20, 0, 1], *observations(12, 240))
    found = computed_amounts(tmp_path, "ADVAN1", "K = 0.05", data, 1)[1:, 0]
    np.testing.assert_allclose(found, [sum(100 * np.exp(-0.6 * np.arange(n))) for n in (2, 21)], rtol=1e-12)


def test_additional_doses_with_no_elimination_add_up(tmp_path):
    data = events([0, 1, 100, 0, 12, 20, 0, 1], *observations(500))
    assert computed_amounts(tmp_path, "ADVAN1", "K = 0", data, 1)[1, 0] == pytest.approx(2100)


@pytest.mark.parametrize("routine", ["ADVAN1", "ADVAN5\n$MODEL COMP=A"])
def test_a_steady_infusion_ends_at_its_record(tmp_path, routine):
    data = events([0, 1, 0, 5, 0, 0, 1, 1], *observations(10))
    found = computed_amounts(tmp_path, routine, "K = 0.1\nK10 = K", data, 1)[:, 0]
    np.testing.assert_allclose(found, [50, 50 * np.exp(-1)], rtol=1e-7)


def test_a_modelled_rate_may_change_during_the_infusion(tmp_path):
    data = events([0, 1, 100, -1, 0, 0, 0, 1], *observations(2, 4, 9)).assign(R1=[10, 10, 30, 30])
    np.testing.assert_allclose(computed_amounts(tmp_path, "ADVAN1", "K = 0", data, 1)[:, 0], [0, 20, 80, 100])


def test_urine_collects_in_the_output_compartment_while_it_is_on(tmp_path):
    on = [[time, 2, 0, 0, 0, 0, 0, 2] for time in (1, 6)]
    data = events([0, 1, 100, 0, 0, 0, 0, 1], on[0], *observations(4, cmt=-2), on[1], *observations(9, cmt=2))
    table = tabulate(tmp_path, f"$SUBROUTINES ADVAN1\n$PK\nK = 0.1\nF0 = 0.5\nS2 = 2\n$ERROR\n{ENDING}", data, "PRED")
    lost = [100 * (np.exp(-0.1 * start) - np.exp(-0.1 * end)) for start, end in ((1, 4), (6, 9))]
    np.testing.assert_allclose(table.PRED[[2, 4]], np.array(lost) * 0.5 / 2, rtol=1e-7)


def test_pcmt_chooses_the_prediction_at_a_record_that_is_no_observation(tmp_path):
    data = events([0, 1, 100, 0, 0, 0, 0, 1], [1, 2, 0, 0, 0, 0, 0, 0]).assign(PCMT=1)
    table = tabulate(tmp_path, f"$SUBROUTINES ADVAN2\n$PK\nK = 0.1\nKA = 2\n$ERROR\n{ENDING}", data, "PRED")
    np.testing.assert_allclose(table.PRED, [100, 100 * np.exp(-2)])


def test_michaelis_menten_obeys_its_implicit_solution(tmp_path):
    t = np.array([1, 5, 20])
    data = events([0, 1, 100, 0, 0, 0, 0, 1], *observations(*t))
    left = computed_amounts(tmp_path, "ADVAN10", "VM = 8\nKM = 15", data, 1)[1:, 0]
    np.testing.assert_allclose(100 - left + 15 * np.log(100 / left), 8 * t, rtol=1e-7)


def test_a_stiff_target_mediated_system_agrees_with_radau(tmp_path):
    def slopes(t, a):
        binding = 5e4 * a[0] * a[1] - 1e3 * a[2]
        return [-0.1 * a[0] - binding, 2 * (1 + 0.5 * np.sin(t / 4)) - a[1] - binding, binding - 0.3 * a[2]]

    code = """A_0(2) = 2\n$DES\nBIND = 5E4*A(1)*A(2) - 1E3*A(3)\nDADT(1) = -0.1*A(1) - BIND
    DADT(2) = 2*(1 + 0.5*SIN(T/4)) - A(2) - BIND\nDADT(3) = BIND - 0.3*A(3)"""
    times = [0.01, 1, 10, 30, 100]
    data = events([0, 1, 100, 0, 0, 0, 0, 1], *observations(*times))
    found = computed_amounts(tmp_path, "ADVAN13 TOL=8\n$MODEL NCOMP=3", code, data, 3)[1:]
    # An explicit method would need some 10**8 steps here.
    expected = solve_ivp(slopes, (0, 100), [100, 2, 0], "Radau", times, rtol=1e-10, atol=1e-14).y.T
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-11)
