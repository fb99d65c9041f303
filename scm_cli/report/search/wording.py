"""A search's model and method in words and equations."""

import math
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from scm_cli.pages.page import cell_text
from scm_cli.relations import TIERS
from scm_cli.report.search.entries import Entry, key_of

METHODS = {"scm": "SCM", "scm+": "SCM+", "cossac": "COSSAC", "guided": "Guided search"}
_ASSIGNMENT = r"\s*(?:IF \((.*?)\) )?{factor} = (.*)"
_SYMBOLS = {".EQ.": " = ", ".GT.": " > ", "**": "^", "*": " · ", "EXP(": "exp(", "LOG(": "ln(", "-": "\N{MINUS SIGN}"}


def titled(covariate: Entry) -> str:
    return str(covariate["label"] or covariate["name"])


def valued(covariate: Entry, value: float) -> str:
    """A level comes with those that were pooled into it."""
    if level := next((each for each in covariate["levels"] if each["level"] == value), None):
        names = {code: name or f"{code:.14g}" for code, name in zip(level["codes"], level["names"], strict=True)}
        named = any(level["names"]) and len(names) > 2
        return f"{names[value]} or other" if len(names) > 3 or named else " or ".join(names.values())
    return f"{cell_text(float(value))} {covariate['unit'] or ''}".strip()


def sentence(subject: str, covariate: Entry, points: pd.DataFrame) -> str:
    """`points` are the relation's rows of the table of effects."""
    if points["ratio"].isna().any():
        return f"{subject} depends on {titled(covariate)}."
    first, *rest = [
        (_change(ratio), valued(covariate, value)) for ratio, value in points[["ratio", "value"]].to_numpy()
    ]
    start = f"The odds of {subject} are" if (points["scale"] == "odds").any() else f"{subject} is"
    others = "".join(f", and {change} at {value}" for change, value in rest)
    reference = valued(covariate, covariate["reference"])
    return f"{start} {first[0]} when {titled(covariate)} is {first[1]} rather than {reference}{others}."


def _change(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:.1f} times as high"
    return f"{abs(ratio - 1):.0%} {'higher' if ratio > 1 else 'lower'}" if abs(ratio - 1) >= 0.005 else "the same"


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def equations(results: Entry) -> Iterator[str]:
    """From the code that was fitted, so that they hold for a user's own forms too."""
    scope, terms = {key_of(each): each for each in results["scope"]}, dict[tuple[str, bool], list[str]]()
    for relation in results["final_relations"]:
        own = scope[key_of(relation)]
        formula = _formula(own, relation["estimates"])
        formula = f"exp({formula})" if own["scale"] == "log" else formula
        terms.setdefault((own["acts_on"], own["scale"] == "logit"), []).append(formula)
    for (name, logit), parts in terms.items():
        joined = (" + " if logit else " \N{MULTIPLICATION SIGN} ").join(
            [f"logit({name}₀)" if logit else f"{name}₀", *parts]
        )
        yield f"{f'logit({name})' if logit else name} = {joined}"


def _formula(relation: Entry, estimates: list[float]) -> str:
    cases: dict[str, list[str]] = {}
    for line in relation["code"]:
        line = re.sub(r"THETA\((\d+)\)", lambda match: f"{estimates[int(match[1]) - 1]:.3g}", line)
        if match := re.fullmatch(_ASSIGNMENT.format(factor=relation["factor"]), line):
            if match[2] not in ("0", "1"):
                cases.setdefault(match[2], []).extend(filter(None, [match[1]]))
        elif not re.fullmatch(rf"IF \({relation['covariate']}\.NE\.[^.]*\) THEN|ENDIF", line):
            return str(relation["factor"])
    parts = []
    for formula, conditions in reversed(cases.items()):
        if constant := re.fullmatch(r"1 \+ (-?[\d.]+(e[-+]\d+)?)", formula):
            formula = f"{1 + float(constant[1]):.3g}"
        parts.append(f"{formula} if {' or '.join(conditions)}" if conditions else formula)
    text = ", else ".join(parts).replace("+ -", "- ")
    for code, symbol in _SYMBOLS.items():
        text = text.replace(code, symbol)
    return f"[{text}]" if " if " in text or text.startswith("1 ") else text


