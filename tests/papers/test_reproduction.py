import pytest

from expert_env.papers.reproduction import run_experiments


@pytest.fixture(scope="module")
def findings():
    return run_experiments()


def test_final_regrets_match_reference_values(findings):
    regrets = findings.build_regret_table().set_index("scenario")
    expected = [499.75, 122.586872, 9.547861, 13.170342, 31.672836, 27.595324]
    assert regrets.loc["thesis-4-1"].tolist() == pytest.approx(expected)
    # An independent implementation's means over 20 other seeds.
    assert regrets.loc["thesis-5-2"].tolist() == pytest.approx([26.6, 27.4, 29.8, 26.7, 26.3, 26.8], abs=2.5)


@pytest.mark.parametrize(
    ("text", "expected_verdicts"),
    [
        ("f(t) = 0", ["no"]),
        ("loses every round", ["no"]),
        ("recency bias", ["no"]),
        ("√(2T / π)", ["no"]),
        ("no clear weakness", ["no"]),
        ("FTL is far behind", ["no", "yes"]),  # As printed, and with the accuracies swapped.
        ("≤", ["yes", "yes"]),
        ("at most", ["yes"]),
        ("its bound", ["yes"]),
    ],
)
def test_errata_are_refuted_and_proven_bounds_hold(findings, text, expected_verdicts):
    assert [claim.held for claim in findings.claims if text in claim.claim] == expected_verdicts
