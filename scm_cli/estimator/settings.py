"""What a control stream asks of the estimator, and the refusal of what it cannot do."""

from dataclasses import dataclass, replace

from scm_cli.errors import UnsupportedError
from scm_cli.estimator.model.program import Method
from scm_cli.estimator.optimiser import Limits
from scm_cli.estimator.simulation import Simulation, read_simulation
from scm_cli.nonmem import syntax
from scm_cli.nonmem.estimation import Estimation
from scm_cli.nonmem.model import Model
from scm_cli.nonmem.options import read_options
from scm_cli.nonmem.table_spec import TableSpec, read_table_spec

DEFAULT_EVALUATIONS = 9999

_RECORDS = frozenset(
    """PROBLEM INPUT DATA SUBROUTINES MODEL PK PRED ERROR DES MIX CONTR THETA OMEGA SIGMA ESTIMATION COVARIANCE TABLE
    SIMULATION ABBREVIATED SIZES TOL WARNINGS PRIOR THETAP THETAPV OMEGAP OMEGAPD SIGMAP SIGMAPD""".split()  # noqa: SIM905
)
_SKIPPED_RECORDS = ("SCATTERPLOTS", "NONPARAMETRIC")
# These steer NONMEM's own numerics or its printing. They do not define the objective function.
_HARMLESS = frozenset(
    """PRINT SIGL SIGLO MSFO FORMAT DELIM NOTITLE NOLABEL ORDER FILE NOPOSTHOC ABORT NOABORT NOHABORT SORT NOSORT SLOW
    NOSLOW FAST NOFAST NUMERICAL NONUMERICAL REPEAT NOREPEAT REPEAT1 NOREPEAT1 REPEAT2 NOREPEAT2 MCETA FNLETA ETASTYPE
    NONINFETA SADDLE_RESET SADDLE_HESS OPTMAP ETADER NUMDER KNUTHSUMOFF PARAFILE PARAFPRINT FPARAFILE NOSUB NOCOV
    RANMETHOD THETABOUNDTEST OMEGABOUNDTEST SIGMABOUNDTEST NOTHETABOUNDTEST NOOMEGABOUNDTEST NOSIGMABOUNDTEST NOTBT
    NOOBT NOSBT TBT OBT SBT NOCENTERING NOETABARCHECK ETABARCHECK PHITYPE DERCONT NITER NITERATIONS NBURN NSAMPLE
    ISAMPEND ISAMPLE_M1 ISAMPLE_M1A ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 IACCEPT IACCEPTL ISCALE_MIN ISCALE_MAX AUTO CITER
    CNSAMP CALPHA CINTERVAL CONSTRAIN DF MAPITER MAPITERS MAPINTER MAPCOV GRD MUM STDOBJ PSAMPLE_M1 PSAMPLE_M2
    PSAMPLE_M3 PACCEPT OSAMPLE_M1 OSAMPLE_M2 OACCEPT MASSRESET THIN""".split()  # noqa: SIM905
)
_READ = frozenset(
    """METHOD MAXEVALS SIGDIGITS CTYPE INTERACTION NOINTERACTION LAPLACIAN NOLAPLACIAN LIKELIHOOD -2LOGLIKELIHOOD
    PREDICTION OMITTED ATOL POSTHOC EONLY ISAMPLE SEED NOPRIOR""".split()  # noqa: SIM905
)
_EM_METHODS = ("ITS", "IMP", "IMPMAP", "SAEM", "BAYES", "NUTS", "DIRECT")
_CLASSICAL_INSTEAD = (
    "To fit it by FOCEI, or by Laplace where it has a likelihood, add --classical to scmplus fit, "
    "or write engine: {name: builtin, classical: true} in the config."
)


@dataclass(frozen=True)
class Step:
    method: Method
    interaction: bool
    kind: int
    """What Y is, as F_FLAG would say."""
    limits: Limits
    where: str
    posthoc: bool = False
    prior: bool = True
    samples: int = 0
    """Above 0, the OFV is evaluated by importance sampling around the modes that `method` finds."""
    seed: int = 0

    @property
    def title(self) -> str:
        if self.samples:
            return "Objective Function Evaluation by Importance Sampling"
        names = {"FO": "First Order", "FOCE": "First Order Conditional Estimation"}
        title = names.get(self.method, "Laplacian Conditional Estimation")
        return title + " with Interaction" * self.interaction + " (Evaluation)" * (self.limits.evaluations == 0)


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    covariance: str | None
    """R, S or the empty string for the sandwich; None for no covariance step."""
    simulation: Simulation | None
    tables: tuple[TableSpec, ...]
    notices: tuple[str, ...]
    """What is skipped, because it cannot change the result."""


