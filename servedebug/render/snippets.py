"""A request as a curl command or a script. Every name from outside is quoted, and no credential is written."""

import json
import re
import shlex
from urllib.parse import quote

from servedebug.check.case import Case
from servedebug.check.encode import call_of
from servedebug.check.repair.prepared import Prepared
from servedebug.core.advice import command, either, option
from servedebug.core.binary import as_text
from servedebug.core.errors import UsageError
from servedebug.core.request import Call
from servedebug.core.secrets import is_credential
from servedebug.core.wire import CONTENT_TYPE, HEADER_LENGTH, Wire, header_of
from servedebug.inputs.credentials import header_variable
from servedebug.inputs.quoting import fits_in_a_command
from servedebug.render.array_code import MOST_WRITTEN_OUT, array_code, json_code, literal
from servedebug.render.multipart import curl_form, parts_of, requests_files, with_piped
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.transport.address import Address, parse_url
from servedebug.transport.credentials import keys_in, without_keys
from servedebug.transport.settings import Settings

_QUERY_VARIABLE = "QUERY_KEYS"  # holds the credentials of a URL's query, as name=value
_FALLBACK_PORT = 8080


def _url(request: Prepared, case: Case) -> str:
    """Without the credentials in its query. With no server named, it is on the server's usual local port."""
    url = without_keys(request.url or "/")
    if url.startswith("/"):
        ports = case.target.server.ports if case.target.server else ()
        url = f"http://localhost:{ports[0] if ports else _FALLBACK_PORT}{url}"
    return quote(url, safe="%/:?=&;@+,[]~", errors="replace")


def _http_url(request: Prepared, case: Case) -> tuple[str, bool]:
    """The URL, and whether it ends where the query's credentials go."""
    url = _url(request, case)
    if url.startswith("grpc"):
        raise UsageError(f"that form needs the server's HTTP port. Pass it as {option('--url')}.")
    if not keys_in(request.url or ""):
        return url, False
    return url + ("&" if "?" in url else "?"), True


def _settings(case: Case) -> Settings:
    return case.target.link.settings if case.target.link else Settings()


def curl_command(request: Prepared, case: Case) -> str:
    settings = _settings(case)
    url, needs_keys = _http_url(request, case)
    first = "curl -sS --globoff" if "[" in url else "curl -sS"
    words = [f"{first} {shlex.quote(url)}" + (f'"${_QUERY_VARIABLE}"' if needs_keys else "")]
    form = curl_form(case.wire) if case.wire else None
    headers = settings.headers if form else {**settings.headers, **request.headers}  # curl frames a form itself
    words += [_curl_header(name, value) for name, value in headers.items()]
    for name, path in (("cacert", settings.cacert), ("cert", settings.cert), ("key", settings.key)):
        if path:
            words.append(f"--{name} {shlex.quote(path)}")
    if settings.insecure:
        words.append("--insecure")

    if form:
        command = " \\\n  ".join([*words, *form.options])
        return command if form.piped is None else with_piped(command, form.piped)
    text = _as_argument(request)
    if text is not None:
        return " \\\n  ".join([*words, f"--data-raw {shlex.quote(text)}"])
    return with_piped(" \\\n  ".join([*words, "--data-binary @-"]), request.body)


def _curl_header(name: str, value: str) -> str:
    if not is_credential(name):
        return f"-H {shlex.quote(f'{name}: {value}')}"
    lead, variable = header_variable(name, value)
    return f'-H {shlex.quote(f"{name}: {lead}")}"${variable}"'


def _form(name: str) -> str:
    return either(f"--as {name}", f'script("{name}")')


def _as_argument(request: Prepared) -> str | None:
    """The body, if it can stand in a command as it is."""
    text = as_text(request.body)
    if text is None or not fits_in_a_command(text):
        return None
    length_counts = len(request.headers) > 1
    return text if length_counts or text[:1].isspace() else text.strip()


