"""What a control stream asks of the estimator, and the refusal of what it cannot do."""

from dataclasses import dataclass

from scm_cli.errors import UnsupportedError
from scm_cli.estimator.model.program import Method
from scm_cli.estimator.optimiser import Limits
from scm_cli.nonmem.estimation import Estimation
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.options import read_options

DEFAULT_EVALUATIONS = 9999

_RECORDS = frozenset(
    """PROBLEM INPUT DATA SUBROUTINES MODEL PK PRED ERROR DES MIX CONTR THETA OMEGA SIGMA ESTIMATION COVARIANCE TABLE
    ABBREVIATED SIZES TOL WARNINGS SCATTERPLOTS NONPARAMETRIC""".split()  # noqa: SIM905
)
# These steer NONMEM's own numerics or its printing. They do not define the objective function.
_HARMLESS = frozenset(
    """PRINT SIGL SIGLO MSFO FORMAT DELIM NOTITLE NOLABEL ORDER FILE POSTHOC NOPOSTHOC ABORT NOABORT NOHABORT SORT
    NOSORT SLOW NOSLOW FAST NUMERICAL NONUMERICAL REPEAT NOREPEAT REPEAT1 NOREPEAT1 REPEAT2 NOREPEAT2 MCETA FNLETA
    ETASTYPE NONINFETA SADDLE_RESET SADDLE_HESS OPTMAP ETADER NUMDER KNUTHSUMOFF PARAFILE PARAFPRINT FPARAFILE NOSUB
    NOCOV SEED RANMETHOD THETABOUNDTEST OMEGABOUNDTEST SIGMABOUNDTEST NOTHETABOUNDTEST NOOMEGABOUNDTEST
    NOSIGMABOUNDTEST NOTBT NOOBT NOSBT TBT OBT SBT NOCENTERING NOETABARCHECK ETABARCHECK PHITYPE ZERO DERCONT
    NITER NBURN NSAMPLE ISAMPLE ISAMPEND ISAMPLE_M1 ISAMPLE_M1A ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 IACCEPT IACCEPTL
    AUTO CITER CNSAMP CALPHA CINTERVAL CONSTRAIN DF MAPITER MAPINTER MAPCOV GRD MUM STDOBJ EONLY NOPRIOR""".split()  # noqa: SIM905
)
_READ = frozenset(
    """METHOD MAXEVALS SIGDIGITS CTYPE INTERACTION NOINTERACTION LAPLACIAN NOLAPLACIAN LIKELIHOOD -2LOGLIKELIHOOD
    PREDICTION OMITTED ATOL""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Step:
    method: Method
    interaction: bool
    kind: int
    """What Y is, as F_FLAG would say."""
    limits: Limits
    where: str

    @property
    def title(self) -> str:
        names = {"FO": "First Order", "FOCE": "First Order Conditional Estimation"}
        title = names.get(self.method, "Laplacian Conditional Estimation")
        return title + " with Interaction" * self.interaction + " (Evaluation)" * (self.limits.evaluations == 0)


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    covariance: str | None
    """R, S or the empty string for the sandwich; None for no covariance step."""
    notices: tuple[str, ...]
    """What is skipped, because it cannot change the result."""


def read_plan(model: Model) -> Plan:
    control = model.control
    notices = []
    for record in control.records:
        if record.name not in _RECORDS:
            raise UnsupportedError(control.where(record.start), f"${record.name}")
        if record.name in ("SCATTERPLOTS", "NONPARAMETRIC", "TABLE"):
            notices.append(f"{control.where(record.start)}: ${record.name} is skipped")
    if later := control.all_records[len(control.records) :]:
        notices.append(f"{control.where(later[0].start)}: only the first $PROBLEM is run")
    steps = [_read_step(estimation) for estimation in model.estimations]
    return Plan(tuple(steps), _covariance(model), tuple(notices))


def _read_step(estimation: Estimation) -> Step:
    options = estimation.options
    if estimation.method not in ("ZERO", "CONDITIONAL"):
        raise UnsupportedError(estimation.where("METHOD"), f"METHOD={estimation.method}")
    for name in options:
        if name not in _READ | _HARMLESS:
            raise UnsupportedError(estimation.where(name), f"{name} in $ESTIMATION")
    method: Method = "LAPLACE" if "LAPLACIAN" in options else "FO" if estimation.method == "ZERO" else "FOCE"
    evaluations = 0 if "OMITTED" in options else estimation.integer("MAXEVALS", DEFAULT_EVALUATIONS)
    limits = Limits(
        DEFAULT_EVALUATIONS if evaluations < 0 else evaluations,
        estimation.integer("SIGDIGITS", 3),
        estimation.integer("CTYPE", 0) == 4,
    )
    kind = 2 if "-2LOGLIKELIHOOD" in options else int("LIKELIHOOD" in options)
    return Step(method, "INTERACTION" in options, kind, limits, estimation.control.where(estimation.record.start))


def _covariance(model: Model) -> str | None:
    records = model.control.find("COVARIANCE")
    options = {each.name: each.value for record in records for each in read_options(record, ["OMITTED"], ["MATRIX"])}
    return (options.get("MATRIX") or "").upper() if records and "OMITTED" not in options else None
