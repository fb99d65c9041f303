import pytest

from scm_cli.errors import InputError
from scm_cli.nonmem.dataset import read_dataset
from tests.support import model_of


def read(text, inputs="ID X DV", options=""):
    return read_dataset(model_of(f"$INPUT {inputs}\n$DATA d.csv {options}").data, text)


def test_separators_nulls_and_fortran_numbers():
    data = read("# comment\n1, 2-1 ,1D1\n 1\t.\t+\n1  3\n2,,5,99\n")
    assert data.get("X").tolist() == [0.2, 0, 3, 0]
    assert data.get("DV").tolist() == [10, 0, 0, 5]
    assert data.nulls["X"].tolist() == [False, True, False, True]
    assert data.lines.tolist() == [2, 3, 4, 5]


def test_synonyms_and_dropped_text():
    data = read("a,1,b,5", "NAME=DROP ID SKIP conc=DV")
    assert sorted(data.columns) == ["CONC", "DV", "ID"] and data.get("CONC") is data.get("DV")


def test_an_id_that_returns_is_a_new_subject():
    assert read("7,0,0\n7,0,0\n3,0,0\n7,0,0").subject.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("IGNORE=(X.EQ.1)", [2, 3, 4]),
        ("IGNORE=(X.EQN.1)", [3, 4]),
        ("IGN(X>2,ID=1)", [2, 3]),
        ("IGNORE=(X.GE.3) IGNORE = (ID == '2')", [1, 3]),
        ("ACCEPT=(X.LT.2,\n ID.EQ.4)", [1, 2, 4]),
        ("RECORDS=2", [1, 2]),
        ("IGNORE=3", [1, 2, 4]),
    ],
)
def test_filters(options, kept):
    assert read("1,1,0\n2,1.0,0\n3,2,0\n4,3,0", options=options).get("ID").tolist() == kept


def test_an_earlier_filter_removes_text_before_a_later_one_needs_a_number():
    assert len(read("1,BLQ,0\n2,5,0", options="IGNORE=(X.EQ.BLQ, X.GT.9)")) == 1


@pytest.mark.parametrize(
    ("label", "dates"),
    [
        ("DATE=DROP", ("2/28/00", "3/1/00")),
        ("DAT1=DROP", ("28-2-2000", "1-3-2000")),
        ("DAT2", ("2000-02-28", "2000-03-01")),
    ],
)
def test_dates_and_clock_times_become_hours_from_the_first_record(label, dates):
    data = read(f"1,{dates[0]},9:15,12:30\n1,{dates[1]},8:00,0\n2,{dates[1]},14.5,0", f"ID {label} TIME II")
    assert data.get("TIME").tolist() == [0, 46.75, 0]  # 2000 was a leap year.
    assert data.get("II")[0] == 12.5


def test_semicolons_with_decimal_commas_and_commas_in_quoted_text():
    data = read("ID;X;DV\n1;-2,5;3,25E1\n;;\n", options="IGNORE=@")
    assert [data.get(label).tolist() for label in ("ID", "X", "DV")] == [[1], [-2.5], [32.5]]
    assert read('1,"Lund, 3",7', "ID X=DROP DV").get("DV").tolist() == [7]


def test_files_as_spreadsheets_save_them():
    data = read('"ID","X","DV"\r\n"1","2","3"\r\n,,\r\n\r\n', options="IGNORE=@")
    assert [data.get(label).tolist() for label in ("ID", "X", "DV")] == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ID,X,DV\n1,1,1", "", r"d\.csv:1: ID is 'ID'.*\n.*IGNORE=@"),
        ("1,1,1\n1,NA,1", "", r"d\.csv:2: X is 'NA'"),
        (",-,-\n1,1,1", "", r"d\.csv:1: this row has no ID"),
        ("1,1,1\n1;1,5;1", "", "Semicolons"),
        ("1;1.234;1\n1;1,5;1", "", r"d\.csv:2: this line has a decimal comma, and line 1 a decimal point"),
        ('1,"1,5",1', "", r"X is '1,5'.*\n.*decimal point"),
        ("1,1,1\n1,<0.5,1", "", r"d\.csv:2: X is '<0.5'.*\n  Write a number"),
        ("1,1.0,1", "ACCEPT=(X.EQ.1)", "compare text"),
        ("1,1,1", "IGNORE=(XX.EQ.1)", "Did you mean X"),
        ("1,1,1", "IGNORE=(X.EQ.1.AND.ID.EQ.2)", "cannot read the condition"),
        ("1,1,1", "IGNORE=(X.EQ.2) ACCEPT=(X.EQ.1)", "both"),
    ],
)
def test_bad_data_are_refused_with_the_cause(text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, options=options)
