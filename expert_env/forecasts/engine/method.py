"""What a way of blending must provide. The schedule, the record and the state file serve any of them."""

from abc import ABC, abstractmethod
from typing import Any

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.engine.schedule import Schedule
from expert_env.forecasts.engine.sheet import Sheet


class Method(ABC):
    """A method keeps what it has learned in a state for each series, and nothing in itself.

    It must give the same numbers whenever it is given the same rows, since a saved record is replayed.
    """

    n_memos = 1
    """The width of `Sheet.memo`."""

    @abstractmethod
    def start(self, n_series: int) -> Any:
        """An array of fresh states, with the series on its first axis. `copy.deepcopy` must fork them."""

    @abstractmethod
    def issue(self, state: Any, rows: Sheet, t: int) -> None:
        """Write the prediction, the weights and the memo of row t. It leaves the state as it is."""

    @abstractmethod
    def learn(self, state: Any, rows: Sheet, members: IntArray) -> None:
        """Learn from these rows as one round. Some may lack an outcome, or have every expert asleep."""

    @abstractmethod
    def weights(self, states: Any) -> FloatArray:
        """For each series, the weights of a row in which every expert is awake."""

    def run(self, states: Any, rows: Sheet, schedule: Schedule) -> None:
        """Follow the schedule. A method may do the same in one compiled call."""
        for series, state in enumerate(states):
            at, stop = schedule.rounds[series], schedule.starts[series + 1]
            for turn in range(schedule.starts[series], stop + 1):
                while at < (schedule.due[turn] if turn < stop else schedule.last[series]):
                    self.learn(state, rows, schedule.order[schedule.bounds[at] : schedule.bounds[at + 1]])
                    at += 1
                if turn < stop:
                    self.issue(state, rows, int(schedule.issues[turn]))
