"""Every row of a table arrives unchanged, or the user is told."""

import base64
import csv
import gzip
import io
import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import servedebug
from servedebug.core.model import Feature, Model, Signature, TensorSpec
from servedebug.formats.proto.tf_example import write_example
from servedebug.formats.tables.delimited import NumberCells, TypedCells, read_table


def model(*inputs, server="triton"):
    name = "default" if server == "triton" else "serving_default"
    return Model(server, "m", (Signature(name, inputs, ()),), max_batch_size=0 if server == "triton" else None)


def column(name, dtype="float32", **more):
    return TensorSpec(name, dtype, (-1, 1), **more)


TEXT = model(column("text", "bytes"))
BOXES = model(column("width"), column("height"), column("user_id", "int64", optional=True))
PETALS = model(TensorSpec("x", "float32", (-1, 3)))


def fix(table, spec, form="csv", **options):
    content = table.encode() if isinstance(table, str) else table
    return servedebug.fix(content, spec=spec, input_format=form, **options)


def sent(prepared):
    return {entry["name"]: entry["data"] for entry in json.loads(prepared.body)["inputs"]}


def told(prepared):
    return [(finding.severity, finding.cause) for finding in prepared.findings]


HARD_TEXTS = ["plain", "a,b", 'say "hi"', '12" pan', "two\nlines", "crlf\r\nend", "tab\there", " lead", "trail ", "a;b"]
HARD_TEXTS += ["007", "NA", "é 好", "1,5", "a|b", '"', "x\ty\nz\tw", "[INST] hi", "", None]
COLUMNS = {
    "text": ("bytes", HARD_TEXTS),
    "note": ("bytes", HARD_TEXTS),
    "id": ("int64", [0, -7, 2**63 - 1, 2**53 + 1, 2019, None]),
    "price": ("float64", [0.1, -2.5, 1234.567, 1.234, 1e-9, 3.0, 1e22, None]),
}


def arrow_table(columns):
    types = {"bytes": pa.string(), "int64": pa.int64(), "float64": pa.float64()}
    return pa.table({name: pa.array(values, types[COLUMNS[name][0]]) for name, values in columns.items()})


def written(columns, rng):
    """The table as one of several writers saves it, and the form's name."""
    table, file, text = arrow_table(columns), io.BytesIO(), io.StringIO(newline="")
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    separator, line_end = rng.choice(",,\t;"), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    form = "tsv" if separator == "\t" and len(columns) > 1 else "csv"
    if len(columns) == 1:
        separator = ","  # nothing in the file would show another
    writer = rng.choice(["pandas", "csv", "arrow", "parquet", "categories", "frame", "table"])
    if writer == "pandas":
        with np.errstate(invalid="ignore"):  # NumPy 1.24.0 warns when pandas writes NaN
            frame.to_csv(text, sep=separator, index=rng.random() < 0.3, lineterminator=line_end, quoting=quoting)
    elif writer == "csv":
        rows = [list(columns), *zip(*columns.values())]
        csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(rows)
    elif writer == "arrow":
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(delimiter=separator))
    elif writer == "parquet":
        pa.parquet.write_table(table, file, row_group_size=2)
        form = "parquet"
    elif writer == "categories":
        frame.astype({name: "category" for name in ("text", "note") if name in columns}).to_parquet(file)
        form = "parquet"
    else:
        return frame if writer == "frame" else table, None
    return file.getvalue() or text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])), form


def test_seeded_tables_come_back_row_for_row_or_with_a_finding():
    rounds, same, unexplained = 400, 0, []
    for seed in range(rounds):
        rng = random.Random(seed)
        names, rows, gaps = rng.sample(list(COLUMNS), rng.randint(1, 4)), rng.randint(1, 6), rng.random() < 0.4
        choices = {name: [value for value in COLUMNS[name][1] if gaps or value not in ("", None)] for name in names}
        columns = {name: rng.choices(choices[name], k=rows) for name in names}
        content, form = written(columns, rng)
        spec = model(*(column(name, COLUMNS[name][0]) for name in names))
        try:
            prepared = fix(content, spec, form)
        except servedebug.UsageError as error:
            if 'quotes="csv"' not in str(error):
                assert gaps, (seed, content)
                continue
            prepared = fix(content, spec, form, quotes="csv")
        gap = "" if form in ("csv", "tsv") else None  # text can't tell an empty cell from a missing one
        expected = {name: [gap if value is None else value for value in values] for name, values in columns.items()}
        if prepared.body and sent(prepared) == expected:
            same += 1
        elif not any(severity != "note" or cause == "empty-row" for severity, cause in told(prepared)):
            unexplained.append((seed, content))
    print(f"{same} of {rounds} tables came back unchanged, and the rest with a finding or a refusal")
    assert unexplained == [] and same > rounds * 0.6


