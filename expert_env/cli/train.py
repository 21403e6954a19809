"""The `train` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from expert_env.cli.console import DEFAULT_OUTPUT_HELP, OverwriteOption, open_outputs, print_lines
from expert_env.reporting.formatting import format_number
lazy from agents import rl
lazy from expert_env.cli.specs import get_single_item, parse_parameters, parse_scenarios
lazy from expert_env.core.registry import require_builtin_agents_package
lazy from expert_env.reporting.learning_plot import plot_learning_curves
lazy from expert_env.reporting.plot_style import save_figure

_INTERRUPTED_STATUS = 130


def train_model(
    algo: Annotated[str, Option(metavar="NAME", help="ppo, a2c, sac, td3 or dqn.")] = "ppo",
    env: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="An id, with any keywords: HedgeStochastic-v0:horizon=200.",
            show_default="independent losses and the policy's own worst case",
        ),
    ] = None,
    experts: Annotated[
        list[int] | None, Option(metavar="K", help="The number of experts. Repeat it to train on several.")
    ] = None,
    policy: Annotated[str, Option(metavar="NAME", help="shared, which plays any K, or mlp.")] = "shared",
    steps: Annotated[
        int | None, Option(help="The number of training rounds.", show_default="tuned to the algorithm")
    ] = None,
    worst_case: Annotated[
        float | None,
        Option(
            metavar="FRACTION",
            help="The fraction of games that replay the policy's worst case.",
            show_default="0.08, or 0 with --env",
        ),
    ] = None,
    hyperparameters: Annotated[
        str, Option(metavar="KEY=VALUE,…", help="For the algorithm: gamma=0.9,n_epochs=4.")
    ] = "",
    tensorboard: Annotated[Path | None, Option(metavar="DIRECTORY", help="For TensorBoard's logs.")] = None,
    seed: Annotated[int, Option(help="The training seed.")] = 0,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="A .zip file, or model.zip's directory.", show_default=DEFAULT_OUTPUT_HELP
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a stable-baselines3 model, and save its best checkpoint, even after Ctrl-C."""
    env_id, env_keywords = _parse_env(env, experts)
    algorithm_keywords = _parse_hyperparameters(hyperparameters)
    if tensorboard:
        algorithm_keywords.setdefault("tensorboard_log", str(tensorboard))
    directory, model_name = (out.parent, out.name) if out and out.suffix == ".zip" else (out, "model.zip")
    plot_name = f"{Path(model_name).stem}-learning-curve.png"
    require_builtin_agents_package()
    is_interrupted = False
    with open_outputs(directory, "train", [plot_name, model_name], overwrite) as stage:
        try:
            model = rl.train(
                algo,
                env_id,
                policy=policy,
                steps=steps,
                seed=seed,
                worst_case=worst_case,
                hyperparameters=algorithm_keywords,
                progress=True,
                **env_keywords,  # type: ignore[arg-type]
            )
        except rl.TrainingInterrupted as interruption:
            model = interruption.model
            is_interrupted = True
        model.save(stage.path / model_name)
        stage.publish()  # A failure to plot must not lose the model.
        curve = model.learning_curve
        title = f"{algo.upper()} on {env_id}" if env_id else algo.upper()
        save_figure(plot_learning_curves({title: [curve]}), stage.path / plot_name)
    best_index = curve["kept"]
    prefix = "Interrupted. " if is_interrupted else ""
    print_lines(
        f"{prefix}Kept the best checkpoint, from step {curve['steps'][best_index]:,}.",
        f"Mean regret on unseen episodes: {format_number(curve['regret'][best_index])}",
        f"AdaHedge's on the same kind of episodes: {format_number(curve['adahedge'])}",
        f"Saved {stage.output_directory / model_name} and {stage.output_directory / plot_name}.",
        f"Compare it: expert-env benchmark --agent {stage.output_directory / model_name} --agent adahedge",
    )
    if is_interrupted:
        raise Exit(_INTERRUPTED_STATUS)


def _parse_env(spec: str | None, expert_counts: list[int] | None) -> tuple[str | None, dict[str, object]]:
    """Return the environment's id, which is None for the default, and its keywords."""
    if not spec:
        return None, {"n_experts": expert_counts} if expert_counts else {}
    scenarios = parse_scenarios(spec, n_experts=[expert_counts]) if expert_counts else parse_scenarios(spec)
    _, scenario = get_single_item(scenarios, spec)
    return scenario.env, scenario.keywords


def _parse_hyperparameters(text: str) -> dict[str, object]:
    parameters = parse_parameters(text)
    for name, values in parameters.items():
        if len(values) > 1:
            raise ValueError(f"the hyperparameter {name} has {len(values)} values; this command takes one")
    return {name: value for name, [value] in parameters.items()}
