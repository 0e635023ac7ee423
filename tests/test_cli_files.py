"""How the command line reads files: the clean file's result, or a message that names the cause."""

import csv
import datetime as dt
import io
import json
import shlex
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import plugboost as pb
from plugboost.cli import main
from plugboost.cli.parser import make_parser
from plugboost.cli.sheet import Sheet

QUICK = "--rounds 8 --learner 'tree(min_samples_leaf=3)' --threads 1"


def make_rows():
    rng = np.random.default_rng(0)
    rows = []
    for i in range(60):
        day = dt.date(2024, 1, 1) + dt.timedelta(int(rng.integers(300)))
        store, city = rng.choice(["007", "7", "100"]), rng.choice(["Zürich", "NA", "New York"])
        price, promo = round(rng.uniform(1, 3000), 2), bool(rng.integers(2))
        sales = (
            price / 10 + 90 * (store == "007") + 70 * (city == "NA") + 20 * day.month + 50 * promo
        )
        row = [f"#{i:03}", day, str(store), str(city), None if i == 5 else price, promo, sales]
        rows.append(dict(zip(HEADER, row, strict=True)))
    return rows


HEADER = ["id", "day", "store", "city", "price", "promo", "sales"]
ROWS = make_rows()


def text(header=HEADER, delimiter=",", quoting=csv.QUOTE_MINIMAL, **spell):
    """The table as CSV, with some columns' values spelt by the given functions."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(header)
    for row in ROWS:
        writer.writerow([spell.get(name, lambda value: value)(row[name]) for name in HEADER])
    return out.getvalue()


def price(form, marks=",."):
    return lambda value: value and format(value, form).translate(str.maketrans(",.", marks))


def marked(form, marks):
    return dict.fromkeys(["price", "sales"], price(form, marks))


def day(form):
    return lambda value: value.strftime(form)


def with_line(position, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[:position], line, *lines[position:]]) + "\n"


CLEAN = text()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(shlex.split(command))
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The library's own model on the typed table, in a file, and its predictions."""
    frame = pd.DataFrame(ROWS).astype({"day": "datetime64[s]"})
    X = frame.drop(columns=["id", "sales"])
    model = pb.BoostingRegressor(base_estimator="tree(min_samples_leaf=3)", n_estimators=8)
    path = tmp_path_factory.mktemp("reference") / "model"
    model.fit(X, frame["sales"]).save(path)
    return path, model.predict(X)


def assert_same(run, reference, name, flags=""):
    status, _, error = run(f"fit '{name}' --target sales --id id --out m {QUICK} {flags}")
    assert status == 0, error
    for model in ["m", reference[0]]:
        status, out, error = run(f"predict {model} '{name}' --id id {flags}")
        assert status == 0 and "warning" not in error, error
        _, *rows = csv.reader(io.StringIO(out))
        assert [row[0].strip() for row in rows] == [row["id"] for row in ROWS]
        np.testing.assert_allclose([float(row[1]) for row in rows], reference[1], rtol=1e-9)


