"""How the command line reads files: the clean file's result, or a message that names the cause."""

import csv
import datetime as dt
import io
import shlex

import numpy as np
import pandas as pd
import pytest

import plugboost as pb
from plugboost.cli import main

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
    "totals": (CLEAN + "Total,,,,9,,9\n", "totals", "--footer 1"),
    "cp1252": (CLEAN.encode("cp1252"), "Cannot read", "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "Cannot read", "--encoding utf-16"),
    "short years": (text(day=day("%d/%m/%y")), "'day'", "--date-format %d/%m/%y"),
}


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
