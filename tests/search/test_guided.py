"""The guided search and COSSAC, on tables of OFVs."""

from dataclasses import replace

import numpy as np
import pytest

from scm_cli.search.stepper import Stepper
from scm_cli.search.stepwise import Cossac, search
from tests.search.test_stepwise import SCM, Table, relation, rules, run


def guided(table, names, errors, least_round=1, **options):
    """Predictions are the true gains times the `errors`; a relation that has none there cannot be predicted."""

    def predict(parent, relations):
        def ofv(model):
            return table.outcome({each.covariate for each in model}).ofv

        return {
            each: (ofv(parent - {each}) - ofv(parent | {each})) * errors[each.covariate]
            for each in relations
            if each.covariate in errors
        }

    return search(
        list(map(relation, names)),
        {"exploratory": SCM},
        Stepper(table, predict, least_round),
        lambda step: None,
        **options,
    )


@pytest.mark.parametrize("seed", range(30))
def test_with_errors_inside_the_margin_the_path_is_scms_with_fewer_fits(seed):
    random, names = np.random.default_rng(seed), "ABCDEFGHIJKL"
    drops = dict(zip(names, random.lognormal(1.5, 1.5, len(names)), strict=True)) | {"AB": -2, "CD": 6}
    plain, table = Table(drops), Table(drops)
    path = guided(table, names, dict(zip(names, random.uniform(0.7, 1.4, len(names)), strict=True)))
    assert [step.selected and step.selected.relation for step in path.steps] == [
        step.selected and step.selected.relation for step in run(plain, names)[1].steps
    ]
    assert len(table.fitted) < len(plain.fitted) / 2


def test_a_bad_prediction_widens_the_net_and_an_unknown_one_is_fitted():
    table = Table({"A": 25, "B": 12, "C": 11, "D": 0.1})
    path = guided(table, "ABCD", {"A": 0.3, "B": 0.3, "D": 1})
    assert {each.covariate for each in path.final} == set("ABC") and not any(
        relation("D") in model for model in table.fitted
    )


def test_a_prediction_alone_brings_nothing_in():
    assert guided(Table({"A": 3}), "A", {"A": 20}).final == frozenset()


def test_rounds_can_be_filled_and_the_rejected_refitted():
    errors, drops = dict.fromkeys("ABCD", 1), {"A": 50, "B": 1, "C": 2}
    steps = guided(Table(drops), "ABCD", errors, least_round=2, refit_rejected=True).steps
    assert [[trial.relation.covariate for trial in step.trials] for step in steps] == [
        ["A", "C"],
        [],
        [],
        ["B", "C", "D"],
    ]
    assert steps[-1].for_table and not steps[-1].selected


def test_cossac_tries_each_relation_once_in_the_order_of_screening():
    def p_values(parent, relations):
        given = {"A": 0.2, "B": 0.001, "C": 0.5, "D": 0.1}
        return {each: given[each.covariate] for each in relations if each.covariate in given}

    stepper, cossac = Stepper(Table({"A": 8, "B": 9, "C": 99, "E": 20})), rules(cossac=Cossac(p_values, 0.4, 0.01))
    path = search(list(map(relation, "ABCDE")), {"exploratory": cossac}, stepper, lambda step: None)
    tried = [(step.direction[0], step.trials[0].relation.covariate, bool(step.selected)) for step in path.steps]
    assert tried == [
        ("f", "E", True),
        ("f", "B", True),
        ("f", "D", False),
        ("f", "A", True),
        ("b", "E", False),
        ("b", "A", True),
    ]


def test_a_parameter_whose_gains_are_far_above_their_predictions_is_found_out():
    """C is the strongest, but its prediction is below the others' by more than the margin."""
    names = {"A": "CL", "B": "CL", "C": "V"}
    scope = [replace(relation(name), parameter=parameter) for name, parameter in names.items()]
    gains, predicted = {"A": 40, "B": 30, "C": 45}, {"A": 40, "B": 30, "C": 12}
    stepper = Stepper(Table(gains), lambda parent, relations: {each: predicted[each.covariate] for each in relations})
    steps = search(scope, {"exploratory": SCM}, stepper, lambda step: None).steps
    assert [step.selected.relation.covariate for step in steps[:3]] == ["C", "A", "B"]