def test_a_row_of_empty_cells_keeps_its_place():
    prepared = fix("width,height\n1,2\n,\n3,4\n", BOXES)
    assert np.array_equal(sent(prepared)["width"], [1, np.nan, 3], equal_nan=True)
    assert [(f.severity, f.line) for f in prepared.findings if f.cause == "empty-row"] == [("warning", 3)]
    assert sent(fix("text\na\n\nb\n", TEXT)) == {"text": ["a", "", "b"]}
    assert told(fix("width,height\n1,2\n,\n\n", BOXES)) == [("note", "empty-row")]


SHOP = model(column("item", "bytes"), column("price"))


@pytest.mark.parametrize(
    ("text", "form", "items"),
    [
        ('item\tprice\n"never closed\t1\nlid\t2\n', "tsv", ['"never closed', "lid"]),
        ('item,price\n"Best" pan,1\nlid,2\n', "csv", ['"Best" pan', "lid"]),
        ('item,price\n"Hello, world\nand more",2\n', "csv", ["Hello, world\nand more"]),
    ],
)
def test_quotes_with_one_reading_are_read(text, form, items):
    prepared = fix(text, SHOP, form)
    assert sent(prepared)["item"] == items and all(severity == "note" for severity, _ in told(prepared))


@pytest.mark.parametrize(
    ("text", "rows", "cell"),
    [
        ('item\tprice\n"12 pan\t1\nlid\t2\npot 8"\t3\n', ['"12 pan', "lid", 'pot 8"'], "12 pan\t1\nlid\t2\npot 8"),
        ('item,price\n"pan,1\n\nlid",2\n', ['"pan', 'lid"'], "pan,1\n\nlid"),
        ('item\n"pan\nlid\ntray 12"\n', ['"pan', "lid", 'tray 12"'], "pan\nlid\ntray 12"),
    ],
)
def test_a_quote_that_may_swallow_rows_is_refused_until_the_option_says(text, rows, cell):
    spec = SHOP if "price" in text else model(column("item", "bytes"))
    with pytest.raises(servedebug.UsageError, match=r':2 has a quote .*quotes="text".*quotes="csv"'):
        fix(text, spec)
    assert sent(fix(text, spec, quotes="text"))["item"] == rows
    assert sent(fix(text, spec, quotes="csv"))["item"] == [cell]


def test_a_stray_quote_beside_quoted_cells_is_refused():
    with pytest.raises(servedebug.UsageError, match='quotes="text"'):
        fix('item,price\n"pan,1\n"lid",2\n', SHOP)


@pytest.mark.parametrize(
    ("text", "leave_out", "rows"),
    [
        ("0,1,2\n51,35,14\n65,28,46\n", "2-", [51, 65]),
        ("400,410,420\n1.5,2.5,3.5\n", "2-", [1.5]),
        ("a,b,c\n1,2,3\n4,5,6\n2,2,2\n7,9,11\n", "2-4", [1, 4, 2]),
        (",a,b,c\n0,1,2,3\n1,4,5,6\nTotal,5,7,9\n", "2-3", [1, 4]),
        ("a,b,c\n" + "1,2,3.5\n" * 9000 + "9000,18000,31500\n", "2-9001", [1] * 9000),
        ("a,b,c\n1,2,3\n\n,,\n4,5,6\n", "1-2,5-", [1, 4]),
    ],
    ids=["pandas", "wavelengths", "sums", "labelled", "long", "spacer"],
)
def test_a_row_that_may_be_no_sample_is_refused_until_the_lines_are_chosen(text, leave_out, rows):
    with pytest.raises(servedebug.UsageError, match=f'lines="{leave_out}" to leave it out'):
        fix(text, PETALS)
    assert sent(fix(text, PETALS, lines=leave_out))["x"][::3] == rows
    assert len(sent(fix(text, PETALS, lines="1-"))["x"][::3]) == len(rows) + 1


