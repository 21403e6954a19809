"""The `reproduce` command."""

from expert_env.cli.console import OutputOption, OverwriteOption, open_outputs, print_lines, print_table
lazy from expert_env.papers import reproduction


def reproduce_papers(out: OutputOption = None, overwrite: OverwriteOption = False) -> None:
    """Redraw every figure of the thesis and the lecture, test their claims, and break NormalHedge."""
    with open_outputs(out, "reproduce", reproduction.OUTPUT_FILES, overwrite) as stage:
        findings = reproduction.run_experiments(progress=True)
        reproduction.write_report(findings, stage.path, progress=True)
    print_table(findings.build_regret_table(), reproduction.REGRETS_CAPTION)
    print_table(findings.build_claim_table(), reproduction.CLAIMS_CAPTION)
    print_lines(f"The figures are in {stage.output_directory}; open {stage.output_directory / 'report.html'}")
