"""The parts that make up each method of searching."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scm_cli.config.schema import Config
from scm_cli.relations import Tier
from scm_cli.runs.engines import Engine
from scm_cli.runs.fitter import ModelFitter
from scm_cli.search.stepper import Stepper
from scm_cli.search.steps import Criterion
from scm_cli.search.stepwise import Cossac, Rules
from scm_cli.workflow.problem import Problem

if TYPE_CHECKING:
    from scm_cli.screening.material import Material

_SEARCHED: tuple[Tier, ...] = ("structural", "exploratory")


@dataclass(frozen=True)
class Method:
    name: str
    rules: dict[Tier, Rules]
    stepper: Stepper


def arrange(problem: Problem, engine: Engine, fitter: ModelFitter, note: Callable[[str], None]) -> Method:
    """Once the base model is fitted. Screening is imported only if needed, as it brings the estimator with it."""
    config = problem.loaded.config
    name, predict, cossac = config.method, None, None

    def on_stuck() -> None:
        """Where there are several minima, a fit ends where SCM's would only if it starts and stops as that does."""
        if name == "guided":
            fitter.use_hints = False
            fitter.options = {key: value for key, value in fitter.options.items() if key not in ("CTYPE", "MAXEVALS")}

    if name == "guided":
        from scm_cli.screening.scores import Scores

        scores = Scores(material_of(problem, engine, fitter), note)
        if objection := scores.objection(frozenset()):
            name = "scm+"
            note(f"the search cannot be guided, and is SCM+ instead: {objection}")
        else:
            predict = scores.predict
    elif name == "cossac":
        from scm_cli.screening.correlations import Correlations

        screen = Correlations(material_of(problem, engine, fitter), engine.name == "builtin")
        cossac = Cossac(screen.p_values, config.p_screen_forward, config.p_screen_backward)
    rules = {tier: _rules(config, tier, name == "scm+", cossac) for tier in _SEARCHED}
    return Method(name, rules, Stepper(fitter, predict, config.least_round, on_stuck))


def material_of(problem: Problem, engine: Engine, fitter: ModelFitter) -> "Material":
    from scm_cli.screening.material import Material

    return Material(problem.renderer, problem.data.dataset, problem.computed, fitter, engine.classical)


def _rules(config: Config, tier: Tier, stashing: bool, cossac: Cossac | None) -> Rules:
    p_forward, p_backward, p_stash = config.thresholds(tier)
    by_ofv = config.criterion == "ofv"
    forward = Criterion(p_forward, config.ofv_forward if by_ofv else None)
    backward = Criterion(p_backward, config.ofv_backward if by_ofv else None)
    stash = forward if p_stash == p_forward else Criterion(p_stash)
    same = {name: getattr(config, name) for name in ("retest", "direction", "stash_steps", "max_steps", "progression")}
    return Rules(forward, backward, stash if stashing else None, cossac=cossac, **same)