ORDINARY = {
    "clean": CLEAN,
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "quoted": text(quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "title": "sales,,,,,,\n,,,,,,\n" + CLEAN,
    "title with separators": 'Shops, by sales; "March\t1 | 2\n\n' + CLEAN,
    "title with the target": "Report, sales\n" + CLEAN,
    "title with commas, over semicolons": "Sales, by shop, day\n" + text(delimiter=";"),
    "title with a quote": '"Big" shops, "March\n' + CLEAN,
    "header on two lines": 'Shops\n"a,\nb"' + "".join(f",{s}\n" for s in CLEAN.splitlines()),
    "separator after the header alone": CLEAN.replace("\n", ",,\n", 1),
    "separator after the rows alone": CLEAN.replace("\n", ",,\n").replace(",,\n", "\n", 1),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "notes": "# Exported today\nsep=,\n" + CLEAN,
    "blank lines": with_line(3, "  ") + "\n,,,,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "header case": text([f"{name.upper()} " for name in HEADER]),
    "accents apart": CLEAN.replace("ü", "u\u0308").replace("w Y", "w\xa0Y", 1),
    "N/A": text(price=lambda value: value or "N/A"),
    "exponents": text(price=price(".8e")),
    "day first": text(day=day("%d/%m/%Y")),
    "month first": text(day=day("%m/%d/%Y %H:%M")),
    "month names": text(day=day("%d %b %Y")),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_form_gives_the_typed_tables_result(run, reference, tmp_path, form):
    (tmp_path / "data.csv").write_bytes(ORDINARY[form].encode())
    assert_same(run, reference, "data.csv")


# A file, what the message says, and the flags in it that settle the matter.
UNCLEAR = {
    "decimal commas": (text(delimiter=";", **marked(".3f", ".,")), "'price'", "--decimal ','"),
    "thousands": (text(price=price(",.2f")), "'price'", "--decimal '.' --thousands ','"),
    "points": (text(**marked(",.3f", ".,")), "'price'", "--decimal ',' --thousands '.'"),
    "spaced": (text(**marked(",.3f", "\xa0,")), "'price'", "--decimal ',' --thousands ' '"),
    "error": (text(price=lambda value: value or "#DIV/0!"), "row 6", "--missing='#DIV/0!'"),
    "stray quote": (
        text(delimiter="\t").replace("\n", '\t"Big" Lake\n').replace('"Big" Lake', "note", 1),
        "quote",
        "--quote none",
    ),
    "ditto marks": (
        text(delimiter="\t").replace("\n", '\t"\n').replace('"', "note", 1),
        "quote",
        "--quote none",
    ),
    "ditto marks between commas": (
        CLEAN.replace("\n", ',"\n').replace('"', "note", 1),
        "quote",
        "--quote none",
    ),
    "totals": (CLEAN + "Total,,,,9,,9\n", "totals", "--footer 1"),
    "cp1252": (CLEAN.encode("cp1252"), "Cannot read", "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "Cannot read", "--encoding utf-16"),
    "short years": (text(day=day("%d/%m/%y")), "'day'", "--date-format %d/%m/%y"),
}
# What a model that was fitted on such a file must be told, to read a clean one.
STILL_UNCLEAR = dict.fromkeys(["points", "spaced"], "--decimal .")
STILL_UNCLEAR |= dict.fromkeys(["cp1252", "utf-16"], "--encoding utf-8")


@pytest.mark.parametrize("form", UNCLEAR)
def test_an_unclear_form_names_the_flag_that_settles_it(run, reference, tmp_path, form):
    content, cause, flags = UNCLEAR[form]
    (tmp_path / "data.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    for command in [
        "fit data.csv --target sales --id id --out m",
        f"predict {reference[0]} data.csv",
    ]:
        status, out, error = run(command)
        assert (status, out, error.count("\n")) == (1, "", 1)
        assert flags.split()[0] in error and cause in error
    assert_same(run, reference, "data.csv", flags)
    if form != "totals":  # The model remembers, and still reads a clean file or says why not.
        expected = run(f"predict m data.csv {flags}")[1]
        assert run("predict m data.csv")[:2] == (0, expected)
        (tmp_path / "clean.csv").write_text(CLEAN.replace("\n", ",note\n"), encoding="utf-8")
        status, out, error = run("predict m clean.csv")
        if flag := STILL_UNCLEAR.get(form):
            assert status == 1 and flag.split()[0] in error
            status, out, error = run(f"predict m clean.csv {flag}")
        assert (status, out) == (0, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(price=lambda value: value and f"${value}"), "'price', row 1, '$"),
        (text(price=lambda value: value and f"{value} kg"), "'price', row 1"),
        (text(price=lambda value: value and f"{value:.0f}%"), "'price', row 1"),
        (text(price=lambda value: value and f"({value})"), "'price', row 1"),
        (text(price=price(",.0f", ".,")), "ambiguous number"),
        (text(day=lambda value: f"{value.day % 12 + 1}/{value.month}/2024"), "ambiguous date"),
        (text(day=lambda value: "soon" if value == ROWS[7]["day"] else value), "'day', row 8"),
        (with_line(4, "x,2024-01-01,7,NA,true,3"), "Row 4 "),
        (with_line(4, "x,2024-01-01,7,NA,1,234.5,true,3"), "Row 4 "),
        (with_line(4, 'x,2024-01-01,7,"NA,1,true,3'), "quote"),
        (with_line(4, "x,2024-01-01,7,NA,1,true,"), "'sales' is missing in 1 of 61 rows"),
        (CLEAN.replace("city", "store"), "several columns named 'store'"),
        (CLEAN.replace("sales", "sale"), "Did you mean 'sale'"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
        ("\n\n", "is empty"),
    ],
    ids=lambda value: value[:30] if len(value) < 40 else "",
)
def test_a_faulty_file_is_refused_with_its_cause(run, tmp_path, content, cause):
    (tmp_path / "data.csv").write_text(content, encoding="utf-8")
    status, _, error = run("fit data.csv --target sales --id id --out m")
    assert status == 1 and cause.lower() in error.lower()
    assert not (tmp_path / "m").exists()


def test_parquet(run, reference, tmp_path):
    pd.DataFrame(ROWS, index=np.arange(60) ** 2).to_parquet(tmp_path / "data.PQ")
    assert_same(run, reference, "data.PQ")
    pd.DataFrame(ROWS).assign(price=lambda f: f["price"].map("{:,}".format)).to_parquet("text.pq")
    assert "--thousands ','" in run("fit text.pq --target sales --out m")[2]


def test_a_file_name_is_not_a_pattern(run, reference, tmp_path):
    (tmp_path / "sales=1").mkdir()
    (tmp_path / "sales=1/data[1]*.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "sales=1/data1.csv").write_text("id,sales\n1,2\n")
    assert_same(run, reference, "sales=1/data[1]*.csv")


def test_predict_reads_columns_as_the_model_knows_them(run, reference, tmp_path):
    """Alone, these rows' stores look like plain numbers and their city like a gap."""
    chosen = [i for i, row in enumerate(ROWS) if row["store"] != "007" and row["city"] == "NA"]
    lines = CLEAN.splitlines()
    (tmp_path / "few.csv").write_text("\n".join([lines[0], *(lines[i + 1] for i in chosen)]))
    found = [float(line) for line in run(f"predict {reference[0]} few.csv")[1].split()[1:]]
    np.testing.assert_allclose(found, reference[1][chosen])


def test_category_and_number_override_the_guess(run, tmp_path):
    (tmp_path / "data.csv").write_text("a,b,c,y\n01,1,1st,1.5\n02,2,2nd,2.5\n03,3+,3rd,3\n")
    assert "--category 'b'" in run("fit data.csv --target y --out m")[2]
    assert run("fit data.csv --target y --out m --category b --number a")[0] == 0
    assert [c.kind for c in pb.load("m").schema_.columns] == ["number", "category", "category"]


def test_time_zones_name_one_instant(run, tmp_path):
    rows = "".join(f"2024-01-01T{hour:02}:00:00+02:00,{hour}.5\n" for hour in range(2, 22))
    (tmp_path / "data.csv").write_text("at,y\n" + rows)
    (tmp_path / "new.csv").write_text("at\n2024-01-01 08:00:00Z\n")
    assert run("fit data.csv --target y --out m --learner 'linear(l2=0)' --rounds 200")[0] == 0
    assert float(run("predict m new.csv")[1].split()[1]) == pytest.approx(10.5, abs=0.01)


@pytest.mark.parametrize("line", ['"1,x', '1,"x', '1,"x"y'])
def test_an_unclosed_quote_far_down_never_swallows_the_rest(run, tmp_path, line):
    (tmp_path / "data.csv").write_text("y,a\n" + "1.5,x\n" * 30_000 + line + "\n2,y\n3,z\n")
    status, _, error = run("fit data.csv --target y --out m --rounds 1")
    assert status == 1 and "quote" in error


def predictions(run, content, flags=""):
    Path("new.csv").write_text(content, encoding="utf-8")
    status, out, error = run(f"predict m new.csv {flags}")
    return [float(line) for line in out.split()[1:]] if status == 0 else error


def fit(run, content, flags=""):
    Path("data.csv").write_text(content, encoding="utf-8")
    status, _, error = run(f"fit data.csv --target y --out m {QUICK} {flags}")
    assert status == 0, error
    return pb.load("m")


def test_points_between_thousands_are_remembered_and_never_guessed(run):
    rows = "".join(f"{n}.200;{n},5\n" for n in range(1, 30))
    model = fit(run, "area;y\n" + rows, "--thousands .")
    expected = model.predict([[2200], [25200]]).tolist()
    assert predictions(run, "id;area\na;2.200\nb;25.200\n") == expected
    assert predictions(run, "area\n2.200\n25.200\n") == expected
    assert predictions(run, "id,area\na,2200\nb,25200.0\n") == expected
    assert "--thousands ." in predictions(run, "id,area\na,2.200\nb,25.200\n")
    assert predictions(run, "id;area\na;25.200\n", "--decimal .") == expected[:1]

    Path("data.csv").write_text("area;y\n" + rows.replace(",5", ""))
    assert "ambiguous number" in run("fit data.csv --target y --out m")[2]
    fit(run, "area,y\n" + "".join(f"{n}200,{n}.5\n" for n in range(1, 30)))
    assert "ambiguous number" in predictions(run, "id;area\na;2.200\nb;25.200\n")


def test_what_the_training_file_proved_settles_a_later_one(run):
    days = pd.date_range("2024-01-01", periods=90, freq="4D")
    rows = "".join(f"{day:%d/%m/%Y},{i / 4},{i}.5\n" for i, day in enumerate(days))
    model = fit(run, "day,x,y\n" + rows)
    later = pd.DataFrame({"day": pd.to_datetime(["2024-11-02", "2024-01-12"]), "x": [951, 3.446]})
    expected = model.predict(later).tolist()
    assert predictions(run, "day,x\n02/11/2024,951\n12/01/2024,3.446\n") == expected
    american = "day,x\n11/02/2024,951\n01/12/2024,3.446\n"
    assert predictions(run, american + "01/31/2024,1\n")[:2] == expected
    assert predictions(run, american, "--date-format %m/%d/%Y") == expected
    assert "--date-format" in predictions(run, american.replace(",", "\t"))


def test_missing_markers_add_up_and_quoted_labels_are_known(run):
    names = ['"Big" Lake', "Ford"]
    rows = "".join(f"{names[i % 2]}\t{i if i % 5 else -99}\t{i % 2 + i / 40}\n" for i in range(60))
    model = fit(run, "place\tx\ty\n" + rows, "--quote none --missing=-99")
    later = pd.DataFrame({"place": names, "x": np.nan})
    expected = model.predict(later).tolist()
    for separator in "\t,":
        saved = later.assign(x=["-99", "lost"]).to_csv(sep=separator, index=False)
        assert predictions(run, saved, "--missing lost") == expected


@pytest.mark.parametrize("change", [{"thousands": "]|("}, {"quote": "]|("}, {"separator": 3}])
def test_a_false_record_is_an_error(run, change):
    model = fit(run, "x,y\n1,1.5\n2,2.5\n")
    model.metadata_["reading"] |= change
    model.save("m")
    assert "plugboost: error" in predictions(run, "x\n1\n")


def test_an_encoding_is_remembered_for_files_that_may_have_it(run):
    Path("data.csv").write_text("town,y\n" + "Zürich,1.5\nBern,9\n" * 9, encoding="cp1252")
    assert run(f"fit data.csv --target y --out m {QUICK} --encoding cp1252")[0] == 0
    expected = pb.load("m").predict([["Bern"], ["Zürich"]]).tolist()
    assert predictions(run, "town\nBern\n") == expected[:1]
    assert "--encoding" in predictions(run, "town\nBern\nZürich\n")
    assert predictions(run, "town\nBern\nZürich\n", "--encoding utf-8") == expected


def test_a_footer_counts_empty_rows_but_not_blank_lines(run):
    model = fit(run, "x,y\n" + "".join(f"{i},{i}.5\n" for i in range(30)))
    expected = model.predict([[1], [25]]).tolist()
    assert predictions(run, "x,z\n1,a\n25,b\n,\n\nSource: us\n,\n", "--footer 2") == expected


def test_a_cell_may_hold_lines_and_separators(run):
    model = fit(run, "x,y\n" + "".join(f"{i},{i}.5\n" for i in range(30)))
    note = 'Hi, "all"\n\nTotal\n1,2'
    pd.DataFrame({"x": [1, 25], "note": [note, "b"]}).to_csv("new.csv", index=False)
    found = json.loads(run("predict m new.csv --id note --json")[1])
    assert [row["note"] for row in found] == [note, "b"]
    assert [row["prediction"] for row in found] == model.predict([[1], [25]]).tolist()


@pytest.mark.parametrize("blank", ["", " ", '""'])
def test_a_blank_row_of_a_one_column_file_keeps_its_place(run, blank):
    model = fit(run, "x,y\n" + "".join(f"{i},{i}.5\n" for i in range(30)))
    expected = model.predict([[np.nan], [1], [np.nan], [np.nan], [25]]).tolist()
    content = f"Sizes, March\n\nx\n{blank}\n1\n{blank}\n{blank}\n25\n\n"
    assert predictions(run, content) == expected
    assert predictions(run, content + "Source: us\n", "--footer 1") == expected


def sheet_of(lines, expected, *flags):
    args = make_parser().parse_args(["predict", "m", "t", *flags])
    return Sheet(Path("t"), "\n".join(lines).encode(), expected, args)


@pytest.mark.parametrize("width", [2, 3, 14, 300])
@pytest.mark.parametrize("n_rows", [1, 4000])
def test_a_title_is_skipped_at_any_size(width, n_rows):
    names = [f"c{i}" for i in range(width)]
    lines = ["Loans, c1", "a, b, c; d", ",".join(names), *[",".join("7" * width)] * n_rows]
    for expected in [["c1"], ["misspelt"]][: 1 + (width > 3)]:
        sheet = sheet_of(lines, expected)
        (column,) = sheet.fetch(["c0"], ())
        assert (list(sheet.columns), len(column.written)) == (names, n_rows)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_numbers_are_read_exactly_in_every_block(monkeypatch, marks):
    monkeypatch.setattr("plugboost.cli.values.BLOCK_CELLS", 100)
    rng = np.random.default_rng(0)
    floats = rng.normal(size=(4, 40)) * 10.0 ** rng.integers(-9, 20, (4, 40))
    columns = [*floats.tolist(), *rng.integers(-(2**63), 2**63 - 1, (3, 40)).tolist()]
    spelling = str.maketrans(",.", marks)
    lines = ["|".join(map("{:,}".format, row)) for row in zip(*columns, strict=True)]
    lines = ["a|b|c|d|e|f|g", *(line.translate(spelling) for line in lines), "NA||?| |-|\\N|"]
    sheet = sheet_of(lines, ["a"], "--thousands", marks[0], "--decimal", marks[1])
    for column, expected in zip(sheet.fetch([*"abcdefg"], ()), columns, strict=True):
        cells = column.guess()
        assert cells.known.tolist() == expected and cells.missing[-1]


def typed_table():
    rng = np.random.default_rng(0)
    n, absent = rng.integers(0, 40, (12, 200)), rng.random(200) < 0.1
    columns = {
        "grade": pa.array(np.array(["1", "2", "3+"])[n[0] % 3], mask=absent).dictionary_encode(),
        "wait": pa.array(n[1], pa.duration("ms"), mask=absent),
        "Wait": pa.array(n[2], pa.duration("ns")),
        "at": pa.array(n[3] * 10**12, pa.timestamp("ns", "Asia/Tokyo"), mask=absent),
        "day": pa.array(n[4].astype("M8[D]"), mask=absent),
        "serial": pa.array(2**60 + n[5], mask=absent),
        "cost": pa.array([Decimal(int(each)) / 100 for each in n[6]]),
        "flag": pa.array(n[7] > 20, mask=absent),
        "narrow": pa.array(n[8] / 7, mask=absent).cast(pa.float32()),
        "clock": pa.array([dt.time(0, each) for each in n[9]]),
        "bytes": pa.array([b"ab"[each % 2 :] for each in n[10]], mask=absent),
        "nothing": pa.nulls(200),
    }
    return pa.table(columns), n.sum(axis=0) + 0.5


def write_parquet(table, writer="pandas"):
    if writer == "polars":
        pl.from_arrow(table).write_parquet("t.pq")
    elif writer == "arrow":
        pq.write_table(table, "t.pq")
    else:
        notes = pa.Schema.from_pandas(table.to_pandas(), preserve_index=False).metadata
        pq.write_table(table.replace_schema_metadata(notes), "t.pq")


def test_durations_that_only_arrow_marks_are_not_taken_for_numbers(run):
    X, y = typed_table()
    pb.BoostingRegressor(n_estimators=2).fit(X, y).save("m")
    write_parquet(X, "arrow")
    assert "'wait' held duration values" in run("predict m t.pq")[2]


@pytest.mark.parametrize("writer", ["pandas", "arrow", "polars"])
def test_parquet_keeps_every_type(run, writer):
    X, y = typed_table()
    flags = ""
    if writer != "pandas":  # Parquet itself has no categories or durations.
        for name in "wait", "Wait":
            X = X.set_column(X.column_names.index(name), name, X[name].cast(pa.int64()))
        flags = "--category grade"
    write_parquet(X.append_column("y", [y]).append_column("nested", [[{"a": [1]}] * 200]), writer)
    assert run(f"fit t.pq --target y --drop nested --out m --rounds 40 {flags}")[0] == 0
    expected = pb.BoostingRegressor(n_estimators=40, random_state=0).fit(X, y)
    assert list(pb.load("m").schema_.columns) == list(expected.schema_.columns)
    status, out, error = run("predict m t.pq --json --id serial,day,grade")
    assert (status, error) == (0, "")
    found = pd.DataFrame(json.loads(out), dtype=object)
    np.testing.assert_allclose(found["prediction"].tolist(), expected.predict(X))
    assert found["serial"].tolist() == X["serial"].to_pylist()
    assert found["grade"].tolist() == X["grade"].to_pylist()
    assert found["day"].tolist() == X["day"].cast(pa.string()).to_pylist()

    flags += " --category flag,day,narrow"
    assert run(f"fit t.pq --target y --drop nested --out m {flags}")[0] == 0
    assert run("predict m t.pq")[::2] == (0, "")
    Path("t.pq").write_bytes(Path("t.pq").read_bytes()[:-20])
    assert "Cannot read t.pq" in run("predict m t.pq")[2]


WITHOUT_FRAMES = """
import sys

class Refuse:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in ("pyarrow", "pandas", "polars"):
            return None
        return next(filter(None, (each.find_spec(name, *_) for each in finders)), None)

    def find_distributions(self, *args):
        return finders[-1].find_distributions(*args)

finders = [each for each in sys.meta_path if isinstance(each, type)]
sys.meta_path = [each for each in sys.meta_path if each not in finders] + [Refuse()]

from plugboost.cli import main

for command in sys.argv[1:]:
    assert main(command.split()) == 0, command
assert not {"pyarrow", "pandas", "polars"} & sys.modules.keys()
"""


def test_no_frame_library_is_needed(run):
    Path("t.csv").write_text(CLEAN, encoding="utf-8")
    X, y = typed_table()
    write_parquet(X.append_column("sales", [y]))
    commands = ["compare t.pq --target sales --rounds 2 --cv 2 --against lightgbm --threads 1"]
    for name in "t.csv", "t.pq":
        commands += [f"fit {name} --target sales --rounds 9 --out m{name} --threads 1"]
        commands += [f"predict m{name} {name} --out {name}.out"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_FRAMES, *commands], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name in "t.csv", "t.pq":
        assert Path(f"{name}.out").read_text() == run(f"predict m{name} {name}")[1]


def test_a_pipeline_as_a_rival_picks_columns_by_name(run):
    Path("t.csv").write_text(CLEAN, encoding="utf-8")
    Path("own.py").write_text(
        "from sklearn import compose, linear_model, pipeline, preprocessing\n"
        "pick = compose.make_column_transformer((preprocessing.OneHotEncoder(), ['city']))\n"
        "rival = pipeline.make_pipeline(pick, linear_model.Ridge())\n"
    )
    command = "compare t.csv --target sales --cv 2 --rounds 2 --against own.py:rival --json"
    assert [each["loss"] > 0 for each in json.loads(run(command)[1]).values()] == [True, True]
