"""The `expert-env` command. Subcommands import numerical libraries lazily, so that --help starts quickly."""

import sys

import typer

from expert_env.cli.benchmark import benchmark
from expert_env.cli.combine import combine_forecasts
from expert_env.cli.console import cleanup_stack, escape_unencodable_output
from expert_env.cli.listing import list_components
from expert_env.cli.reproduce import reproduce_papers
from expert_env.cli.train import train_model
from expert_env.cli.worst_case import search_worst_case
from expert_env.reporting.formatting import escape_control_characters

app = typer.Typer(
    help="Prediction with expert advice: benchmark and train agents, find worst cases, and blend forecasts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("benchmark")(benchmark)
app.command("reproduce")(reproduce_papers)
app.command("train")(train_model)
app.command("worst-case")(search_worst_case)
app.command("combine")(combine_forecasts)
app.command("list")(list_components)


def main() -> None:
    """Run the command. Invalid input exits with a one-line message and status 1."""
    escape_unencodable_output()
    try:
        with cleanup_stack:
            app(prog_name="expert-env")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        message = " ".join([_format_error(error), *getattr(error, "__notes__", ())])
        sys.exit(f"error: {escape_control_characters(message)}")


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
