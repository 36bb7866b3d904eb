import pytest

from lesion_agreement.errors import UserError
from lesion_agreement.io.tables import read_table

FORMS = {
    "plain": "image_id,level\n007,None\n1.10,NA\n",
    "byte-order mark and CRLF": "\ufeffimage_id,level\r\n007,None\r\n1.10,NA",
    "semicolons": "sep=;\nimage_id;level\n007;None\n1.10;NA\n",
    "tabs and CR": "image_id\tlevel\r007\tNone\r1.10\tNA\r",
    "title": 'Scores, by "level"\n\nImage ID,LEVEL\n007,None\n1.10,NA\n',
    "empty rows and columns": ",,,\n,image_id,level,\n,007,None,\n,,,\n\n,1.10,NA\n",
    "padding and quotes": ' image_id , "level"\n"007", "None"\n 1.10 ,NA \n',
    "pasted together": "image_id,level\n007,None\nimage_id,level\n1.10,NA\n",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "t.csv", ["image_id", "level"])
    assert table.to_dict("records") == [
        {"image_id": "007", "level": "None"},
        {"image_id": "1.10", "level": "NA"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header row"),
        (b"id,ID\n1,2", "several columns named 'id'"),
        (b"id,x\n1,0,5", "line 2: 3 cells under 2 columns"),
        (b'id,x\n1,"a\n2,b\n', "broken quote after line 1"),
        (b"id\n\x81\x8d\x8f", "not text in UTF-8"),
    ],
)
def test_a_bad_table_gets_its_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "t.csv", ["id"])