def _headers_code(headers: dict[str, str]) -> str:
    entries = []
    for name, value in headers.items():
        code = literal(value)
        if is_credential(name):
            lead, variable = header_variable(name, value)
            code = f"{lead!r} + os.environ[{variable!r}]"
        entries.append(f"{literal(name)}: {code}")
    return "{" + ", ".join(entries) + "}"


def _with_imports(lines: list[str], *libraries: str) -> str:
    """The script, after the imports that it turns out to need."""
    script = "\n".join(lines)
    standard = [f"import {module}" for module in ("os", "queue", "ssl") if re.search(rf"\b{module}\.\w", script)]
    if standard:
        standard.append("")
    numpy = ["import numpy as np"] if re.search(r"\bnp\.\w", script) else []
    return "\n".join([*standard, *numpy, *libraries, "", script])


def python_script(request: Prepared, case: Case) -> str:
    settings = _settings(case)
    url, needs_keys = _http_url(request, case)
    headers = {**settings.headers, **request.headers}
    if parts := parts_of(case.wire or Wire(b"")):
        keyword, body, headers = "files", literal(requests_files(parts)), dict(settings.headers)
    elif header_of(request.headers, CONTENT_TYPE) == "application/json":
        keyword, body = "json", json_code(json.loads(request.body))
    else:
        keyword, body = "data", _binary_code(request, case)

    arguments = [
        literal(url) + (f" + os.environ[{_QUERY_VARIABLE!r}]" if needs_keys else ""),
        f"{keyword}=body",
        f"headers={_headers_code(headers)}",
        "timeout=60",
    ]
    if settings.insecure:
        arguments.append("verify=False")
    elif settings.cacert:
        arguments.append(f"verify={literal(settings.cacert)}")
    if settings.cert:
        arguments.append(f"cert={literal((settings.cert, settings.key) if settings.key else settings.cert)}")

    lines = [f"body = {body}", "response = requests.post(", *(f"    {argument}," for argument in arguments), ")"]
    return _with_imports([*lines, "print(response.text)", "response.raise_for_status()"], "import requests")


def _binary_code(request: Prepared, case: Case) -> str:
    """A body's bytes. Large tensors that follow its JSON are built with NumPy."""
    length = header_of(request.headers, HEADER_LENGTH)
    if length is None or case.request is None:
        return literal(request.body)
    position = int(length)
    pieces = [literal(request.body[:position])]
    for feed in call_of(case.request).feeds:
        size = feed.parameters.get("binary_data_size", 0)
        if size and feed.data.size > MOST_WRITTEN_OUT and feed.dtype not in ("bytes", "bfloat16"):
            pieces.append(f"np.asarray({array_code(feed.data)}, {feed.dtype!r}).tobytes()")
        elif size:
            pieces.append(literal(request.body[position : position + size]))
        position += size
    return " + ".join(pieces)


def tritonclient_script(request: Prepared, case: Case) -> str:
    target = case.target
    streams = bool(target.model and target.model.decoupled)
    if streams and not target.grpc:
        raise UsageError(
            f"tritonclient streams only over gRPC. Pass the gRPC port as {option('--url')}, or use {_form('curl')}."
        )
    call = call_of(case.request) if case.request else None
    if call is None or not (streams or call.verb == "infer"):
        raise UsageError(f"tritonclient's infer() can't make this request. Use {_form('curl')} or {_form('python')}.")

    address, settings = parse_url(_url(request, case)).address, _settings(case)
    headers = dict(settings.headers)
    if address.grpc:
        headers = {name.lower(): value for name, value in headers.items() if name.lower() != "host"}
    prefix = target.link.address.prefix if target.link else ""
    as_binary = address.grpc or bool(target.server and target.server.binary_extension)

    lines = _client_lines(address, prefix, settings) + _input_lines(call, as_binary)
    arguments = [literal(target.route.model), "inputs"]
    if target.route.version:
        arguments.append(f"model_version={literal(target.route.version)}")
    arguments += [f"{key}={literal(value)}" for key, value in call.parameters.items() if key.startswith("sequence_")]
    with_headers = [f"headers={_headers_code(headers)}"] if headers else []
    if streams:
        lines += _stream_lines(arguments, with_headers)
    else:
        lines += _infer_lines(arguments + with_headers, address.grpc)
    client = f"import tritonclient.{'grpc' if address.grpc else 'http'} as triton"
    return _with_imports(lines, client, "from tritonclient.utils import triton_to_np_dtype")


