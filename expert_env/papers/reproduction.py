"""Reproduce both texts, and write the tables, the figures and a report."""

from pathlib import Path

from expert_env.files.writing import write_csv
from expert_env.papers.counterexample import run_counterexample
from expert_env.papers.experiments import N_SEEDS
from expert_env.papers.findings import Findings
from expert_env.papers.lecture import reproduce_lecture
from expert_env.papers.thesis import reproduce_thesis
from expert_env.progress import ProgressOption, open_progress_reporter
from expert_env.reporting.html import Page, describe_versions
from expert_env.reporting.plot_style import disable_tex, save_figure

OUTPUT_FILES = ("claims.csv", "regrets.csv", "report.html")
REGRETS_CAPTION = f"Final regret in the thesis's experiments. Section 5 is the mean of {N_SEEDS} seeds."
CLAIMS_CAPTION = "The texts' claims. One about random losses holds if it does for most seeds."


@disable_tex()
def run_experiments(progress: ProgressOption = False) -> Findings:
    findings = Findings()
    experiments = (reproduce_thesis, reproduce_lecture, run_counterexample)
    with open_progress_reporter(progress) as report_progress:
        report_progress("Playing", 0, len(experiments))
        for count, run_experiment in enumerate(experiments, 1):
            run_experiment(findings)
            report_progress("Playing", count, len(experiments))
    return findings


def write_report(findings: Findings, directory: Path, progress: ProgressOption = False) -> None:
    """Write `OUTPUT_FILES`, and a PNG file for each figure."""
    regrets = findings.build_regret_table()
    claims = findings.build_claim_table()
    write_csv(regrets, directory / "regrets.csv", index=False)
    write_csv(claims, directory / "claims.csv", index=False)
    page = Page("Breaking NormalHedge and Multiplicative Weights II, reproduced")
    page.add_section("Regret", REGRETS_CAPTION)
    page.add_table(regrets)
    page.add_section("Claims", CLAIMS_CAPTION)
    page.add_table(claims)
    page.add_section("Figures", "Those of random losses show seed 0.")
    with open_progress_reporter(progress) as report_progress:
        for count, (name, figure) in enumerate(findings.figures.items(), 1):
            save_figure(figure, directory / f"{name}.png")
            page.add_figure(figure)
            report_progress("Drawing", count, len(findings.figures))
    page.add_paragraph(describe_versions())
    page.save(directory / "report.html")