def read_plan(model: Model, classical: bool = False, evaluate_only: bool = False) -> Plan:
    """`classical` puts FOCEI or Laplace in the place of EM and Bayesian estimation."""
    control, notices = model.control, []
    for record in control.records:
        if record.name in _SKIPPED_RECORDS:
            notices.append(f"{control.where(record.start)}: ${record.name} is skipped")
        elif record.name not in _RECORDS:
            raise UnsupportedError(control.where(record.start), f"${record.name}")
        elif record.name == "PRIOR" and "NWPRI" not in record.content.upper():
            raise UnsupportedError(control.where(record.start), "a prior other than NWPRI")
    if later := control.all_records[len(control.records) :]:
        notices.append(f"{control.where(later[0].start)}: only the first $PROBLEM is run")
    names = {*syntax.assigned(model.statements), *model.data.labels}
    specs = [read_table_spec(control, record, names, len(model.initial.omega)) for record in control.find("TABLE")]
    notices += [f"{spec.where}: a $TABLE without FILE is skipped" for spec in specs if not spec.file]
    tables = tuple(spec for spec in specs if spec.file and "OMITTED" not in spec.flags)
    if evaluate_only:
        return Plan((_evaluation(model, classical),), None, None, tables, tuple(notices))
    simulation = read_simulation(model)
    if (simulation and simulation.only) or (not control.find("ESTIMATION") and (simulation or tables)):
        return Plan((), None, simulation, tables, tuple(notices))
    steps = _steps(model, classical, notices)
    return Plan(steps, covariance_kind(model), simulation, tables, tuple(notices))


def _samples_only(estimation: Estimation) -> bool:
    return estimation.method in ("IMP", "IMPMAP") and estimation.integer("EONLY", 0) > 0


def _steps(model: Model, classical: bool, notices: list[str]) -> tuple[Step, ...]:
    steps: list[Step] = []
    unmet: Estimation | None = None
    for estimation in model.estimations:
        if estimation.method in _EM_METHODS and (unmet or not _samples_only(estimation)):
            unmet = unmet or estimation
            continue
        step = _read_step(model, estimation)
        if unmet and step.limits.evaluations:
            notices.append(f"{unmet.where('METHOD')}: METHOD={unmet.method} is skipped, as a classical step follows")
            unmet = None
        steps += [] if unmet else [step]
    if unmet and not classical:
        raise UnsupportedError(unmet.where("METHOD"), f"estimation by METHOD={unmet.method}", _CLASSICAL_INSTEAD)
    if unmet:
        steps.append(
            replace(_read_step(model, model.estimations[-1]), samples=0, limits=Limits(DEFAULT_EVALUATIONS, 3, False))
        )
        notices.append(f"{unmet.where('METHOD')}: {steps[-1].title} takes the place of METHOD={unmet.method}")
    return tuple(steps)


def _evaluation(model: Model, classical: bool) -> Step:
    last = model.estimations[-1]
    if last.method in _EM_METHODS and last.method not in ("IMP", "IMPMAP") and not classical:
        raise UnsupportedError(last.where("METHOD"), f"the objective of METHOD={last.method}", _CLASSICAL_INSTEAD)
    step = _read_step(model, last)
    return replace(step, limits=replace(step.limits, evaluations=0), samples=0 if classical else step.samples)


def _read_step(model: Model, estimation: Estimation) -> Step:
    options, sampled = estimation.options, estimation.method in _EM_METHODS
    if not sampled and estimation.method not in ("ZERO", "CONDITIONAL"):
        raise UnsupportedError(estimation.where("METHOD"), f"METHOD={estimation.method}")
    for name, option in options.items():
        if name not in _READ | _HARMLESS and option.value != "0":
            raise UnsupportedError(estimation.where(name), f"{name} in $ESTIMATION")
    kind = 2 if "-2LOGLIKELIHOOD" in options else int("LIKELIHOOD" in options)
    laplace = "LAPLACIAN" in options or (sampled and (kind or "F_FLAG" in syntax.assigned(model.statements)))
    method: Method = "LAPLACE" if laplace else "FO" if estimation.method == "ZERO" else "FOCE"
    evaluations = 0 if "OMITTED" in options or sampled else estimation.integer("MAXEVALS", DEFAULT_EVALUATIONS)
    ofv_only = estimation.integer("CTYPE", 0) == 4
    return Step(
        method=method,
        interaction="INTERACTION" in options or (sampled and "NOINTERACTION" not in options),
        kind=kind,
        limits=Limits(
            DEFAULT_EVALUATIONS if evaluations < 0 else evaluations, estimation.integer("SIGDIGITS", 3), ofv_only
        ),
        where=estimation.control.where(estimation.record.start),
        posthoc="POSTHOC" in options,
        prior=not estimation.integer("NOPRIOR", 0),
        samples=max(estimation.integer("ISAMPLE", 300), 1) if sampled else 0,
        seed=abs(estimation.integer("SEED", 0)),
    )


def covariance_kind(model: Model) -> str | None:
    """As `Plan.covariance`."""
    records = model.control.find("COVARIANCE")
    options = {each.name: each.value for record in records for each in read_options(record, ["OMITTED"], ["MATRIX"])}
    return (options.get("MATRIX") or "").upper() if records and "OMITTED" not in options else None
