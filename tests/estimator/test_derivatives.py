"""The gradient against central differences of the OFV, with the modes found anew; and the lanes' independence."""

import numpy as np
import pytest

from scm_cli.estimator.coordinates import Coordinates
from scm_cli.estimator.model.records import Records
from scm_cli.estimator.model.translate import Translation
from scm_cli.estimator.objective import Objective
from scm_cli.estimator.settings import read_plan
from scm_cli.estimator.surface import Position
from scm_cli.nonmem.control import ControlStream
from scm_cli.nonmem.dataset import read_dataset
from scm_cli.nonmem.model import Model
from tests.estimator.histories import dose_code, random_history
from tests.support import write_model

PK = f"""$PK
K = THETA(1)*X**THETA(2)*EXP(ETA(1))
KA = THETA(3)*EXP(ETA(2))
{dose_code(2, "*THETA(4)*EXP(ETA(3))")}S2 = 40
"""
REST = """$ERROR
Y = F + (F + 1)*EPS(1)*EXP(0.2*ETA(1)) + EPS(2)
$THETA (0, 0.3) 0.7 (0, 1.1) (0, 1.02, 3)
$OMEGA BLOCK(2) 0.1 0.02 0.2
$OMEGA 0.002
$SIGMA 0.3 0.5
$EST """
ODE = "$SUBROUTINES ADVAN13 TOL=10\n$MODEL COMP=DEPOT COMP=CENTRAL\n"
DES = "$DES\nDADT(1) = -KA*A(1)\nDADT(2) = KA*A(1) - K*A(2)\n"
CLOSED = f"$SUBROUTINES ADVAN2\n{PK}{REST}"
THREE = f"$SUBROUTINES ADVAN12\n{PK}K23 = KA/3\nK32 = 0.4\nK24 = 0.1\nK42 = K/2\n{REST}"
# A third compartment that follows the second ten thousand times faster than it changes.
STIFF = f"{ODE[:-1]} COMP=EFFECT\n{PK}{DES}DADT(3) = 1E4*KA*(A(2) - A(3))\n{REST}".replace("Y = F", "Y = A(3)/40")
MODELS = {
    "FO": CLOSED + "METHOD=0",
    "FOCE": CLOSED + "METHOD=1",
    "FOCEI": CLOSED + "METHOD=1 INTER",
    "Laplace": CLOSED + "METHOD=1 INTER LAPLACE",
    "three compartments": THREE + "METHOD=1 INTER LAPLACE",
    "ODE": f"{ODE}{PK}{DES}{REST}METHOD=1 INTER",
    "stiff Laplace": STIFF.replace("TOL=10", "TOL=8") + "METHOD=1 INTER LAPLACE",
    "mixture": CLOSED.replace("S2 = 40", "S2 = 40*MIXNUM")
    + "METHOD=1 INTER\n$MIX\nNSPOP=2\nP(1)=THETA(1)\nP(2)=1-P(1)",
    "prior": CLOSED
    + "METHOD=1\n$PRIOR NWPRI\n$THETAP 1 FIX\n$THETAPV 1 FIX\n$OMEGAP BLOCK(2) 1 .1 1 FIX\n$OMEGAPD 3 FIX",
}


def start(folder, body, data, lanes=4):
    model = Model(ControlStream.read(write_model(folder, body, data)))
    translation, step = Translation(model, Records(read_dataset(model.data), lanes)), read_plan(model).steps[0]
    coordinates, program = Coordinates(model, model.initial), translation.program(step.method, step.interaction)
    objective = Objective(translation, program, coordinates.estimated, coordinates.positive, model.prior)
    return Position(objective, coordinates, coordinates.start, objective.evaluate(model.initial))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_the_gradient_is_that_of_the_ofv(tmp_path, seed, name):
    position = start(tmp_path, MODELS[name], random_history(seed, 2, subjects=4, steady_state="stiff" not in name))
    steps = 1e-3 * position.coordinates.scale(position.x)
    expected = [position.moved(step).ofv - position.moved(-step).ofv for step in np.diag(steps)] / (2 * steps)
    # The differences have an error of the order of their squared step, times third derivatives of up to 1000.
    np.testing.assert_allclose(position.gradient, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("method", ["METHOD=1 INTER", "METHOD=1 INTER LAPLACE"])
def test_closed_form_and_equations_have_the_same_ofv(tmp_path, method):
    """The OFV has the derivatives by the ETAs in it, those through lags, rates and durations too."""
    data = random_history(20, 2, subjects=8)
    closed, solved = (start(tmp_path, body + method, data) for body in (CLOSED, f"{ODE}{PK}{DES}{REST}"))
    np.testing.assert_allclose(solved.point.by_subject, closed.point.by_subject, atol=1e-4)


def test_the_stiff_solver_has_the_derivatives_too(tmp_path):
    data = random_history(21, 2, subjects=4, steady_state=False)
    closed, solved = (start(tmp_path, MODELS[name], data) for name in ("Laplace", "stiff Laplace"))
    # The third compartment is a ten-thousandth of an hour behind the second.
    np.testing.assert_allclose(solved.point.by_subject, closed.point.by_subject, atol=5e-3)


@pytest.mark.parametrize("name", ["FOCEI", "ODE"])
def test_a_subjects_result_does_not_depend_on_its_lane_mates_or_the_lane_count(tmp_path, name):
    data = random_history(30, 2, subjects=11)
    whole = start(tmp_path, MODELS[name], data, lanes=8).point.by_subject
    np.testing.assert_allclose(start(tmp_path, MODELS[name], data, lanes=2).point.by_subject, whole, rtol=1e-11)
    some = start(tmp_path, MODELS[name], data[data.ID % 2 == 1], lanes=8).point.by_subject
    np.testing.assert_allclose(some, whole[::2], rtol=1e-11)
