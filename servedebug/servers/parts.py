"""The modules that make up each server. mypy holds each one against its protocol here.

A module is imported on first use, so that `describe` needs no NumPy, and a command loads only the server that it meets.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from servedebug.servers.protocols import (
        Conventions,
        MessageStreams,
        Metadata,
        PrintedMessages,
        Requests,
        Responses,
        Rpc,
        TextStreams,
    )


class Parts:
    """Every server has the first three. The backend behind a front, if we don't know it, has none."""

    @staticmethod
    def metadata() -> Metadata:
        raise NotImplementedError

    @staticmethod
    def requests() -> Requests:
        raise NotImplementedError

    @staticmethod
    def responses() -> Responses:
        raise NotImplementedError

    @staticmethod
    def rpc() -> Rpc | None:
        return None

    @staticmethod
    def printed_messages() -> PrintedMessages | None:
        return None

    @staticmethod
    def text_streams() -> TextStreams | None:
        return None

    @staticmethod
    def message_streams() -> MessageStreams | None:
        return None

    @staticmethod
    def conventions() -> Conventions | None:
        return None


class OpenInference(Parts):
    @staticmethod
    def responses() -> Responses:
        from servedebug.servers.openinference import responses

        return responses

    @staticmethod
    def rpc() -> Rpc:
        from servedebug.servers.openinference import rpc

        return rpc

    @staticmethod
    def printed_messages() -> PrintedMessages:
        from servedebug.servers.openinference import response_forms

        return response_forms


class Triton(OpenInference):
    @staticmethod
    def metadata() -> Metadata:
        from servedebug.servers.triton import metadata

        return metadata

    @staticmethod
    def requests() -> Requests:
        from servedebug.servers.triton import requests

        return requests

    @staticmethod
    def text_streams() -> TextStreams:
        from servedebug.servers.triton import streams

        return streams

    @staticmethod
    def message_streams() -> MessageStreams:
        from servedebug.servers.triton import streams

        return streams


class MLServer(OpenInference):
    @staticmethod
    def metadata() -> Metadata:
        from servedebug.servers.mlserver import metadata

        return metadata

    @staticmethod
    def requests() -> Requests:
        from servedebug.servers.mlserver import requests

        return requests

    @staticmethod
    def conventions() -> Conventions:
        from servedebug.servers.mlserver import conventions

        return conventions


class KServe(OpenInference):
    @staticmethod
    def metadata() -> Metadata:
        from servedebug.servers.kserve import metadata

        return metadata

    @staticmethod
    def requests() -> Requests:
        from servedebug.servers.kserve import requests

        return requests

    @staticmethod
    def conventions() -> Conventions:
        from servedebug.servers.kserve import conventions

        return conventions


class TFServing(Parts):
    @staticmethod
    def metadata() -> Metadata:
        from servedebug.servers.tfserving import metadata

        return metadata

    @staticmethod
    def requests() -> Requests:
        from servedebug.servers.tfserving import requests

        return requests

    @staticmethod
    def responses() -> Responses:
        from servedebug.servers.tfserving import responses

        return responses

    @staticmethod
    def rpc() -> Rpc:
        from servedebug.servers.tfserving import rpc

        return rpc

    @staticmethod
    def printed_messages() -> PrintedMessages:
        from servedebug.servers.tfserving import response_forms

        return response_forms


class BentoML(Parts):
    @staticmethod
    def metadata() -> Metadata:
        from servedebug.servers.bentoml import metadata

        return metadata

    @staticmethod
    def requests() -> Requests:
        from servedebug.servers.bentoml import requests

        return requests

    @staticmethod
    def responses() -> Responses:
        from servedebug.servers.bentoml import responses

        return responses

    @staticmethod
    def text_streams() -> TextStreams:
        from servedebug.servers.bentoml import streams

        return streams
