"""Tables and texts as people save them, against Python's csv and json."""

import csv
import io
import json
import random

import pytest


@pytest.fixture
def read(drive, tmp_path):
    """The inputs in a file with the given content; with status=1, the error."""

    def run(name, content, columns=None, kind="texts", status=0):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = drive("inputs", path, kind, *([columns] if columns else []), status=status)
        return done.stderr if status else [json.loads(line) for line in done.stdout.split("\n")[:-1]]

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes(read, encoding, delimiter, quoting):
    rng = random.Random(0)
    rows = [["".join(rng.choices('ab é😀,;"\n', k=rng.randrange(12))) for _ in range(2)] for _ in range(4000)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([["My data, 2024"], [], ["id", "First Text", "SECOND_TEXT"], ["", "", ""]])
    writer.writerows([i, *row] for i, row in enumerate(rows))
    assert read("a.csv", text.getvalue().encode(encoding), "first_text,second_text") == rows


@pytest.mark.parametrize("indent", [None, 1])
def test_what_the_json_module_writes(read, indent):
    rng = random.Random(0)
    texts = ["".join(rng.choices('a é{}[]:,"\\\n', k=rng.randrange(9))) for _ in range(2000)]
    rows = [{"more": [{text: {}}, {}], "text": text} for text in texts]
    for content in [
        json.dumps(rows, indent=indent),
        "\n".join(json.dumps(row, indent=indent) for row in rows),
    ]:
        assert read("a.json", content) == [[text] for text in texts]


def test_a_tsv_with_stray_quotes_keeps_its_rows(read):
    rows = [
        ['"open', "a"],
        ["b", 'close"'],
        ["c", '"open'],
        ["d", 'close"'],
        ['"x" y', '5"'],
        ['"e', 'f"'],
        ["g", '"'],
    ]
    assert read("a.tsv", "x\ty\n" + "".join("\t".join(row) + "\n" for row in rows), "x,y") == rows


@pytest.mark.parametrize(
    ("name", "content", "columns", "expected"),
    [
        ("a.txt", 'text\n\n"b",c\n', None, [["text"], [""], ['"b",c']]),
        ("a.csv", 'text\na, b\n\n"c\nd"\n', None, [["a, b"], [""], ["c\nd"]]),
        ("a.csv", 'id, text\n1, "a, b"\n2, 5" disk\n', None, [["a, b"], ['5" disk']]),
        ("a.csv", "sep=;\ntext;label;\na;1;\n;;\nb;2\n", None, [["a"], ["b"]]),
        ("a.tsv", "1\ta\tb\n2\tc\td\textra\n", "3,2", [["b", "a"], ["d", "c"]]),
        ("a.jsonl", '{"Text": "a"}\n\n{"id": 1, "Text": 2}', None, [["a"], ["2"]]),
        ("a.json", '[\n {"text":\n "a"}, {"text": "]"}\n]\n', None, [["a"], ["]"]]),
        ("a.jsonl", '{"x": ["a", "b"], "y": ["c", "d"]}', "x,y", [["a", "c"], ["b", "d"]]),
        (
            "a.jsonl",
            '{"translation": {"en": "a", "fr": "b"}}\n{"translation": {"fr": "d", "en": "c"}}',
            None,
            "ac",
        ),
        ("a.jsonl", '{"translation": {"en": "a", "fr": "b"}}', "fr", "b"),
    ],
)
def test_layouts(read, name, content, columns, expected):
    assert read(name, content, columns) == [list(row) for row in expected]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv: the table is empty"),
        ("a.csv", "x,y\n1,text\n", "cannot find text among the columns (x, y); name them with `columns`"),
        ("a.csv", "apple\ntext\npear\n", "among the columns (apple)"),
        ("a.csv", "text,text\na,b\n", '2 columns are named "text"'),
        ("a.csv", "text,label\na,b,1\n", "a.csv:2: the row has 3 cells, but the table has 2 columns"),
        ("a.csv", "text,label\na\nb,1\n", "a.csv:2: the row has 1 cells"),
        ("a.csv", 'text,label\n"a,1\nb,2\n', "a.csv:2: a quotation mark is not closed"),
        ("a.csv", b"text\ncaf\xe9\n", "a.csv:2: not valid UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"\n{"text": "c"}', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txet": "b"}', 'a.jsonl:2: "text" is missing'),
        ("a.jsonl", '{"text": null}', 'a.jsonl:1: "text" is null'),
        ("a.json", '[{"text": "a"},', "the array has no end"),
        ("a.json", '["a"]', "expected an object"),
        ("a.txt", "version https://git-lfs.github.com/spec/v1\nsize 9\n", "a.txt:1: a Git LFS pointer"),
        ("a.png", "", "these are images"),
    ],
)
def test_errors_name_their_place_and_cause(read, name, content, message):
    assert message in read(name, content, status=1)


def test_standard_input_is_a_text_a_line_unless_columns_are_given(drive):
    assert drive("inputs", "-", "texts", input='{"x": "a"}\n').stdout == json.dumps(['{"x": "a"}']) + "\n"
    assert drive("inputs", "-", "texts", "x", input='{"x": "a"}\n').stdout == '["a"]\n'
    assert drive("inputs", "-", "texts", "x", input="y\tx\nb\ta\n").stdout == '["a"]\n'


def test_listed_images_lie_beside_their_list(read, drive, tmp_path):
    assert read("list.txt", "a.png\n/b.png\n", kind="images") == [[str(tmp_path / "a.png")], ["/b.png"]]
    assert drive("inputs", "-", "images", input="a.png\n").stdout == '["a.png"]\n'
