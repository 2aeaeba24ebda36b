"""A table as people save it gives the instance of the clean file, or a message that names the cause."""

import csv
import gzip
import io
import unicodedata
from datetime import datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ddcopt
from ddcopt import InputError, Job
from tests.support.samples import SITE, TABLE, notes

JOBS = (
    Job(name="train", work=1200.5, demand={"cpu": 32, "memory": 256}, max_latency=300),
    Job(name="Zoë", work=60, demand={"cpu": 0.5, "memory": 1.75}, release=1500, after=["train"]),
    Job(name="etl", work=90, demand={"cpu": 2, "memory": 8}, release=20, after=["train", "Zoë"]),
)
HEADER, BODY = TABLE.split("\n", 1)
ROWS = [line.split(",") for line in TABLE.splitlines()]
GERMAN = TABLE.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": TABLE,
    "tabs": TABLE.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("1500", "1.500"),
    "thousands spaces": GERMAN.replace("1500", "1\u00a0500"),
    "thousands commas": TABLE.replace("1500", '"1,500"'),
    "BOM and CRLF": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": TABLE.replace("\n", "\r"),
    "UTF-16": TABLE.replace(",", "\t").encode("utf-16"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "accent apart": TABLE.replace("Zoë", unicodedata.normalize("NFD", "Zoë"), 1),
    "gzip": gzip.compress(TABLE.encode()),
    "capitals": HEADER.upper().replace("_", " ") + "\n" + BODY,
    "spaces": TABLE.replace(",", " , "),
    "empty rows": "\n" + TABLE.replace("\n", "\n\n,,,,,,\n"),
    "title": "Jobs for March, by work\nExported: today\n\n" + TABLE,
    "sep line": "sep=;\n" + GERMAN,
    "empty columns": "\n".join(f",{line}," for line in TABLE.splitlines()),
    "columns reversed": "\n".join(",".join(reversed(row)) for row in ROWS),
    "all quoted": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS),
    "header repeated": TABLE.replace("etl,", HEADER + "\netl,"),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_table_as_people_save_it(table, variant):
    jobs = table(SAVED_AS[variant]).jobs
    assert jobs == JOBS and list(jobs[0].demand) == ["cpu", "memory"]


LETTERS = st.characters(categories=["Lu", "Ll", "Lo", "So"]) | st.sampled_from(',;"\t|\n ')


@settings(max_examples=60)
@given(name=st.text(LETTERS, max_size=12), delimiter=st.sampled_from(",;\t"))
def test_any_name_in_utf_8_is_kept(timetable, name, delimiter):
    name, text = unicodedata.normalize("NFC", f"a{name}z"), io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["name", "work"], [name, 1]])
    assert [job.name for job in timetable(text.getvalue()).jobs] == [name]


