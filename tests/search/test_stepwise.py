"""The searches, on tables of OFVs."""

import math

import numpy as np
import pytest
from scipy import stats

from scm_cli.relations import Outcome, Relation
from scm_cli.search.significance import critical_drop, log_p_value
from scm_cli.search.stepper import Stepper
from scm_cli.search.steps import Criterion
from scm_cli.search.stepwise import Rules, search


def rules(**others):
    return Rules(Criterion(0.01), Criterion(0.001), **others)


SCM = rules()
SCM_PLUS = rules(stash=Criterion(0.01))


def relation(name, tier="exploratory", df=1, form="exponential"):
    return Relation("CL", name, None, form, tier, df)


class Table:
    """Each key's drop applies to a model that has all the covariates that the key's letters name."""

    noise = 0.1

    def __init__(self, drops, bad=None):
        self.drops, self.bad, self.fitted = drops, bad or {}, set()

    def fit(self, models, parent, again=False):
        self.fitted.update(models)
        return [self.outcome({each.covariate for each in model}) for model in models]

    def outcome(self, names):
        ofv = 1000 - sum(drop for key, drop in self.drops.items() if set(key) <= names)
        return self.bad.get("".join(sorted(names)), Outcome(ofv, "successful", True))


def run(table, scope, rules=SCM):
    scope = [relation(name) for name in scope] if isinstance(scope, str) else scope
    path = search(scope, {"structural": rules, "exploratory": rules}, Stepper(table), lambda step: None)
    moves = [
        ("+" if s.direction == "forward" else "-") + s.selected.relation.covariate for s in path.steps if s.selected
    ]
    assert path.final_ofv == table.outcome({each.covariate for each in path.final}).ofv
    return " ".join(moves), path


@pytest.mark.parametrize("df", [1, 2, 3, 9, 40])
def test_p_values_are_scipys_and_go_on_where_those_underflow(df):
    for drop in (1e-6, 0.5, 3.84, 30, 300, 1199, 1201, 1400):
        assert log_p_value(drop, df) == pytest.approx(stats.chi2.logsf(drop, df), rel=1e-9, abs=1e-14)
    for alpha in (0.9, 0.05, 1e-10):
        assert critical_drop(alpha, df) == pytest.approx(stats.chi2.isf(alpha, df), abs=1e-8)
    assert -math.inf < log_p_value(20_000, df) < log_p_value(19_999, df) < -9000


def test_forward_adds_the_best_and_backward_is_stricter():
    assert run(Table({"A": 8, "B": 30, "C": 2}), "ABC")[0] == "+B +A -A"


def test_the_larger_drop_wins_where_p_underflows_and_the_first_of_equals():
    assert run(Table({"A": 1600, "B": 2000}), "AB")[0] == "+B +A"
    assert run(Table({"A": 20, "B": 20}), "BA")[0] == "+B +A"


def test_degrees_of_freedom_count():
    assert run(Table({"A": 7}), [relation("A", df=3)])[0] == ""
    assert run(Table({"A": 22, "B": 20}), [relation("A", df=3), relation("B")])[0] == "+B +A"


def test_a_failed_fit_neither_wins_nor_is_stashed():
    table = Table({"A": 20, "B": 12, "C": 50}, bad={"C": Outcome(None, "no-output", False)})
    assert run(table, "ABC", SCM_PLUS)[0] == "+A +C +B"


def test_a_relation_is_not_removed_on_a_failed_fit():
    table = Table({"A": 8}, bad={"B": Outcome(None, "no-output", False)})
    table.drops["B"] = 8
    assert "-A" not in run(table, "AB")[0].split()[:3]


def test_the_retest_finds_what_was_stashed_too_early():
    drops = {"A": 50, "B": 40, "C": 1, "AC": 20, "D": 1, "CD": 15}
    moves, path = run(Table(drops), "ABCD", SCM_PLUS)
    assert moves == "+A +B +C +D"
    assert [(len(step.trials), step.retest) for step in path.steps[:4]] == [
        (4, False),
        (1, False),
        (2, True),
        (1, True),
    ]
    assert run(Table(drops), "ABCD", rules(stash=Criterion(0.01), retest=False))[0] == "+A +B"


def test_a_later_tier_never_displaces_an_earlier_one():
    scope = [relation("M", "mechanistic"), relation("S", "structural"), relation("E")]
    moves, path = run(Table({"S": 20, "E": 100, "SE": -20}), scope)
    assert moves == "+S +E" and path.final == frozenset(scope)
    assert run(Table({"S": 20, "E": 100, "SE": -20}), "SE")[0] == "+E"


def test_one_form_of_a_relation_goes_in_and_is_tested_against_no_effect():
    forms = [relation("A", form="linear"), relation("A", form="power")]
    moves, path = run(Table({"A": 8}), forms)
    assert moves == "+A -A" and [len(step.trials) for step in path.steps] == [2, 1]


def test_one_direction_alone():
    drops = {"A": 8, "B": 30, "C": 2}
    assert run(Table(drops), "ABC", rules(direction="forward"))[0] == "+B +A"
    assert run(Table(drops), "ABC", rules(direction="backward"))[0] == "-C -A"


@pytest.mark.parametrize("seed", range(20))
def test_with_independent_effects_scm_plus_ends_where_scm_does_with_no_more_fits(seed):
    names = "ABCDEFGHIJ"
    drops = dict(zip(names, np.random.default_rng(seed).exponential(8, len(names)), strict=True))
    plain, plus = Table(drops), Table(drops)
    finals = [{each.covariate for each in run(*pair)[1].final} for pair in ((plain, names), (plus, names, SCM_PLUS))]
    assert finals == [{name for name in names if drops[name] > stats.chi2.isf(0.001, 1)}] * 2
    assert len(plus.fitted) <= len(plain.fitted)
