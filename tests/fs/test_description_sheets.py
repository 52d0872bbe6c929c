"""A sheet of descriptions is read as spreadsheets save it."""

import pytest

from longhold.errors import TooLarge, UsageError
from longhold.fs import description_sheets
from longhold.fs.description_sheets import Sheet, sheet_lines

CLEAN = 'filename,dc.title,dc.subject,dc.subject\na.txt,"Köln, Dom; Süd",trade,ships\nb/c.txt,Second,,\n'
ROWS = [
    ("a.txt", {"title": ["Köln, Dom; Süd"], "subject": ["trade", "ships"]}),
    ("b/c.txt", {"title": ["Second"]}),
]
SEMICOLONS = 'filename;dc.title;dc.subject;dc.subject\na.txt;"Köln, Dom; Süd";trade;ships\nb/c.txt;Second;;\n'
TABS = "filename\tdc.title\tdc.subject\tdc.subject\na.txt\tKöln, Dom; Süd\ttrade\tships\nb/c.txt\tSecond\n"
SAVED = {
    "clean": CLEAN.encode(),
    "Excel's CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "semicolons": SEMICOLONS.encode(),
    "a separator line": f"sep=;\n{SEMICOLONS}".encode(),
    "tabs": TABS.encode(),
    "Excel's Unicode text": TABS.encode("utf-16"),
    "a title and empty rows": f"Accession 14, box 2;;;\n;;;\n\n{SEMICOLONS};;;\n\n".encode(),
    "other headings": CLEAN.replace("filename,dc.title,dc.subject", "File Name , Title, DC:Subject").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "a repeated header": (CLEAN + CLEAN.splitlines()[0]).encode(),
}


def rows_of(content):
    return [(row.filename, row.problem or row.fields) for row in Sheet(content).rows()]


@pytest.mark.parametrize("how", SAVED)
def test_each_way_of_saving_gives_the_same_rows(how):
    assert rows_of(SAVED[how]) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "line 2 of the sheet is not in the encoding UTF-8"),
        (b"PK\3\4 a workbook", "is a workbook"),
        (b"", "no header row"),
        (b"name,size\na,1\n", "no header row"),
        (b"filename,dc.titel\na,b\n", "Did you mean 'title'"),
        (b'filename,dc.title\na,"open\nb,c\n', "row 2 of the sheet cannot be read"),
    ],
)
def test_a_sheet_that_cannot_be_read_gets_its_cause(content, cause):
    with pytest.raises(UsageError, match=cause):
        rows_of(content)


def test_a_row_with_an_unquoted_separator_is_not_read_into_the_wrong_fields():
    ((_, problem),) = rows_of(b"filename,dc.title,dc.date\na,Bergen, Norway,1887\n")
    assert "column without a heading" in problem


def test_a_sheet_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(description_sheets, "MAX_SIZE", 10)
    with pytest.raises(TooLarge):
        Sheet(CLEAN.encode())


def test_a_written_sheet_runs_no_formula_and_reads_back_the_same():
    fields = {"title": ["=1+1", "'=2", "@home", "it's"], "abstract": ['two\nlines, "quoted"']}
    text = "".join(sheet_lines([(b"-a.txt", fields)]))
    assert "'-a.txt,'=1+1,''=2,'@home,it's" in text
    assert rows_of(text.encode()) == [("-a.txt", fields)]
