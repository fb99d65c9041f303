"""Virtual patients, and the tables that they are modelled after."""

import numpy as np
import pandas as pd
import pytest

from scm_cli.errors import InputError
from scm_cli.report.population import correlation_table
from scm_cli.simulation.equations import draw_levels
from scm_cli.simulation.population import virtual_patients
from scm_cli.simulation.template import read_template, with_kinds
from scm_cli.spreadsheet import Sheet, write_csv
from scm_cli.workflow.population import make_population
from tests.support import REFERENCE, ROOT

PBC = ROOT / "configs/pbc/pbc.csv"
NHANES = REFERENCE / "datasets/nhanes-adults.csv"


@pytest.mark.parametrize("path", [PBC, *[NHANES] * NHANES.is_file()], ids=lambda path: path.stem)
def test_margins_and_correlations_are_the_templates_and_no_row_is(path):
    template = read_template(Sheet(path), {}, {}, {})
    real, virtual = template.table, virtual_patients(template, 5000, np.random.default_rng(1))

    def correlations(table):
        return correlation_table(template, table).virtual

    noise = pd.concat(
        [correlations(real.sample(frac=1, replace=True, random_state=seed)) for seed in range(25)], axis=1
    )
    assert ((correlations(virtual) - correlations(real)).abs() - 2 * noise.std(axis=1)).max() < 0.05
    numbers = real.select_dtypes("number")
    assert ((virtual[numbers.columns].mean() - numbers.mean()) / numbers.std()).abs().max() < 0.1
    assert virtual.notna().all(axis=None) and virtual.merge(real).empty and not {"id", "SEQN"} & {*virtual.columns}


def test_two_columns_alone_give_no_copies_and_keep_their_correlation():
    random = np.random.default_rng(2)
    real = pd.DataFrame(random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 300), columns=["a", "b"])
    virtual = virtual_patients(with_kinds(real, (), (), []), 3000, random)
    assert virtual.merge(real).empty and virtual.a.corr(virtual.b) == pytest.approx(real.a.corr(real.b), abs=0.02)


def test_kept_columns_stay_rare_levels_stay_rare_and_parameters_vary():
    random = np.random.default_rng(3)
    real = pd.DataFrame({"age": random.uniform(20, 80, 200), "kind": ["rare"] * 2 + ["a", "b"] * 99})
    template = with_kinds(real.assign(wt=real.age + random.normal(0, 30, 200), ht=random.normal(size=200)), (), (), [])
    draws = [virtual_patients(template, 200, np.random.default_rng(seed), ["age"]) for seed in range(150)]
    assert all(each.age.equals(real.age) for each in draws)
    assert np.mean([(each.kind == "rare").mean() for each in draws]) == pytest.approx(0.01, abs=0.004)
    # Drawing the patients gives this variance, and drawing the parameters as much again.
    assert np.var([(each.kind == "a").mean() for each in draws]) == pytest.approx(2 * 0.25 / 200, rel=0.3)


def test_the_multinomial_model_finds_known_shares():
    random = np.random.default_rng(4)
    known = np.column_stack([np.ones(6000), random.normal(size=6000)])
    slopes = np.array([[0, 0.5, -1], [0, 1, -1.5]])
    levels = np.argmax(known @ slopes + random.gumbel(size=(6000, 3)), axis=1)
    drawn = draw_levels(known, levels, np.ones(6000), np.tile([1, -1.0], (20_000, 1)), random)
    odds = np.exp(np.array([1, -1]) @ slopes)
    assert np.bincount(drawn) / 20_000 == pytest.approx(odds / odds.sum(), abs=0.025)


def test_the_command_is_seeded_and_replaces_only_its_own_files(tmp_path):
    out, table = tmp_path / "virtual.csv", tmp_path / "real.csv"
    real = pd.read_csv(PBC)[["id", "age", "sex", "bili"]].replace({"f": "=1+1", "m": "<script>"})
    real.assign(name=[f"Patient {each}" for each in real.id]).to_csv(table, index=False)
    notes, first = make_population(table, 50, 1, out, -99)[1], out.read_text()
    assert first.startswith("age,sex,bili\n") and "'=1+1" in first and len(notes) == 2
    assert "<script>" not in out.with_suffix(".html").read_text()
    assert make_population(table, 50, 2, out, -99) and out.read_text() != first
    assert make_population(table, 50, 1, out, -99) and out.read_text() == first
    with pytest.raises(InputError, match="not as scmplus wrote it"):
        make_population(table, 50, 1, table, -99)


def sheet(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    return Sheet(tmp_path / "table.csv", missing=-99)


@pytest.mark.parametrize(
    "text",
    [
        "wt,sex,age\n70.5,f,30\n1.25,m,\n",
        "\ufeffwt;sex;age\r\n70,5;f;30\r\n;;\r\n1,25;m;NA\r\n\r\n",
        'Study 1,,\n\n"wt","sex","age",\n"70,5",f ,30,\n"1,25", m,-99,\n',
        "sep=;\nwt;sex;age\n70.5;f;30\n1.25;m;.\n",
        "wt\tsex\tage\n70.5\tf\t30\n1.25\tm\t#N/A",
        "TABLE NO.  1\n wt sex age\n 7.05E+01  f 30\n 1.25  m  -99\n",
        ",wt,sex,age\n0,70.5,f,30\n1,1.25,m,\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    found = sheet(tmp_path, text)
    assert list(found.cells) == ["wt", "sex", "age"] and found.values("sex").tolist() == ["f", "m"]
    assert [*found.numbers("wt"), *found.numbers("age")] == pytest.approx([70.5, 1.25, 30, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nkg,y\n1,2\n3,4\n", ":2: a is 'kg', which is not a number"),
        ("a,b\n1,2\n1,5,2\n", ":3: this row has 3 cells"),
        ('a,b\n"1,234",2\n5,3\n', "decimals or for thousands"),
        ("a;b\n1.234;2,5\n5;3\n", "decimals or for thousands"),
        ("b,a\nx,2\ny,3\nTotal,5\n", ":4: the last row is headed Total"),
        ("a,b\nMale,1\nmale,2\n", ":3: a is 'male' here and 'Male' above"),
        ("a,a\n1,2\n", "two columns are named a"),
        ("1,2\n3,4\n", "numbers where the columns' names belong"),
        ("", "found no header"),
    ],
)
def test_tables_that_could_be_misread_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        sheet(tmp_path, text).values("a")


def test_what_is_written_is_no_formula_and_reads_back(tmp_path):
    write_csv(tmp_path / "out.csv", pd.DataFrame({"=a": ["@x", "-ve", "+"], "b": [-1.5, 2, 3]}))
    assert (tmp_path / "out.csv").read_text() == "'=a,b\n'@x,-1.5\n'-ve,2.0\n'+,3.0\n"
    assert Sheet(tmp_path / "out.csv").values("=a").tolist() == ["@x", "-ve", "+"]
