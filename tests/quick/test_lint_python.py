"""What `lint` reads from a model.py without running it."""

import pytest

import servedebug
from servedebug.lint.triton.python.tensors import output_line
from tests.support.python_faults import (
    BATCHING,
    EXECUTE,
    HEAD,
    START_UPS,
    adding,
    changed,
    complete,
    initialize,
    model,
    write_start_up,
)
from tests.support.repositories import CONFIG, lint_one, write_model

READ = 'x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()'
READ_OTHER = READ.replace('"x"', '"gain"')
UNWRAP = "def f(tensor):\n    return tensor.as_numpy()\n"
NEXT = "\n            "


def faults(report):
    return [f"{each.message} {each.help}" for each in report.findings if each.severity != "note"]


def lint_source(root, source, config=CONFIG):
    return lint_one(write_model(root, config=config, files={"1/model.py": source}))


@pytest.mark.parametrize(("name", "source", "outcome", "words"), START_UPS, ids=[row[0] for row in START_UPS])
def test_the_start_up_is_followed(name, source, outcome, words, tmp_path):
    report = lint_one(write_start_up(tmp_path, name, source))
    assert report.outcome == outcome
    assert [words in fault for fault in faults(report)] == ([True] if words else [])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (changed('"x"', '"X"'), 'Write "x" here'),
        (changed('"y"', '"out"'), 'Write "y" here'),
        (model('NAME = "out"', execute=EXECUTE.replace('"y"', "NAME")), 'returns "out"'),
        (changed("np.float32", "np.int64"), 'makes "y" int64'),
        (changed("return responses", "return responses[0], None"), "a tuple"),
        (changed("        return responses", ""), "waits for ever"),
        (changed("        return responses", "            return responses"), "only one request"),
        (changed("            responses.append", "        responses.append"), "only one request"),
        (changed("x.astype(np.float32)", "x.tolist()"), "takes a NumPy array"),
        (changed('[pb_utils.Tensor("y", x.astype(np.float32))]', 'pb_utils.Tensor("y", x)'), "one tensor"),
        (changed("))]))", "))], error='no'))"), "TritonError"),
        (changed('InferenceResponse([pb_utils.Tensor("y", x.astype(np.float32))])', 'Tensor("y", x)'), "of tensors"),
        (changed("x.astype", "z.astype"), '"z" isn\'t defined'),
        (changed("self, requests", "self"), "execute(self, requests)"),
        (changed("pb_utils.Tensor", "pb_utils.tensor"), "Did you mean Tensor"),
        (changed("x.astype(np.float32)", "x").replace(READ, f"{READ}; x = x.astype(np.int8)"), 'makes "y" int8'),
        (changed("responses = []", "pass").replace(READ, f"{READ}; responses = []"), "only one request"),
        (changed("np.float32", "int"), 'makes "y" int64'),
        (changed("x.astype(np.float32)", "np.zeros(2)"), 'makes "y" float64'),
        (changed("x.astype(np.float32)", "np.array([f'{x}'])"), "dtype=object"),
        (changed(".as_numpy()", ".numpy()"), "has no numpy"),
        (changed('(request, "x")', '(requests, "x")'), "is a list of requests"),
        (changed("Response([", "Response(outputs=["), "no keyword outputs"),
        (changed('pb_utils.Tensor("y", x.astype(np.float32))', "x.astype(np.float32)"), "holds a NumPy array"),
        (changed("responses.append(", "response = ("), "nothing is added to"),
        (changed("return responses", "yield responses"), "a generator"),
        (changed(READ, READ + NEXT + "raise pb_utils.TritonError('no')"), "can't be raised"),
        (changed(READ, READ + NEXT + "pb_utils.Logger.log_warning('')"), "log_warn, log_error"),
        (changed(READ, f"try: {READ}{NEXT}except Exception as e: pb_utils.TritonError(e)"), "given an exception"),
        (changed("x.astype", "self.x.astype"), "nothing sets it"),
        (changed("x.astype", "self.x.astype") + "    def initialise(self, args): self.x = 1", "nothing calls"),
        (changed(READ, READ.replace('"x"', '"z"').replace("x = ", "x = f(")[:-11] + ")") + UNWRAP, 'input "z"'),
    ],
)
def test_a_fault_that_fails_requests_is_a_warning_at_its_line(source, words, tmp_path):
    report = lint_source(tmp_path, source, BATCHING)
    assert any(words in fault for fault in faults(report))
    assert (report.outcome, report.ok) == ("loads", True)
    assert all(each.file.endswith("model.py") and each.line > 4 for each in report.findings)


