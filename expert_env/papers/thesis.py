"""A. M. van Eden, "Breaking NormalHedge", bachelor thesis, Leiden, 2014: figures 3 to 9, and its claims."""

import math

import numpy as np
from numpy.typing import ArrayLike

from expert_env.core.registry import make_agent
from expert_env.papers.experiments import (
    HORIZON,
    N_SEEDS,
    TOLERANCE,
    RegretCurves,
    compute_regret_curves,
    format_mean_regrets,
    generate_losses,
    load_scenario,
)
from expert_env.papers.findings import Findings

_AGENT_LABELS = ("FTL", "Hedge(1)", "SafeHedge", "AdaHedge", "FlipFlop", "NormalHedge")
# By experiment, whose scenario is named "thesis-" and the key.
_FIGURE_NUMBERS = {
    "4-1": "3",
    "4-2": "4",
    "4-3": "5",
    "4-4": "6",
    "5-1": "7",
    "5-2": "8",
    "5-2-swapped": "8-swapped",
    "5-3": "9",
}


def reproduce_thesis(findings: Findings) -> None:
    agents = {label: make_agent(label.removesuffix("(1)")) for label in _AGENT_LABELS}
    curves = {}
    for experiment, figure_number in _FIGURE_NUMBERS.items():
        name = f"thesis-{experiment}"
        scenario = load_scenario(name)
        is_random = experiment.startswith("5")
        curves[experiment] = compute_regret_curves(agents, scenario, N_SEEDS if is_random else 1)
        findings.final_regrets[name] = {label: curves[experiment][label][:, -1].mean() for label in agents}
        title = f"Thesis, figure {figure_number}: {scenario.question}"
        findings.add_regret_figure(f"thesis-figure-{figure_number}", title, curves[experiment])
    _check_deterministic_experiments(findings, curves)
    _check_random_experiments(findings, curves)


def _check_deterministic_experiments(findings: Findings, curves: dict[str, RegretCurves]) -> None:
    max_regret = max(curves[f"4-{number}"]["SafeHedge"].max() for number in range(1, 5))
    bound = math.sqrt(HORIZON / 2 * math.log(2))
    evidence = f"at most {max_regret:.1f}, against {bound:.1f}"
    findings.add_claim("thesis 3.2", "SafeHedge stays within its bound", max_regret <= bound, evidence)

    [regret] = curves["4-1"]["FTL"]
    is_linear = (abs(regret - np.arange(1, HORIZON + 1) / 2) <= 0.5).all()
    text = "FTL's regret grows by 1 every two rounds on experiment 1"
    findings.add_claim("thesis 4.1", text, is_linear, f"{regret[-1]:g} at T = {HORIZON}")

    losses = generate_losses(load_scenario("thesis-4-2", target=0.0))[:5, 0].tolist()
    text = "f(t) = 0 gives experiment 2's printed sequence"
    evidence = f"expert 1 loses {' '.join(f'{loss:g}' for loss in losses)}, not 1 1 0 1 0"
    findings.add_claim("thesis 4.1", text, losses == [1, 1, 0, 1, 0], evidence)

    for label, text in (
        ("FTL", "FTL's regret on experiment 2 is all from round 1"),
        ("NormalHedge", "NormalHedge does not oscillate on experiment 2"),
    ):
        [regret] = curves["4-2"][label]
        evidence = f"it stays within [{regret.min():g}, {regret.max():g}]"
        findings.add_claim("thesis 4.1", text, np.ptp(regret) == 0, evidence)

    scenarios = map(load_scenario, ("thesis-4-3", "thesis-4-4"))
    totals = [generate_losses(scenario).sum(axis=0).astype(int).tolist() for scenario in scenarios]
    text = "Experiments 3 and 4 total 508, 492 and 532, 468"
    findings.add_claim("thesis 4.2", text, totals == [[508, 492], [532, 468]], str(totals))

    regret_3, regret_4 = (curves[experiment]["AdaHedge"][0, -1] for experiment in ("4-3", "4-4"))
    text = "AdaHedge does far worse (over 3x) on experiment 3 than on 4"
    findings.add_claim("thesis 4.2", text, regret_3 > 3 * regret_4, f"{regret_3:.1f} against {regret_4:.1f}")

    drift = max(np.ptp(curves[experiment]["NormalHedge"][0, 100:]) for experiment in ("4-3", "4-4"))
    text = "NormalHedge's regret becomes constant on experiments 3 and 4"
    findings.add_claim("thesis 4.2", text, drift < TOLERANCE, f"it moves by {drift:g} after round 100")


def _check_random_experiments(findings: Findings, curves: dict[str, RegretCurves]) -> None:
    def add_claim(experiment: str, text: str, holds: ArrayLike, *labels: str) -> None:
        section = experiment.replace("-", ".", 1).replace("-", ", ")
        findings.add_claim(f"thesis {section}", text, holds, format_mean_regrets(curves[experiment], labels))

    final_regrets = {
        experiment: {label: curves[experiment][label][:, -1] for label in _AGENT_LABELS}
        for experiment in curves
    }
    for experiment in ("5-1", "5-2"):
        regrets = final_regrets[experiment]
        holds = abs(regrets["NormalHedge"] / regrets["AdaHedge"] - 1) < 0.2
        text = "NormalHedge and AdaHedge are alike (within 20%)"
        add_claim(experiment, text, holds, "NormalHedge", "AdaHedge")

    regrets = final_regrets["5-1"]
    holds = regrets["FTL"] >= np.max(list(regrets.values()), axis=0)
    add_claim("5-1", "FTL does worst", holds, "FTL", "FlipFlop")
    holds = regrets["FlipFlop"] > regrets["AdaHedge"]
    add_claim("5-1", "FlipFlop does worse than AdaHedge", holds, "FlipFlop", "AdaHedge")

    for experiment in ("5-2", "5-2-swapped"):
        regrets = final_regrets[experiment]
        threshold = 1.25 * regrets["AdaHedge"]
        holds = (regrets["FTL"] > threshold) & (regrets["Hedge(1)"] < threshold)
        text = "FTL is far behind AdaHedge (over 25%), and Hedge(1) is not"
        add_claim(experiment, text, holds, "FTL", "Hedge(1)", "AdaHedge")

    regrets = final_regrets["5-3"]
    holds = regrets["FTL"] <= np.min(list(regrets.values()), axis=0)
    add_claim("5-3", "FTL does best", holds, "FTL", "AdaHedge")
    holds = regrets["FlipFlop"] < np.minimum(regrets["AdaHedge"], regrets["NormalHedge"])
    add_claim("5-3", "FlipFlop beats AdaHedge and NormalHedge", holds, "FlipFlop", "AdaHedge", "NormalHedge")
    holds = regrets["SafeHedge"] >= np.max(list(regrets.values()), axis=0)
    add_claim("5-3", "SafeHedge does worst", holds, "SafeHedge", "Hedge(1)")
    holds = regrets["AdaHedge"] > np.maximum(
        final_regrets["5-1"]["AdaHedge"], final_regrets["5-2"]["AdaHedge"]
    )
    add_claim("5-3", "The regret is higher than in 5.1 and 5.2", holds, "AdaHedge")

    max_decrease = max(-np.diff(curves[experiment]["FTL"]).min() for experiment in curves)
    evidence = f"its largest decrease in any run is {max_decrease:z.3f}"
    findings.add_claim("thesis 5.4", "FTL's regret never decreases", max_decrease < TOLERANCE, evidence)
