"""The flags of every command that reads a table, one for each field of `ReadOptions`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from expert_env.files.options import ReadOptions

# Each field's type, metavar and help text.
_FLAGS: dict[str, tuple[type, str | None, str]] = {
    "experts": (str, "A,B,...", "The expert columns, or 'all' to include ambiguous ones."),
    "ignore": (str, "A,B,...", "Columns to ignore."),
    "time": (str, "COLUMN", "The column of dates or row numbers; or two, such as date,period."),
    "order": (str, "ORDER", "The order of the rows: oldest-first or newest-first."),
    "dates": (str, "STYLE", "How to read 01/02/2024: day-first or month-first."),
    "decimal": (str, "MARK", "The decimal mark: '.' or ','."),
    "separator": (str, "MARK", "The cell separator: a character, tab or space."),
    "missing": (list[str], "MARKER", "Another marker of a missing value, such as - or -999. Repeatable."),
    "cumulative": (bool, None, "Whether losses are running totals."),
    "header_line": (int, "N", "The line with the column names; 0 if there is none."),
    "rows": (int, "N", "Read only the first N rows of data."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "encoding": (str, "NAME", "The text encoding, such as cp1250."),
}


def add_read_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `options` of `command` with flags, whose values it receives as `ReadOptions`."""

    @functools.wraps(command)
    def run_command(**arguments: object) -> None:
        flag_values = {name: arguments.pop(name) for name in _FLAGS}
        command(options=ReadOptions(**flag_values), **arguments)  # type: ignore[arg-type]

    parameters = dict(inspect.signature(command).parameters)
    del parameters["options"]
    for name, (value_type, metavar, help_text) in _FLAGS.items():
        flag = f"--{name}/--no-{name}" if value_type is bool else f"--{name.replace('_', '-')}"
        is_hidden = name == "cumulative" and "losses" not in parameters
        option = typer.Option(
            flag, metavar=metavar, help=help_text, hidden=is_hidden, rich_help_panel="Reading the file"
        )
        parameters[name] = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[value_type | None, option],
        )
    run_command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run_command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run_command
