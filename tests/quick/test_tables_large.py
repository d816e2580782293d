"""A large table reads the same with pyarrow as with the csv module."""

import random
import sys

import pytest

import servedebug
from servedebug.check import pipeline
from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.formats.tables import arrow, delimited
from servedebug.formats.tables.delimited import EncodedCells, TableHints, read_large_table

SEEDS = 10
USUAL = '"some, words that make the line long enough",12,0.5,{gap}'
ODD_TEXTS = [
    *('"a, ""b"""', "é日本😀", " x ", "", '""', '"two\nlines"', '"a\rb"', "a\rb", '12" pan', '"Best" pan', '"open'),
    *("\ufeffx", "#x", "a\tb", "a\0b", "a\x0cb\u2028c", "NA", "caf\udce9", "x,y", "x" * 256, "Total", "\nx", 'a""b'),
]
ODD_NUMBERS = [
    *("", "-7", "+7", "007", "-0", " 7", "7 ", '"7"', "1.5", "1.", ".5", "1e-3", "1E5", "1e999", "1e", "-", ".", "--1"),
    *("0x10", "1_0", "nan", "nan(1)", "inf", "NA", "true", "\u0661", str(2**63), str(2**53 + 1), "1/2", "1.2.3"),
]
ODD_ROWS = [
    *(f"{text},1,2,3" for text in ODD_TEXTS),
    *(row.format(number) for number in ODD_NUMBERS for row in ("x,{},2,3", "x,1,{},3", "x,1,2,{}")),
    *(",,,", "", "x,1,2", "x,1,2,3,4"),
]


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(delimited, "_LARGE", 0)
    monkeypatch.setattr(delimited, "SAMPLE_SIZE", 200)
    monkeypatch.setattr("servedebug.formats.tables.rows.SAMPLE_SIZE", 200)
    monkeypatch.setattr(arrow, "_WINDOW", 500)
    monkeypatch.setattr(arrow, "_WINDOW_PER_COLUMN", 0)


def model(id_type="int64", shape=(-1, 1)):
    types = {"text": "bytes", "id": id_type, "price": "float64", "size": "float32"}
    inputs = tuple(TensorSpec(name, dtype, shape) for name, dtype in types.items())
    return Model("triton", "m", (Signature("default", inputs, ()),), max_batch_size=0)


def table(rows, start="", line_end="\n", last_end=True):
    usual = [USUAL.format(gap=gap) for gap in ("", "2.5")] * 12
    text = start + line_end.join(["text,id,price,size", *usual, *rows]) + line_end * last_end
    return text.encode(errors="surrogateescape")


def outcome(data, spec, **options):
    """The bytes that were judged, and the report."""
    bodies, judge = [], pipeline.judge

    def recording(payload, target, wire, *others, **keywords):
        bodies.append(wire.body)
        return judge(payload, target, wire, *others, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "judge", recording)
        try:
            report = servedebug.check(data, spec=spec, input_format="csv", **options)
        except servedebug.UsageError as error:
            return str(error)
    return bodies, report.to_dict()


def assert_same_without_pyarrow(data, spec, **options):
    with_it = outcome(data, spec, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "pyarrow.csv", None)
        assert read_large_table(data, "t.csv", TableHints()) is None
        assert outcome(data, spec, **options) == with_it


@pytest.mark.parametrize("row", ODD_ROWS, ids=range(len(ODD_ROWS)))
def test_an_odd_row_reads_the_same(row):
    assert_same_without_pyarrow(table([row, "end,3,4,5"]), model())


@pytest.mark.parametrize("start", ["", "\ufeff", "Résumé\n\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_usual_tables_are_never_decoded_whole(start, line_end):
    data = table(['"日本 ""x""",3,4,', ",5,6,7"], start, line_end, last_end=not start)
    assert isinstance(read_large_table(data, "t.csv", TableHints()).cells, EncodedCells)
    assert_same_without_pyarrow(data, model())
    assert_same_without_pyarrow(data, model("bytes", (-1,)))
    assert_same_without_pyarrow(data, model(), columns="id,text")
    assert_same_without_pyarrow(data, model(), no_header=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_seeded_tables_read_the_same(seed):
    pick = random.Random(seed)
    rows = [USUAL.format(gap=1)] * pick.randrange(20)
    for _ in range(pick.randint(1, 2)):
        rows.insert(pick.randint(0, len(rows)), pick.choice(ODD_ROWS))
    start = pick.choice(["", "", "\ufeff", "sep=,\n", "```\n", "Title\n"])
    data = table(rows, start, pick.choice(["\n", "\r\n", "\r\r\n"]), pick.random() < 0.8)
    assert_same_without_pyarrow(data, model(pick.choice(["int64", "bytes"])))


def test_a_long_stretch_of_empty_cells_reads_the_same():
    data = table([",1,2,"] * 400)
    assert read_large_table(data, "t.csv", TableHints())
    assert_same_without_pyarrow(data, model())


def test_text_goes_to_generate_as_json(tmp_path):
    (tmp_path / "model.pbtxt").write_text(
        'name: "m" model_transaction_policy { decoupled: true } input { name: "text" data_type: TYPE_STRING dims: -1 }'
    )
    data = table(["日本,1,2,3"])
    assert "日本".encode() in outcome(data, tmp_path / "model.pbtxt")[0][0]
    assert_same_without_pyarrow(data, tmp_path / "model.pbtxt")