@pytest.mark.parametrize(
    "source",
    [
        changed(READ, READ + NEXT + 'g = pb_utils.get_input_tensor_by_name(request, "g")' + NEXT + "g and g.name()"),
        changed(READ, READ + NEXT + 'if x.size > 9: pb_utils.get_input_tensor_by_name(request, "g").name()'),
        changed(READ, READ + NEXT + 'pb_utils.InferenceRequest("m", [], inputs=[pb_utils.Tensor("other", x)])'),
        changed('[pb_utils.Tensor("y"', '[pb_utils.Tensor("spare", x), pb_utils.Tensor("y"'),
        changed('[pb_utils.Tensor("y"', '[pb_utils.Tensor("spare", x), pb_utils.Tensor(f"{x}"'),
        changed("        return responses", "            request.get_response_sender().send(responses[-1])"),
        changed(READ, READ + NEXT + "z: Absent = 1"),
        changed(READ, f"{READ}{NEXT}try: x = x + 1; x = x + 1; {READ_OTHER}{NEXT}except Exception: pass"),
        changed(READ, f"{READ}{NEXT}if x.size: continue{NEXT}{READ_OTHER}"),
        changed('[pb_utils.Tensor("y"', '[pb_utils.get_input_tensor_by_name(request, "x"), pb_utils.Tensor("spare"'),
        changed("responses.append(", "responses.append(x.astype(int)); responses[-1] = ("),
        changed("x.astype(np.float32)", "x").replace(READ, f"{READ}; x = x.tolist(){NEXT}if x: x = np.float32(x)"),
        changed(READ, f"{READ}{NEXT}setattr(self, 'k', 1); self.k"),
    ],
)
def test_a_sound_model_gets_no_finding(source, tmp_path):
    assert lint_source(tmp_path, source, BATCHING).findings == []


@pytest.mark.parametrize(
    ("helper", "words"),
    [
        ("def read(request):\n    " + READ_OTHER, 'reads the input "gain"'),
        ("def read(request) -> pb_utils.Tensor: pass", "no Tensor while"),
        ("def read(:", "isn't valid Python"),
    ],
)
def test_a_fault_in_a_helper_is_found_there(helper, words, tmp_path):
    source = model("from helper import read", execute=EXECUTE.replace(READ, "x = read(request)"))
    report = lint_one(write_model(tmp_path, files={"1/model.py": source, "1/helper.py": HEAD + helper}))
    assert [words in fault for fault in faults(report)] == [True]
    assert report.findings[0].file.endswith("helper.py")


def test_a_stream_that_never_ends_is_found(tmp_path):
    source = changed("responses.append", "request.get_response_sender().send").replace("return responses", "")
    (fault,) = faults(lint_source(tmp_path, source, CONFIG + "model_transaction_policy { decoupled: true }"))
    assert "never sends the final flag" in fault


def test_what_auto_completion_adds_is_known(tmp_path):
    source = complete(adding("input", "x"), adding("output", "y"), "return config")
    folder = write_model(tmp_path, config=None, files={"1/model.py": source})
    assert lint_one(folder).findings == []
    described = servedebug.describe(folder)
    assert (described.provisional, [each.name for each in described.signatures[0].inputs]) == (None, ["x"])


def test_completion_that_we_cannot_follow_leaves_names_open(tmp_path):
    source = complete("import other", "other.fill(config)", "return config").replace('"x"', '"z"')
    report = lint_source(tmp_path, source)
    assert (report.outcome, faults(report)) == ("uncertain", [])
    assert servedebug.describe(tmp_path / "m").provisional


@pytest.mark.parametrize(
    "top",
    [
        "a = 'ab'\n" + "a = a + a\n" * 200,
        "a = [1]\n" + "a = [a, a]\n" * 200 + "a == a",
        "a = 7\n" + "a = a * a\n" * 200,
        "def f():\n    f(); f(); f(); f()\nf()",
        "a = 'a' * 10_000_000_000",
    ],
)
def test_code_that_would_never_finish_is_left_uncertain(top, tmp_path):
    assert lint_source(tmp_path, model(top)).outcome == "uncertain"


@pytest.mark.parametrize(("encoding", "words"), [("utf-8-sig", 'returns "out"'), ("utf-16", "Save it as UTF-8")])
def test_a_file_as_windows_saves_it(encoding, words, tmp_path):
    (fault,) = faults(lint_source(tmp_path, changed('"y"', '"out"').replace("\n", "\r\n").encode(encoding)))
    assert words in fault


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "mark"
    report = lint_source(tmp_path, initialize(f"open({str(mark)!r}, 'w')"))
    assert report.outcome == "uncertain"
    assert not mark.exists()


def test_all_doubts_of_a_model_are_one_note(tmp_path):
    report = lint_source(tmp_path, model("import torch, cv2"), CONFIG + "instance_group { kind: KIND_GPU }")
    (note,) = report.findings
    assert all(word in note.message for word in ('"torch"', '"cv2"', "GPU"))
    assert "--run" in note.help


def test_the_line_that_builds_an_output_is_found(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(model())
    assert path.read_text().splitlines()[output_line(str(path), "y") - 1].count('Tensor("y"') == 1
    assert output_line(str(tmp_path / "absent.py"), "y") is None