def methods_paragraph(results: Entry) -> str:
    settings, model = results["settings"], results["model"]
    counts = {tier: sum(each["tier"] == tier for each in results["scope"]) for tier in TIERS}
    searched = [tier for tier in TIERS[1:] if counts[tier]]
    engine = f"NONMEM {results['engine_version'] or ''}".strip()
    engine = "its built-in estimator" if results["engine"] == "builtin" else engine
    estimation = f" ({name.lower()})" if (name := results["final_fit"]["estimation"]) else ""
    forms = sorted({each["form"] for each in results["scope"]} - {"categorical"})
    sentences = [
        f"Covariate effects were evaluated in {model['subjects']} subjects with {model['observations']} observations, "
        f"using scmplus {results['scmplus_version']} and {engine}{estimation}.",
        counts["mechanistic"] and f"The model included {_count(counts['mechanistic'], 'mechanistic')} without a test.",
        searched
        and f"The search covered {', and after that '.join(_count(counts[tier], tier) for tier in searched)}, "
        f"by {_procedure(results['method'], settings)}",
        *_tests(settings, searched),
        forms and f"Continuous covariates took the {listed(forms)} form{'s' * (len(forms) > 1)}.",
        any(each["levels"] for each in results["covariates"])
        and (
            "Each level of a categorical covariate was tested on its own against the reference level."
            if settings["coding"] == "one-hot"
            else "The levels of a categorical covariate were tested together."
        ),
        settings["min_level_size"] and f"Levels with fewer than {settings['min_level_size']} subjects were pooled.",
        settings["max_correlation"]
        and f"Of two exploratory covariates with an absolute correlation above {settings['max_correlation']:g}, "
        "only the first in the scope was tested.",
        any(each["subjects_missing"] for each in results["covariates"]) and "A missing value was given no effect.",
        settings["max_steps"] and f"Each tier had at most {settings['max_steps']} forward steps.",
        settings["refit_rejected"] and "Each rejected relation was then fitted on the final model.",
        f"In all, {results['models_run']} models were fitted.",
    ]
    return " ".join(str(each) for each in sentences if each)


def _count(count: int, tier: str) -> str:
    return f"{count} {tier} relation{'s' * (count > 1)}"


def _procedure(method: str, settings: Entry) -> str:
    return {
        "scm": "stepwise covariate modelling (SCM).",
        "scm+": "stepwise covariate modelling with adaptive scope reduction (SCM+; Svensson and Jonsson 2022): "
        "relations that were not significant in a forward step were set aside"
        f"{', and tested again at the end' * settings['retest']}.",
        "cossac": "COSSAC (Chauvin, Ayral and Traynard 2018): relations were tried one at a time, in the order of "
        "correlation tests on draws from the subjects' conditional distributions (additions with p < "
        f"{settings['p_screen_forward']:g}, removals with p > {settings['p_screen_backward']:g}).",
        "guided": "stepwise covariate modelling in which score and Wald tests chose the candidates that were fitted.",
    }[method]


def _tests(settings: Entry, tiers: Sequence[str]) -> Iterator[str]:
    phases = [each for each in ("forward", "backward") if settings["direction"] in (each, "both")]
    verbs = {"forward": "added", "backward": "retained in backward elimination"}
    rules: dict[str, list[str]] = {}
    for tier in tiers:
        parts = [f"{verbs[phase]} at {_threshold(settings, tier, phase)}" for phase in phases]
        rules.setdefault(" and ".join(parts), []).append(tier)
    for rule, own in rules.items():
        subject = "Relations" if len(rules) == 1 else f"{own[0].capitalize()} relations"
        yield f"{subject} were {rule}, by the likelihood-ratio test."


def _threshold(settings: Entry, tier: str, phase: str) -> str:
    drops = settings[f"ofv_{phase}"] if settings["criterion"] == "ofv" else {}
    given = [f"{drop:g} for {df} df" for df, drop in drops.items() if math.isfinite(drop)]
    return f"a change in OFV of {', '.join(given)}, or else " * bool(given) + f"p < {settings[tier][f'p_{phase}']:g}"
