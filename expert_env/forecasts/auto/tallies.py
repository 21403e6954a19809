"""All that "auto" keeps of a series, and where it lies in that series' vector."""

import math
from typing import Annotated, Any

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.state_layout import PerExpert, StateLayout
from expert_env.numerics import inline_kernel, kernel
from expert_env.numerics.struct_view import StructView, make_view_factory

# What the long, the middling and the short memory keep of their sums from one round to the next.
KEPT = (1.0, 0.98, 0.85)
# The steps of the three running means of the blend's misses.
PACES = (1.0, 0.2, 0.03)
# Scoring every mix costs K² a row. With more experts than this, ML-Poly alone looks for a mix.
MOST_MIXED = 64
# How sharply the experts are voted on. See `candidates.vote`.
SHARPNESS = 2.0

# The first of each kind of line. Each memory has one of each, and then K of products.
SQUARES, PRESENCE, CANDIDATES = 0, 3, 6
# The candidates: the prior, ML-Poly, each memory's vote and best mix, and each quantile's own best mix.
PRIOR, POLY, VOTE, MIX, OWN_MIX = 0, 1, 2, 5, 8
# A row's notes have, for each level, the candidates' predictions, their blend, the prediction that was
# issued, and the running means of the misses.
BLENDED, ISSUED, MISSES, N_NOTES = 9, 10, 11, 14
# The columns for each level, after the running means of the misses.
NEW_MISSES, N_NEW, SLOPES, ERRORS, TAU, N_COLUMNS = range(3, 9)


class Totals:
    prior: PerExpert
    standing: PerExpert
    """The prior of the experts that have been awake, with a mean of 1; 0 for the rest."""
    n_seen: int
    peak: PerExpert
    """The largest of each expert's recent errors."""
    own_peak: float
    surprise: float
    """The limit to which an outcome was last pulled in."""
    record: float
    """The blend's largest miss so far."""
    first_sizes: Annotated[np.ndarray, (2,)]
    """The largest errors of the two worst rows among the first few."""
    last_outcome: float
    n_rows: int
    n_rounds: int
    unit: float
    """Errors are summed in this unit, and slopes in the next, so that their squares stay in range."""
    slope_unit: float
    counts: Annotated[np.ndarray, (3,)]
    """The number of rounds in each memory."""
    top_count: float
    top_squares: Annotated[np.ndarray, (9,)]
    shares: Annotated[np.ndarray, (9,)]
    """Each candidate's share of the blend."""
    agreement: Annotated[np.ndarray, (3,)]
    noise: Annotated[np.ndarray, (3,)]
    overlap: Annotated[np.ndarray, (3, 3)]
    carry: Annotated[np.ndarray, (3,)]
    """See `candidates.fit_carry`, also for the three before."""


class Work:
    """The settings, and space that holds nothing from one round to the next."""

    kind: int
    are_classes: bool
    is_bounded: bool
    """Whether the forecasts are probabilities, so that none can be wild."""
    n_candidates: int
    n_own: int
    """How many quantiles have a mix of their own."""
    first_product: int
    top_prior: Annotated[np.ndarray, (9,)]
    confidence: PerExpert
    trust: PerExpert
    heirs: PerExpert
    errors: PerExpert
    limits: PerExpert
    slope: PerExpert
    penalty: PerExpert
    reach: PerExpert
    step: PerExpert
    n_added: int
    """The rows in the round being learned. The fields below are sums over them."""
    squares: PerExpert
    presence: PerExpert
    tangent: PerExpert
    top_squares: Annotated[np.ndarray, (9,)]
    agreement: Annotated[np.ndarray, (3,)]
    overlap: Annotated[np.ndarray, (3,)]


TOTALS, WORK = (StateLayout(kind.__name__, kind.__annotations__) for kind in (Totals, Work))
_view_totals, _view_work = (
    make_view_factory(TOTALS.fields),
    make_view_factory(WORK.fields),
)


# Views of a series' `Totals`, of the `Work`, of the series' lines, and of its columns for each level. It is
# no named tuple, because code that makes one is not kept on disk.
Learner = tuple[Any, Any, FloatArray, FloatArray]


def viewed(layout: StateLayout, memory: FloatArray, n_experts: int) -> Any:
    return StructView(layout.fields, memory, n_experts)


def fresh_state(
    work: Any, taus: FloatArray, prior: FloatArray, poly: FloatArray
) -> tuple[FloatArray, tuple[int, int, int]]:
    """A series' vector before its first row, and where its parts end. It also fills in the settings."""
    n = len(prior)
    n_memories = len(KEPT) if n <= MOST_MIXED else 0
    work.n_own = len(taus) if n_memories and len(taus) > 1 and not work.are_classes else 0
    work.n_candidates = MIX + n_memories + bool(work.n_own)
    work.first_product = CANDIDATES + MIX + n_memories + work.n_own
    # The quantiles' own mixes start level with all the other candidates together.
    work.top_prior = [1.0] * OWN_MIX + [OWN_MIX]
    totals = TOTALS.allocate_buffers(1, n)[0]
    viewed(TOTALS, totals, n).prior = prior
    viewed(TOTALS, totals, n).shares[: work.n_candidates] = 1 / work.n_candidates
    lines = np.zeros((work.first_product + (n_memories + work.n_own) * n, n))
    lines[CANDIDATES : work.first_product] = prior
    levels = np.zeros((len(taus), N_COLUMNS))
    levels[:, TAU] = taus
    first, second, third = np.cumsum([totals.size, lines.size, levels.size]).tolist()
    return np.concatenate([totals, lines.ravel(), levels.ravel(), poly]), (first, second, third)


@inline_kernel
def learner_in(state: FloatArray, ends: tuple[int, int, int], work: FloatArray, n: int) -> Learner:
    """After the last of `ends`, the state holds the memory of an ML-Poly agent."""
    lines = state[ends[0] : ends[1]].reshape((ends[1] - ends[0]) // n, n)
    levels = state[ends[1] : ends[2]].reshape((ends[2] - ends[1]) // N_COLUMNS, N_COLUMNS)
    return _view_totals(state, n), _view_work(work, n), lines, levels


@inline_kernel
def confidences(forecasts: FloatArray, awake: FloatArray, confidence: FloatArray) -> bool:
    """Write one level's confidences, the largest being 1. Returns whether anyone is awake."""
    surest = 0.0
    for k in range(confidence.size):
        confidence[k] = 0.0 if math.isnan(forecasts[k]) else awake[k] if awake.size else 1.0
        surest = max(surest, confidence[k])
    if 0 < surest < 1:
        _relative_to(surest, confidence)
    return surest > 0


@kernel
def _relative_to(surest: float, confidence: FloatArray) -> None:
    for k in range(confidence.size):
        confidence[k] /= surest