def test_the_header_of_one_unnamed_column_is_not_sent():
    with pytest.raises(servedebug.UsageError, match="pandas' column numbers"):
        fix(pd.Series([1.5, 2.5]).to_csv(index=False), model(column("x")))


def test_rows_that_add_up_by_chance_are_data():
    assert len(sent(fix("1,2,3\n2,4,6\n3,6,9\n", PETALS))["x"]) == 9
    assert len(sent(fix("a,b,c\n1,0,0\n0,1,0\n0,0,1\n1,1,1\n", PETALS))["x"]) == 12


def test_a_whole_number_is_rounded_only_when_asked():
    text = "width,height\n16777217,2\n"
    refused = fix(text, BOXES)
    assert not refused.ok and not refused.body and ("error", "large-integer") in told(refused)
    assert sent(fix(text, BOXES, unsafe=True))["width"] == [16777216]
    assert not servedebug.check({"width": [[16777217]], "height": [[1]]}, spec=BOXES).ok


def test_a_compressed_table_is_read_whole(tmp_path):
    path = tmp_path / "rows.csv.gz"
    path.write_bytes(gzip.compress(b"a,b,c\n1,2,3\n") + gzip.compress(b"4,5,6\n"))
    assert sent(servedebug.fix(path, spec=PETALS)) == {"x": [1, 2, 3, 4, 5, 6]}
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(servedebug.UsageError, match="cut short"):
        servedebug.fix(path, spec=PETALS)


def test_a_first_row_of_text_is_never_dropped_on_a_guess():
    reviews = "great product\nbroke in a week\n"
    assert not fix(reviews, TEXT).ok and not servedebug.check(b"review\nit broke\n", spec=TEXT, input_format="csv").ok
    for options in ({"no_header": True}, {"unsafe": True}):
        prepared = fix(reviews, TEXT, **options)
        assert prepared.ok and sent(prepared) == {"text": ["great product", "broke in a week"]}
    for options in ({"columns": "review"}, {"unsafe": True}):
        prepared = fix("review\nit broke\n", TEXT, **options)
        assert prepared.ok and sent(prepared) == {"text": ["it broke"]}
    assert sent(fix("text\na;b\nc;d\n", TEXT)) == {"text": ["a;b", "c;d"]}


@pytest.mark.parametrize(
    ("first", "options", "rows", "findings"),
    [
        ("2019,2020,2021", {}, 1, [("note", "header"), ("note", "columns-stacked")]),
        ("2019,2020,2021", {"no_header": True}, 2, []),
        ("base,400,410", {}, 1, [("note", "header"), ("note", "columns-stacked")]),
        ("400,410,420", {"columns": "400,410,420"}, 1, [("note", "columns-stacked")]),
        ("5,3,1", {}, 2, []),
    ],
)
def test_a_first_row_of_numbers(first, options, rows, findings):
    prepared = fix(f"{first}\n1.5,2.5,3.5\n", PETALS, **options)
    assert (len(sent(prepared)["x"]), told(prepared)) == (rows * 3, findings)


def test_columns_are_picked_by_name_or_position():
    text = "id,a,b,c\n9,1,2,3\n"
    for columns in ("c, a,b", [3, 1, 2], ["c", 1, "2"]):
        assert sent(fix(text, PETALS, columns=columns)) == {"x": [3, 1, 2]}
        assert sent(servedebug.fix(pd.read_csv(io.StringIO(text)), spec=PETALS, columns=columns)) == {"x": [3, 1, 2]}
    assert sent(fix("1,2\n", BOXES, no_header=True, columns="height,width")) == {"height": [1], "width": [2]}
    with pytest.raises(servedebug.UsageError, match="isn't one"):
        servedebug.fix(np.ones((1, 4)), spec=PETALS, columns=[0, 1, 2])
    for columns, words in (("a,bb", 'Did you mean "b"'), ("4", "0 to 3"), ("a,1", "same column"), ("a,a", "twice")):
        with pytest.raises(servedebug.UsageError, match=words):
            fix(text, PETALS, columns=columns)


