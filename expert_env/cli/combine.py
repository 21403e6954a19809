"""The `combine` command."""

import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from expert_env.atomic_io import acquire_lock
from expert_env.cli.console import (
    OutputOption,
    OverwriteOption,
    get_command_line,
    open_outputs,
    print_lines,
    print_table,
)
from expert_env.cli.file_options import add_read_flags
from expert_env.files.options import ReadOptions
lazy from expert_env.cli.specs import parse_agent
lazy from expert_env.forecasts.combiner import SECONDS_TO_WAIT, Combiner
lazy from expert_env.forecasts.config import AUTO, Config
lazy from expert_env.forecasts.hindsight import output
lazy from expert_env.forecasts.hindsight.blend import Blend
lazy from expert_env.forecasts.hindsight.letter import write_report

_MAX_PRINTED_EXPERTS = 20
_AGENT_HELP = "mlpoly, boa, hedge:eta=0.5, my_file.py:MyAgent or model.zip."
_BLOCK_HELP = "Times forecast at once: a number, or D for a calendar day (or H, W, M, Q, Y)."
_BY_HELP = "The series, which each get their own weights. 'lead' and 'hour' need no column."
_DELAY_HELP = "How many of the latest times have no outcome yet when a row is forecast."
_GRADIENT_HELP = "Compete with the best mix, not just the best expert."
_LOSS_HELP = "square, absolute, percentage, pinball:0.9, log or brier."
_QUANTILES_HELP = "The level of each row's quantile; or 'intervals', for columns such as ETS-lo-80."

_make_column_option = partial(Option, metavar="COLUMN", rich_help_panel="What the columns are")