def _client_lines(address: Address, prefix: str, settings: Settings) -> list[str]:
    lines, arguments = [], [literal(address._replace(port=address.endpoint[1]).authority + prefix)]
    if address.secure:
        arguments.append("ssl=True")
    if address.secure and address.grpc:
        files = {"root_certificates": settings.cacert, "certificate_chain": settings.cert, "private_key": settings.key}
        arguments += [f"{name}={literal(path)}" for name, path in files.items() if path]
    elif address.secure:
        arguments += [f"insecure={settings.insecure}", "ssl_context_factory=lambda: context"]
        if settings.insecure:
            lines.append("context = ssl._create_unverified_context()")
        else:
            lines.append(f"context = ssl.create_default_context(cafile={literal(settings.cacert)})")
        if settings.cert:
            lines.append(f"context.load_cert_chain({literal(settings.cert)}, {literal(settings.key)})")
    return [*lines, f"client = triton.InferenceServerClient({', '.join(arguments)})"]


def _input_lines(call: Call, as_binary: bool) -> list[str]:
    rows = [f"    ({literal(feed.name)}, {SPELLINGS[feed.dtype]!r}, {array_code(feed.data)})," for feed in call.feeds]
    return [
        "inputs = []",
        "for name, datatype, values in [",
        *rows,
        "]:",
        "    array = np.array(values, triton_to_np_dtype(datatype))",
        "    inputs.append(triton.InferInput(name, list(array.shape), datatype))",
        f"    inputs[-1].set_data_from_numpy(array{'' if as_binary else ', binary_data=False'})",
    ]


def _infer_lines(arguments: list[str], grpc: bool) -> list[str]:
    return [
        f"result = client.infer({', '.join(arguments)})",
        f"for output in result.get_response({'as_json=True' if grpc else ''}).get('outputs', []):",
        "    print(output['name'], result.as_numpy(output['name']))",
    ]


def _stream_lines(arguments: list[str], with_headers: list[str]) -> list[str]:
    stream_arguments = ["lambda result, error: answers.put(error or result)", *with_headers]
    return [
        "answers = queue.Queue()",
        f"client.start_stream({', '.join(stream_arguments)})",
        f"client.async_stream_infer({', '.join(arguments)}, enable_empty_final_response=True)",
        "is_finished = False",
        "try:",
        "    while not is_finished:",
        "        result = answers.get(timeout=60)",
        "        if isinstance(result, Exception):",
        "            raise result",
        "        response = result.get_response()",
        "        for output in response.outputs:",
        "            print(output.name, result.as_numpy(output.name))",
        "        is_finished = response.parameters['triton_final_response'].bool_param",
        "finally:",
        "    # An open stream would keep Python from ever exiting.",
        "    client.stop_stream(cancel_requests=not is_finished)",
    ]


SCRIPTS = {"curl": curl_command, "python": python_script, "tritonclient": tritonclient_script}


def script(request: Prepared, form: str) -> str:
    case = request.origin.case
    if form not in SCRIPTS:
        raise UsageError(f"there is no script of the form {form!r}. Use one of {', '.join(SCRIPTS)}.")
    if case.wire is None:
        raise UsageError("there is no request to send, as the data couldn't be written. Mend the findings first.")
    if case.wire.to_grpc and form != "tritonclient":
        raise UsageError(
            f"only gRPC can carry this model's requests. Leave out {either('--as', 'script()')}, and give the body to "
            f"{command('send', option('--url', 'grpc://HOST:PORT'))}."
        )
    return SCRIPTS[form](request, case)
