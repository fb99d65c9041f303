"""`scmlog.txt` and `short_scmlog.txt`, in the layout that readers of PsN's logs expect."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from scm_cli.files import write_text
from scm_cli.relations import Relation, Relations, identifier
from scm_cli.runs.folder import LOG, SHORT_LOG
from scm_cli.search.steps import Step, Trial

_RULE = "-" * 20
_FAILED, _WORSE = "999", "9999"


def term(relation: Relation) -> str:
    return identifier(relation.covariate, relation.level)


def state_after(step: Step, trial: Trial) -> int:
    return trial.relation.state if step.direction == "forward" else trial.simpler.state if trial.simpler else 1


def write_logs(steps: Sequence[Step], final: Relations, parameters: Collection[str], out: Path) -> None:
    lines: list[str] = []
    for before, step in zip([None, *steps], steps, strict=False):
        lines += [*_transition(before, step), "", f"Model directory {out.absolute() / 'models'}", ""]
        lines += [_header(step), *_rows(step, step.trials), "", *_remarks(step), *_choice(step, parameters), _RULE, ""]
    write_text(out / LOG, "\n".join(lines) + "\n")
    winners = [row for step in steps if step.selected for row in _rows(step, [step.selected])]
    short = [*winners, "Relations included after final step:", *_included(final, parameters), _RULE]
    write_text(out / SHORT_LOG, "\n".join(short) + "\n")


def _pairs(relations: Iterable[Relation]) -> str:
    return ",".join(dict.fromkeys(f"{each.parameter}-{term(each)}" for each in relations))


def _transition(before: Step | None, step: Step) -> Iterator[str]:
    if before and before.stashed:
        count = _pairs(before.stashed).count(",") + 1
        yield f"Taking a step forward after reducing scope with {count} relations : {_pairs(before.stashed)}"
        yield ""
    if before and before.tier != step.tier:
        yield f"Starting the {step.tier} tier"
    elif before and before.direction != step.direction:
        yield "Forward search done. Starting backward search"
    if step.parent and (not before or before.tier != step.tier or (step.retest and not before.retest)):
        names = sorted(f"{each.parameter}-{term(each)}-{each.state}" for each in step.parent)
        yield f"Included relations so far:  {','.join(names)}"
    if step.retest and not (before and before.retest):
        pairs = _pairs(trial.relation for trial in step.trials)
        yield f"Re-testing {pairs.count(',') + 1} relations after the reduced forward search : {pairs}"


def _header(step: Step) -> str:
    forward = step.direction == "forward"
    if step.criterion.drops is None:
        start = "MODEL            TEST     BASE OFV     NEW OFV         TEST OFV (DROP)    GOAL     dDF"
        return f"{start}{'SIGNIFICANT' if forward else 'INSIGNIFICANT':>15} PVAL"
    verdict = "SIGNIFICANT" if forward else "(IN)SIGNIFICANT"
    return f"{'MODEL':10} TEST NAME {'BASE VAL':>11} {'NEW VAL':>11} {'TEST VAL (DROP)':>23} {'GOAL':>9} {verdict}"


def _rows(step: Step, trials: Sequence[Trial]) -> Iterator[str]:
    criterion, sign = step.criterion, 1 if step.direction == "forward" else -1
    ofvs = [step.parent_ofv, *(trial.outcome.ofv or 0 for trial in trials)]
    width = max(11, *(len(f"{ofv:.5f}") for ofv in ofvs))
    for trial in sorted(trials, key=lambda each: (each.relation.parameter, term(each.relation))):
        name = f"{trial.relation.parameter}{term(trial.relation)}-{state_after(step, trial)}"
        ofv = trial.outcome.ofv
        new, drop = ("FAILED", "FAILED") if ofv is None else (f"{ofv:.5f}", f"{step.parent_ofv - ofv:.5f}")
        mark = "YES!" if ofv is not None and criterion.passes(trial) == (sign == 1) else ""
        numbers = (
            f"{step.parent_ofv:{width + 1}.5f} {new:>{width}} {drop:>20}  > {sign * criterion.goal(trial.df):9.5f}"
        )
        if criterion.drops is None:
            yield f"{name:16} PVAL {numbers} {sign * trial.df:4} {mark:>11}  {_p_value(trial):>9}"
        else:
            yield f"{name:16} OFV  {numbers} {mark:>9}".rstrip()


def _p_value(trial: Trial) -> str:
    if trial.gain is None or trial.gain < 0:
        return _FAILED if trial.gain is None else _WORSE
    p_value = math.exp(trial.log_p or 0.0)
    return f"{p_value:.6f}" if p_value >= 1e-6 else f"{p_value:.2e}"


def _remarks(step: Step) -> Iterator[str]:
    if step.stuck_at is not None:
        yield from (f"The base of this step was stuck at {step.stuck_at:.5f}, and was refitted", "")
    if step.unfitted:
        yield from (f"Not fitted, as predicted not to be chosen: {len(step.unfitted)} relations", "")
    if bad := [trial for trial in step.trials if not trial.outcome.sound]:
        yield from (
            f"No sound fit for {', '.join(f'{_pairs([each.relation])} ({each.outcome.status})' for each in bad)}",
            "",
        )


def _choice(step: Step, parameters: Collection[str]) -> Iterator[str]:
    if chosen := step.selected:
        name = f"{_pairs([chosen.relation])}-{state_after(step, chosen)}"
        yield f"Parameter-covariate relation chosen in this {step.direction} step: {name}"
        test = f"PVAL {'<' if step.direction == 'forward' else '>'} {step.criterion.alpha:g}"
        yield f"{'CRITERION':23}{test if step.criterion.drops is None else 'OFV'}"
        yield f"{'BASE_MODEL_OFV':18}{step.parent_ofv:14.5f}"
        yield f"{'CHOSEN_MODEL_OFV':18}{chosen.outcome.ofv:14.5f}"
        yield "Relations included after this step:"
        yield from _included(chosen.model, parameters)


def _included(relations: Relations, parameters: Collection[str]) -> Iterator[str]:
    for parameter in sorted(parameters):
        names = sorted(f"{term(each)}-{each.state}" for each in relations if each.parameter == parameter)
        yield "".join(f"{name:7} " for name in (parameter, *names))
