"""The options of curl and grpcurl, and which of them take a value."""

from collections.abc import Iterator
from typing import NamedTuple

from servedebug.core.text import quote
from servedebug.formats.shell.syntax import ShellError
from servedebug.formats.shell.values import Argument


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TLS_VALUES = "cacert capath cert cert-type ciphers crlfile key key-type pass pinnedpubkey service-name tls13-ciphers "
_TLS_VALUES += "tlsauthtype tlspassword tlsuser header user"
_TLS_FLAGS = "anyauth basic ca-native digest http2 insecure negotiate ntlm ssl-allow-beast ssl-auto-client-cert tlsv1"
WITH_VALUE = _names(
    f"""{_TLS_VALUES} abstract-unix-socket alt-svc aws-sigv4 config connect-timeout connect-to continue-at cookie
    cookie-jar create-file-mode curves data data-ascii data-binary data-raw data-urlencode delegation dns-interface
    dns-ipv4-addr dns-ipv6-addr dns-servers doh-url dump-header ech egd-file engine etag-compare etag-save
    expect100-timeout form form-string ftp-account ftp-alternative-to-user ftp-method ftp-port ftp-ssl-ccc-mode
    happy-eyeballs-timeout-ms haproxy-clientip hostpubmd5 hostpubsha256 hsts interface ip-tos ipfs-gateway json
    keepalive-cnt keepalive-time knownhosts krb libcurl limit-rate local-port login-options mail-auth mail-from
    mail-rcpt max-filesize max-redirs max-time netrc-file noproxy oauth2-bearer output output-dir parallel-max
    parallel-max-host preproxy proto proto-default proto-redir proxy proxy1.0 pubkey quote random-file range rate
    referer request request-target resolve retry retry-delay retry-max-time sasl-authzid sigalgs socks4 socks4a socks5
    socks5-gssapi-service socks5-hostname speed-limit speed-time ssl-sessions stderr telnet-option tftp-blksize
    time-cond tls-max trace trace-ascii trace-config unix-socket upload-file upload-flags url url-query user-agent
    variable vlan-priority write-out"""
) | {f"proxy-{name}" for name in _names(_TLS_VALUES)}
_FLAGS = _names(
    f"""{_TLS_FLAGS} alpn append buffer cert-status clobber compressed compressed-ssh create-dirs crlf disable
    disable-eprt disable-epsv disallow-username-in-url doh-cert-status doh-insecure dump-ca-embed fail fail-early
    fail-with-body false-start follow form-escape ftp-create-dirs ftp-pasv ftp-pret ftp-skip-pasv-ip ftp-ssl-ccc
    ftp-ssl-control get globoff haproxy-protocol head help http0.9 http1.0 http1.1 http2-prior-knowledge http3
    http3-only ignore-content-length include ipv4 ipv6 junk-session-cookies keepalive list-only location
    location-trusted mail-rcpt-allowfails manual metalink mptcp netrc netrc-optional next npn ntlm-wb out-null parallel
    parallel-immediate path-as-is post301 post302 post303 progress-bar progress-meter proxytunnel raw remote-header-name
    remote-name remote-name-all remote-time remove-on-error retry-all-errors retry-connrefused sasl-ir sessionid
    show-error show-headers silent skip-existing socks5-basic socks5-gssapi socks5-gssapi-nec ssl ssl-no-revoke ssl-reqd
    ssl-revoke-best-effort sslv2 sslv3 styled-output suppress-connect-headers tcp-fastopen tcp-nodelay tftp-no-options
    tls-earlydata tlsv1.0 tlsv1.1 tlsv1.2 tlsv1.3 tr-encoding trace-ids trace-time use-ascii verbose version xattr"""
) | {f"proxy-{name}" for name in _names(_TLS_FLAGS)}
_LETTERS = dict(
    pair.split("=")
    for pair in _names(
        """A=user-agent b=cookie c=cookie-jar C=continue-at d=data D=dump-header e=referer E=cert F=form G=get
        H=header I=head k=insecure K=config m=max-time o=output P=ftp-port Q=quote r=range t=telnet-option
        T=upload-file u=user U=proxy-user w=write-out x=proxy X=request y=speed-time Y=speed-limit z=time-cond :=next"""
    )
)
_IDLE_LETTERS = "aBfghijJlLMnNOpqRsSvVZ#012346"  # flags that change nothing in the request

_GRPCURL_WITH_VALUE = _names(
    """d H rpc-header reflect-header authority servername user-agent format cacert cert key proto protoset import-path
    protoset-out proto-out-dir connect-timeout keepalive-time max-time max-msg-sz alts-handshaker-service
    alts-target-service-account"""
)
OPERAND = ""  # the name of a word that is no option


class Option(NamedTuple):
    """`value` is the flag itself for an option that takes none. In `-dVALUE` the two are in one word."""

    name: str
    flag: Argument
    value: Argument

    @property
    def text(self) -> str:
        return self.value.text


def curl_options(arguments: list[Argument]) -> Iterator[Option]:
    """Under their long names. Raises ShellError."""
    rest = iter(arguments)
    for argument in rest:
        text = argument.text
        if text == "--":
            yield from (Option(OPERAND, operand, operand) for operand in rest)
        elif text.startswith("--"):
            yield _long_option(argument, rest)
        elif text.startswith("-") and len(text) > 1:
            yield from _short_options(argument, rest)
        else:
            yield Option(OPERAND, argument, argument)


def _long_option(flag: Argument, rest: Iterator[Argument]) -> Option:
    written, equals, attached = flag.text[2:].partition("=")
    name = _full_name(written)
    if equals:
        return Option(name, flag, flag._replace(text=attached))
    if name in WITH_VALUE:
        return Option(name, flag, _value_after(flag, rest))
    return Option(name, flag, flag)


def _full_name(written: str) -> str:
    """curl takes any start of a name that only one option has."""
    if written in WITH_VALUE or written.removeprefix("no-") in _FLAGS:
        return written
    names = [name for name in WITH_VALUE | _FLAGS if name.startswith(written)]
    if len(names) != 1:
        raise ShellError(f"{quote('--' + written, 40)} is no option of curl's that servedebug knows")
    return names[0]


def _short_options(flag: Argument, rest: Iterator[Argument]) -> Iterator[Option]:
    for end, letter in enumerate(flag.text[1:], 2):
        if letter in _IDLE_LETTERS:
            continue
        name = _LETTERS.get(letter)
        if name is None:
            raise ShellError(f"{quote(flag.text, 40)} is no option of curl's")
        if name not in WITH_VALUE:
            yield Option(name, flag, flag)
            continue
        attached = flag.text[end:]
        yield Option(name, flag, flag._replace(text=attached) if attached else _value_after(flag, rest))
        return


def _value_after(flag: Argument, rest: Iterator[Argument]) -> Argument:
    value = next(rest, None)
    if value is None:
        raise ShellError(f"nothing follows {quote(flag.text, 40)}")
    return value


def grpcurl_options(arguments: list[Argument]) -> Iterator[Option]:
    """Go's flags: one dash or two, and a value after a space or `=`."""
    rest = iter(arguments)
    for argument in rest:
        name, equals, attached = argument.text.lstrip("-").partition("=")
        if not argument.text.startswith("-"):
            yield Option(OPERAND, argument, argument)
        elif equals:
            yield Option(name, argument, argument._replace(text=attached))
        elif name in _GRPCURL_WITH_VALUE:
            yield Option(name, argument, _value_after(argument, rest))
        else:
            yield Option(name, argument, argument)