def test_spare_columns_never_block():
    prepared = fix("row,width,comment,height\n7,1,hello,2\n", BOXES)
    assert prepared.ok and (sent(prepared), told(prepared)) == (
        {"width": [1], "height": [2]},
        [("note", "spare-column")],
    )
    near = fix("width,height,userid\n1,2,3\n", BOXES)
    assert near.ok and told(near) == [("warning", "spare-column")]
    assert sent(fix("row,Width,height\n7,1,2\n", BOXES)) == {"width": [1], "height": [2]}
    assert sent(fix("row,width\n7,1\n", BOXES, set={"height": 2})) == {"width": [1], "height": [2]}
    assert not fix("row,width\n7,1\n", BOXES).ok


@pytest.mark.parametrize(
    "text",
    ["id,a,b,c\n7,1,2,3\n9,4,5,6\n", "a,b,c,kind\n1,2,3,x\n4,5,6,y\n", "a,RowId,b,c,label\n1,7,2,3,0\n4,9,5,6,1\n"],
)
def test_leaving_an_id_or_a_label_out_of_a_matrix_is_a_guess(text):
    assert not fix(text, PETALS).ok
    guessed = fix(text, PETALS, unsafe=True)
    assert guessed.ok and sent(guessed) == {"x": [1, 2, 3, 4, 5, 6]}


def test_an_id_never_takes_the_place_of_a_feature():
    assert not fix("id,a,b,c,d\n7,1,2,3,4\n", PETALS, unsafe=True).ok


@pytest.mark.parametrize("header", ["id,a,b", "a,b,Label", "a,target,b"])
def test_an_id_or_a_label_that_happens_to_fit_a_matrix_is_sent_only_when_named(header):
    table = f"{header}\n7,1,2\n"
    refused = fix(table, PETALS, unsafe=True)
    assert not refused.ok and ("error", "id-column") in told(refused)
    assert sent(fix(table, PETALS, columns=header)) == {"x": [7, 1, 2]}


def test_ids_of_users_and_items_are_features():
    assert sent(fix("user_id,item_id,class\n7,1,2\n", PETALS)) == {"x": [7, 1, 2]}


def test_columns_become_features_of_the_types_that_the_model_parses():
    kinds = {"age": "float32", "hours": "int64", "zip": "bytes"}
    features = tuple(Feature(name, dtype, (1,), True) for name, dtype in kinds.items())
    census = model(TensorSpec("examples", "bytes", (-1,), features=features), server="tfserving")
    prepared = fix("row,age,hours,zip\n1,39,40,02134\n", census)
    example = write_example({"age": [39.0], "hours": [40], "zip": [b"02134"]})
    assert prepared.ok and base64.b64encode(example) in prepared.body


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_warning(encoding):
    prepared = fix("text\ncafé отлично\n".encode(encoding), TEXT)
    assert (sent(prepared), told(prepared)) == ({"text": ["café отлично"]}, [])


@pytest.mark.parametrize(
    ("text", "charset"), [("naïve “café”", "cp1252"), ("очень хороший фильм", "cp1251"), ("很好的产品", "gb18030")]
)
def test_text_in_a_legacy_encoding_is_sent_only_once_that_is_named(text, charset):
    command = f"""curl localhost/v2/models/m/infer -d '{{"inputs": [{{"name": "text", "data": ["{text}"]}}]}}'"""
    for content, form in ((f"text\n{text}\n", "csv"), (f"{{'text': [[{text!r}]]}}", "py"), (command, "curl")):
        with pytest.raises(servedebug.UsageError, match=f'{text}.*charset="{charset}"'):
            fix(content.encode(charset), TEXT, form)
    named = fix(f"text\n{text}\n".encode(charset), TEXT, charset=charset)
    assert (sent(named), told(named)) == ({"text": [text]}, [])


def test_a_legacy_file_is_read_if_its_other_characters_are_never_used():
    assert sent(fix("width,height,note\n1,2,café\n".encode("cp1252"), BOXES)) == {"width": [1], "height": [2]}
    assert sent(fix("длина,масса,объём\n1,2,3\n".encode("cp1251"), PETALS)) == {"x": [1, 2, 3]}
    assert sent(fix("# café\n{'text': [['a']]}".encode("cp1252"), TEXT, "py")) == {"text": ["a"]}
    with pytest.raises(servedebug.UsageError, match="charset="):
        fix("größe,b\n1,2\n".encode("cp1252"), model(column("größe"), column("b")))


@pytest.mark.parametrize(("charset", "words"), [("utf-8", "isn't utf-8"), ("klingon", "no text"), ("hex", "no text")])
def test_a_wrong_charset_is_refused(charset, words):
    with pytest.raises(servedebug.UsageError, match=words):
        fix(b"text\ncaf\xe9\n", TEXT, charset=charset)


