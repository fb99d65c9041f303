import numpy as np
import pytest

from scm_cli.estimator.kernel.flow import Array, Build, Compiled, span


def computed(function, values, lanes):
    values = np.append(values, np.ones(-len(values) % lanes))
    results = np.empty_like(values)

    def body():
        for index in span(len(values) // lanes):
            Array(buffer="results").put(index, Array(buffer="values")[index].apply(function))

    with Build(lanes) as build:
        build.export("main", body)
    Compiled(build)("main", values=values, results=results)
    return results, values


@pytest.mark.parametrize("lanes", [2, 4, 8])
def test_exp_and_log_are_within_two_units_in_the_last_place(lanes):
    random = np.random.default_rng(lanes)
    results, values = computed("exp", np.append(random.uniform(-707, 709.7, 5000), random.normal(size=5000)), lanes)
    np.testing.assert_array_max_ulp(results, np.exp(values), 2)
    near_one = 1 + random.normal(size=5000) * 10 ** random.uniform(-15, -1, 5000)
    results, values = computed("log", np.append(10 ** random.uniform(-322, 308, 5000), near_one), lanes)
    np.testing.assert_array_max_ulp(results, np.log(values), 2)


def test_the_extremes():
    inf, nan = np.inf, np.nan
    np.testing.assert_array_equal(computed("exp", [0, -inf, -800, 710, inf, nan], 2)[0], [1, 0, 0, inf, inf, nan])
    np.testing.assert_array_equal(computed("log", [1, 0, -1, -inf, inf, nan], 2)[0], [0, -inf, nan, nan, inf, nan])