@pytest.mark.parametrize(
    ("text", "option", "settled", "work"),
    [
        ('work\n"1,234"', "--decimal", {"decimal": "comma"}, "1.234"),
        ("name;work\na;1.234", "--decimal", {"decimal": "comma"}, "1234"),
        ("start,end\n01/02/2024,02/02/2024", "--date-order", {"date_order": "dmy"}, "86400"),
        ("work\n1:30", "--unit work=h", {"units": {"work": "h"}}, "5400"),
        ("work (ticks)\n5", "--unit work=", {"units": {"work": ""}}, "5"),
        ("work,Work\n1,2", "--column 'work=#1'", {"columns": {"work": "#2"}}, "2"),
        ("name,took\na,5", "--column work=TITLE", {"columns": {"work": "took"}}, "5"),
        ("name,work\na,1\na,1", "--column name=", {"columns": {"name": ""}}, "1"),
        (
            "start,end\n45352.3333333333,45352.375",
            "--unit start=d --unit end=d",
            {"units": {"start": "d", "end": "d"}},
            "3600",
        ),
        (
            "start,end\n1709280000000,1709280001500",
            "--unit start=ms",
            {"units": {"start": "ms", "end": "ms"}},
            "1.5",
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(timetable, text, option, settled, work):
    with pytest.raises(InputError, match=option):
        timetable(text)
    assert timetable(text, **settled).jobs[0].work == Decimal(work)


def test_an_encoding_can_be_named(timetable):
    assert timetable("name,work\n訓練,1".encode("shift_jis"), encoding="shift_jis").jobs[0].name == "訓練"


def test_another_row_can_settle_what_one_leaves_open(timetable):
    assert timetable("name;work\na;1,234\nb;0,5").jobs[0].work == Decimal("1.234")
    assert timetable("start,end\n01/02/2024,02/02/2024\n02/13/2024,02/14/2024").jobs[0].work == 31 * 86400


def test_bad_cells_are_reported_together_by_row_and_column(table):
    text = "Title\n\nname,work,cpu\na,soon,-1\nb,1,2\n\nc,,3 parsecs\nb,1,1\nd,1,5,5\n"
    with pytest.raises(InputError) as error:
        table(text)
    expected = [
        "row 4, column 'work': 'soon' is not a number",
        "row 4, column 'cpu': '-1' is negative",
        "row 7, column 'work': is empty",
        "row 7, column 'cpu': '3 parsecs' has the unknown unit",
        "row 8, column 'name': 'b' is also the name in row 5",
        "row 9: has 4 cells and the header 3",
    ]
    for line, start in zip(str(error.value).splitlines(), expected, strict=True):
        assert line.partition("jobs.csv: ")[2].startswith(start)
    with pytest.warns(UserWarning, match="rows with a bad cell: 4"):
        assert [job.name for job in table(text, skip_bad_rows=True).jobs] == ["b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE + "Total,1350.5,34.5,265.75,,,", "row 5: 'Total' looks like a row of totals"),
        ("team,work\nred,1\nTOTAL,1", "row 3: 'TOTAL' looks like a row of totals"),
        (TABLE.replace("train|", "trian|"), "row 4, column 'after': no job is named 'trian'; did you mean"),
        (TABLE.replace("300,", "300,etl"), "after has a cycle"),
        ('name,work\n"a,1\nb,2\n', "row 2: a quotation mark"),
        ("work,memory\n1,5", "row 2: a demand for memory needs a demand for cpu"),
        ("work,release\n1,5\n1,2024-03-01", "row 3.*does not go with the earlier times"),
        ("work,release\n1,2024-03-01 08:00 CET", "write its offset"),
        ("work,release\n1,March 5", "year, month and day"),
        (HEADER, "has no rows"),
        ("", "the table is empty"),
        (b"\xd0\xcf\x11\xe0 and so on", "save it as .xlsx"),
        (b"PK\x03\x04 and so on", "not a readable .xlsx"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_refused(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbook_with_a_title_and_another_sheet(table):
    typed = [[float(cell) if cell[:1].isdigit() else cell or None for cell in row] for row in ROWS]
    instance = table(workbook(notes=[["read me"]], jobs=[["March"], [], *typed]))
    assert instance.jobs == JOBS and "unused the sheet 'notes'" in notes(instance)


def test_two_sheets_of_jobs_need_a_choice(table):
    content = workbook(march=ROWS, april=ROWS[:2])
    with pytest.raises(InputError, match="--sheet"):
        table(content)
    assert table(content, sheet="April").jobs == JOBS[:1]


def test_a_workbooks_own_dates_and_durations(timetable):
    rows = [[timedelta(hours=25), datetime(2024, 3, 1, 8)], [timedelta(seconds=90), datetime(2024, 3, 1, 9)]]
    jobs = timetable(workbook(jobs=[["work", "release"], *rows])).jobs
    assert [(job.work, job.release) for job in jobs] == [(90_000, 0), (90, 3600)]


def test_a_formula_without_a_value_is_not_taken_for_an_empty_cell(table):
    with pytest.raises(InputError, match=r"row 2, column 'cpu': .*formula"):
        table(workbook(jobs=[["work", "cpu"], [1, "=A2*2"]]))


def test_a_dataframe_gives_the_jobs_of_its_file():
    frame = pd.read_csv(io.StringIO(TABLE))
    for variant in (frame, frame.set_index("name"), frame.convert_dtypes()):
        assert ddcopt.import_table(variant, SITE).jobs == JOBS


def test_a_dataframes_own_types():
    frame = pd.DataFrame(
        {
            "name": [1, 2],
            "work": pd.to_timedelta(["90s", "1h"]),
            "release": pd.to_datetime(["2024-03-01 08:00", "2024-03-01 08:01"], utc=True),
            "cpu": pd.Series([0.1, None], dtype="float32"),
            "after": [[], [1]],
        }
    )
    assert ddcopt.import_table(frame, SITE).jobs == (
        Job(name="1", work=90, demand={"cpu": 0.1}),
        Job(name="2", work=3600, release=60, after=["1"]),
    )