@pytest.mark.parametrize("last", ["1,2.5,3", "1,.5,+3", "1,,3", ",,", f"{2**63 - 1},2.5,3", "1,2.5,1.5e300", "1,2,007"])
@pytest.mark.parametrize(("separator", "line_end"), [(",", "\n"), ("\t", "\r\n"), (";", "\n")])
def test_a_long_table_reads_as_a_short_one(last, separator, line_end):
    def table(rows):
        lines = ["Title", "", "a,b,c", *["123456,2.25,-3"] * rows, last, "4,5.0,6", ""]
        return read_table(line_end.join(lines).replace(",", separator), "t.csv")

    long, short = table(2500), table(2)
    assert isinstance(long.cells, NumberCells) or last != "1,2.5,3"
    assert (long.header, len(long.cells.lines), long.cells.lines[-1]) == (["a", "b", "c"], 2502, 2505)
    assert [finding.cause for finding in long.findings] == [finding.cause for finding in short.findings]
    for place in range(3):
        assert list(long.texts(place)[-4:]) == list(short.texts(place))
        assert str(np.array(long.numbers(place)[-4:]).tolist()) == str(np.array(short.numbers(place)).tolist())


@pytest.mark.parametrize(
    "values",
    [
        lambda: pa.repeat(1, 9_000_000),
        lambda: pa.DictionaryArray.from_arrays(np.zeros(9000, "int32"), ["x" * 100_000]),
        lambda: pa.ListArray.from_arrays([0, 9000], pa.DictionaryArray.from_arrays([0] * 9000, ["x" * 100_000])),
    ],
)
def test_a_small_parquet_file_cannot_expand_beyond_the_limit(values):
    pa.parquet.write_table(pa.table({"text": values()}), file := io.BytesIO(), compression="zstd", store_schema=False)
    assert file.tell() < 50_000
    with pytest.raises(servedebug.UsageError, match="expands to is over the limit"):
        fix(file.getvalue(), TEXT, "parquet")


@pytest.mark.parametrize("last", ["7,8,9", "7,8", "7,8,9,1\n2,3", "7,8,1e999", "7,8,16777217"])
def test_a_long_matrix_arrives_as_a_short_one(last):
    def outcome(rows):
        try:
            prepared = fix(",a,b,c\n" + "0,1.5,-2e-3,4\n" * rows + f"1,{last}", PETALS)
        except servedebug.UsageError as error:
            return error.code
        return prepared.body and np.float32(sent(prepared)["x"][-6:]).tolist(), told(prepared)

    assert outcome(3000) == outcome(2)


@pytest.mark.parametrize(
    "last",
    [
        *('"a, ""b""",1,2.5', "é,-7,1e-3", " x ,+7,nan", ",007,3", "x,,3", "x,1.5,2", "x,1,", '"two\nlines",1,2', ",,"),
        *(f"x,{2**63},1", f"x,1,{2**53 + 1}", '12" pan,1,2', '"Best" pan,1,2', "x,1", "x,1,2,3", "a\rb,1,2", "\nx,1,2"),
        *("x,1_0,2", "x,1,0x10", '"x","1","2"', "#x,1,2", "x,\u0661,2", "a\x0cb\u2028c,1,2", "x,1,1,5"),
    ],
)
def test_a_long_table_of_text_and_numbers_reads_as_a_short_one(last):
    def outcome(rows):
        text = "text,id,price\r\n" + "some words,12,0.5\r\n" * rows + f"{last}\r\nend,3,4\r\n"
        spec = model(column("text", "bytes"), column("id", "int64"), column("price", "float64"))
        try:
            prepared = fix(text, spec)
        except servedebug.UsageError as error:
            return error.code
        assert isinstance(read_table(text, "t.csv").cells, TypedCells) or rows == 2 or last[0] != "é"
        return prepared.body and str({name: data[-4:] for name, data in sent(prepared).items()}), told(prepared)

    assert outcome(2000) == outcome(2)


def test_one_odd_string_among_many_is_still_found():
    photo = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40))
    report = servedebug.check({"text": [[b"plain words"]] * 20_000 + [[photo]]}, spec=TEXT)
    assert [finding.cause for finding in report.findings] == ["base64-twice"]