@add_read_flags
def combine_forecasts(
    file: Annotated[Path, Argument(metavar="FILE", help="A row for each time, a column for each expert.")],
    options: ReadOptions,
    outcome: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of outcomes, or a second file.")
    ] = None,
    issued: Annotated[str | None, _make_column_option(help="When each row was forecast.")] = None,
    by: Annotated[list[str] | None, _make_column_option(metavar="A,B,...", help=_BY_HELP)] = None,
    model: Annotated[str | None, _make_column_option(help="In a long table, the model's name.")] = None,
    value: Annotated[str | None, _make_column_option(help="In a long table, the forecast.")] = None,
    quantiles: Annotated[str | None, _make_column_option(help=_QUANTILES_HELP)] = None,
    agent: Annotated[str | None, Option(metavar="SPEC", help=_AGENT_HELP, show_default="auto")] = None,
    loss: Annotated[str | None, Option(metavar="NAME", help=_LOSS_HELP, show_default="square")] = None,
    gradient: Annotated[bool | None, Option(help=_GRADIENT_HELP, show_default="on")] = None,
    prior: Annotated[str | None, Option(metavar="A=2,B=1,...", help="Each expert's initial weight.")] = None,
    block: Annotated[str | None, Option(metavar="N", help=_BLOCK_HELP, show_default="1")] = None,
    delay: Annotated[int | None, Option(metavar="N", help=_DELAY_HELP, show_default="0")] = None,
    horizon: Annotated[
        int | None, Option(metavar="T", help="The number of rows, for an agent that needs it.")
    ] = None,
    loss_range: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The range of the losses, for an agent that needs it.")
    ] = None,
    switches: Annotated[
        int, Option(metavar="M", min=0, help="Switches allowed to the best sequence of experts.")
    ] = 3,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Resume from this file, with its settings, and update it.")
    ] = None,
    append: Annotated[
        bool, Option("--append", help="Add rows that have no time to the state, as new rows.")
    ] = False,
    out: OutputOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Blend the forecasts in a table, and compare the blend with baselines."""
    output_paths = [(out / name).resolve() for name in output.OUTPUTS] if out else []
    for input_path in (file, outcome, state):
        if input_path and Path(input_path).resolve() in output_paths:
            raise ValueError(f"the results would replace {input_path}; choose another --out")
    settings: dict[str, Any] = {
        "agent": agent and (AUTO if agent.lower() == AUTO else parse_agent(agent)[1]),
        "loss": loss,
        "gradient": gradient,
        "prior": prior and _parse_prior(prior),
        "block": int(block) if block and block.lstrip("-").isdecimal() else block,
        "delay": delay,
        "horizon": horizon,
        "loss_range": loss_range and tuple(_parse_numbers("--loss-range", loss_range.split(","))),
    }
    settings = {name: setting for name, setting in settings.items() if setting is not None}
    columns = {"issued": issued, "by": by or None, "model": model, "value": value, "quantiles": quantiles}
    with ExitStack() as stack:
        if state:
            timeout_message = f"{state} is in use by another command; try again later"
            stack.enter_context(acquire_lock(state, timeout_message, SECONDS_TO_WAIT))
        stage = stack.enter_context(open_outputs(out, "combine", output.OUTPUTS, overwrite))
        if state and state.exists():
            combiner = _load_combiner(state, settings)
        else:
            combiner = Combiner(**settings, quantiles=quantiles and quantiles.split(","))
        batch = combiner.read_batch(file, outcome, options, columns)
        print_lines(*batch.notes)
        if state and not append and not (batch.keys and batch.keys.times):
            raise ValueError(
                f"the rows of {file} have no time, so they cannot be matched with the rows in {state}; "
                "name the time with --time, or give --append to add them all as new rows"
            )
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught_warnings:
            combiner.record_batch(batch)
        notes = combiner.notes + [f"Warning: {warning.message}." for warning in caught_warnings]
        blend = combiner.result(oldest_first=bool(state))
        print_lines(*notes, output.headline(blend))
        output.write_tables(blend, stage.path)
        if state:  # After the tables, so that a run that fails to write them can be repeated.
            combiner.save(state)
        stage.publish()
        saved_names = ", ".join(name for name in output.OUTPUTS if (stage.output_directory / name).exists())
        state_clause = f", and the state in {state}" if state else ""
        print_lines(f"Saved {saved_names} in {stage.output_directory}{state_clause}.")
        if blend.n_scored:
            _print_evaluation(blend, switches)
        write_report(blend, stage.path, switches, [*batch.notes, *notes], get_command_line())
    print_lines(f"The report is {stage.output_directory / output.REPORT}")


def _load_combiner(state_path: Path, settings: dict[str, Any]) -> Combiner:
    """Load a saved state. Raise `ValueError` if one of `settings` differs from the stored one."""
    combiner = Combiner.load(state_path, agent=settings.get("agent"))
    stored = combiner.config
    requested = Config(**settings, has_quantiles=bool(stored.loss.quantiles))
    for name in settings:
        if requested.record()[name] != stored.record()[name]:
            raise ValueError(
                f"{state_path} was made with {name} {stored.describe(name)}, not {requested.describe(name)}; "
                f"omit --{name.replace('_', '-')}, or start a new state"
            )
    return combiner


def _print_evaluation(blend: Blend, switches: int) -> None:
    experts = blend.expert_table()
    caption = output.EXPERTS_CAPTION
    if len(experts) > _MAX_PRINTED_EXPERTS:
        experts = experts.nlargest(_MAX_PRINTED_EXPERTS, "mean_weight")
        caption += f" (the {_MAX_PRINTED_EXPERTS} with the largest mean weight)"
    print_table(output.readable(experts, "expert"), caption)
    if blend.series is not None:
        print_table(*output.series_table(blend))
    print_table(*output.summary_table(blend, switches))
    print_lines(blend.verdict())


def _parse_prior(text: str) -> dict[str, float] | list[float]:
    entries = [entry.rpartition("=") for entry in text.split(",")]
    names = [name.strip() for name, _, _ in entries]
    weights = _parse_numbers("--prior", [weight for _, _, weight in entries])
    return dict(zip(names, weights, strict=True)) if any(names) else weights


def _parse_numbers(flag: str, tokens: list[str]) -> list[float]:
    try:
        return [float(token) for token in tokens]
    except ValueError:
        raise ValueError(f"{flag} needs numbers separated by commas, got {','.join(tokens)!r}") from None
