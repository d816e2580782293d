"""The object that `auto_complete_config` gets. Its errors have the server's own texts.

`--run` hands it to the model in the model's own environment, so it imports nothing of ours and suits Python 3.8.
"""

from __future__ import annotations

import json
from typing import Any

_REQUIRED = ("name", "data_type", "dims")
_KEYS = {"input": (*_REQUIRED, "optional"), "output": _REQUIRED}


class ModelConfig:
    __module__ = "triton_python_backend_utils"

    def __init__(self, model_config: str) -> None:
        self._model_config: dict[str, Any] = json.loads(model_config)  # some models reach in under this name

    def as_dict(self) -> dict[str, Any]:
        return self._model_config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        config = self._model_config
        if config["max_batch_size"] > max_batch_size:
            raise ValueError(
                f"configuration specified max_batch_size {config['max_batch_size']}, but {self._where()} "
                f"specified max_batch_size {max_batch_size}"
            )
        config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        config = self._model_config
        for scheduler in ("sequence_batching", "ensemble_scheduling"):
            if scheduler in config:
                raise ValueError(
                    f"Configuration specified scheduling_choice as '{scheduler}', but auto-complete-config function "
                    f"for model '{config['name']}' tries to set scheduling_choice as 'dynamic_batching'"
                )
        config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, Any]) -> None:
        if transaction_policy_dict.keys() - {"decoupled"}:
            raise ValueError(f"model transaction property {self._where()} contains property other than 'decoupled'.")
        policy = self._model_config.setdefault("model_transaction_policy", {})
        for key, value in transaction_policy_dict.items():
            if policy.setdefault(key, value) != value:
                raise ValueError(
                    "trying to change decoupled property in auto-complete-config for model "
                    f"'{self._model_config['name']}', which is already set to '{policy[key]}'."
                )

    def add_input(self, input: dict[str, Any]) -> None:
        self._add("input", input)

    def add_output(self, output: dict[str, Any]) -> None:
        self._add("output", output)

    def _where(self) -> str:
        return f"in auto-complete-config function for model '{self._model_config['name']}'"

    def _add(self, side: str, tensor: dict[str, Any]) -> None:
        self._check_keys(side, tensor)
        written = next((entry for entry in self._model_config[side] if entry["name"] == tensor["name"]), None)
        if written is None:
            self._model_config[side].append(tensor)
        else:
            self._check_agreement(side, tensor, written)
            written.update(tensor)

    def _check_keys(self, side: str, tensor: dict[str, Any]) -> None:
        if any(key not in _KEYS[side] for key in tensor):
            *others, last = (f"'{key}'" for key in _KEYS[side])
            allowed = f"{', '.join(others)} and {last}"
            raise ValueError(f"{side} '{tensor['name']}' {self._where()} contains property other than {allowed}.")
        for key in _REQUIRED:
            if key not in tensor:
                subject = side if key == "name" else f"{side} '{tensor['name']}'"
                raise ValueError(f"{subject} {self._where()} is missing '{key}' property.")

    def _check_agreement(self, side: str, tensor: dict[str, Any], written: dict[str, Any]) -> None:
        model, name = self._model_config["name"], tensor["name"]
        if written["data_type"] not in ("TYPE_INVALID", tensor["data_type"]):
            raise ValueError(
                f"unable to load model '{model}', configuration expects datatype {written['data_type']} "
                f"for {side} '{name}', model provides {tensor['data_type']}"
            )
        for key in ("dims", "optional"):
            if key in tensor and written.get(key, []) not in ([], tensor[key]):
                raise ValueError(
                    f"model '{model}', tensor '{name}': the model expects {key} {tensor[key]} "
                    f"but the model configuration specifies {key} {written[key]}"
                )
