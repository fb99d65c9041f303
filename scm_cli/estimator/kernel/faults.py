"""Why a subject's likelihood could not be computed, and at which record."""

from enum import Enum

from scm_cli.estimator.kernel.flow import Cell
from scm_cli.estimator.kernel.vectors import Mask, where


class Fault(Enum):
    RATE_CONSTANT = "A RATE CONSTANT, CLEARANCE OR VOLUME IS NEGATIVE OR NOT A NUMBER"
    DOSE_PARAMETER = "A BIOAVAILABILITY OR LAG IS NEGATIVE, OR A RATE OR DURATION IS NOT POSITIVE"
    PENDING_DOSES = "TOO MANY DOSES OR INFUSIONS ARE PENDING AT ONCE"
    STEADY_STATE = "NO STEADY STATE WAS FOUND"
    SOLVER = "NUMERICAL DIFFICULTIES WITH INTEGRATION ROUTINE"
    EXIT = "THE CODE REACHED AN EXIT STATEMENT"
    VARIANCE = "INTRAINDIVIDUAL VARIANCE OF DATA FROM OBS RECORD IS NOT POSITIVE"
    LIKELIHOOD = "CONDITIONAL LIKELIHOOD IS NOT POSITIVE"
    NOT_FINITE = "THE PREDICTION OR ITS DERIVATIVE IS NOT A FINITE NUMBER"
    HESSIAN = "HESSIAN OF POSTERIOR DENSITY IS NON-POSITIVE-DEFINITE"


_FAULTS = list(Fault)


def decode(code: float) -> tuple[Fault, int]:
    """The fault, and the record's place within its subject."""
    record, index = divmod(int(code) - 1, len(_FAULTS))
    return _FAULTS[index], record


class Faults:
    """Holds each lane's first fault as a code, which is 0 while there is none."""

    def __init__(self) -> None:
        self.code, self.record = Cell(), Cell()

    @property
    def none(self) -> Mask:
        return self.code.value.equals(0)

    def unless(self, holds: Mask, fault: Fault) -> None:
        if not holds.known:
            code = self.record.value * len(_FAULTS) + (_FAULTS.index(fault) + 1)
            self.code.value = where(~holds & self.none, code, self.code.value)
