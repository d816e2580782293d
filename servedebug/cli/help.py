"""The layout of a command's --help: examples, its own options, then the shared ones by group."""

from typing import Any

import click

MODEL_GROUP = "Naming the model"
CONNECTION_GROUP = "Connection"
_OWN_GROUP = "Options"


class SharedOption(click.Option):
    """An option that is listed under a heading of its own."""

    def __init__(self, *arguments: Any, group: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.group = group


class Command(click.Command):
    def __init__(self, *arguments: Any, examples: tuple[str, ...], **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.examples = examples

    def format_help_text(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"{' ' * formatter.current_indent}{example}\n")
        super().format_help_text(context, formatter)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {_OWN_GROUP: [], MODEL_GROUP: [], CONNECTION_GROUP: []}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
                groups[getattr(parameter, "group", _OWN_GROUP)].append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)
