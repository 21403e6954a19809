"""Prediction with expert advice: the Gymnasium environments, and the tools that evaluate a learner.

Importing this package registers the environment ids. Every other name is imported on first use.
"""

from expert_env.envs.registration import register_environments
lazy from expert_env.benchmarking.grids import grid
lazy from expert_env.benchmarking.results import Results
lazy from expert_env.benchmarking.runner import benchmark
lazy from expert_env.benchmarking.suites import suite
lazy from expert_env.core.compiled_adversary import CompiledAdversary
lazy from expert_env.core.compiled_agent import CompiledAgent
lazy from expert_env.core.minimax import minimax_regret
lazy from expert_env.core.protocols import Agent, Setting, StructFields, UnsupportedSetting
lazy from expert_env.core.registry import agent_names, make_agent
lazy from expert_env.core.state_layout import PerExpert, Stream
lazy from expert_env.evaluation.agent_checker import check_agent
lazy from expert_env.evaluation.episode import Run, play
lazy from expert_env.forecasts.combine import combine
lazy from expert_env.forecasts.combiner import Combiner
lazy from expert_env.forecasts.hindsight.split import forecast_game
lazy from expert_env.search.worst_case import WorstCase, find_worst_case

__all__ = [
    "Agent",
    "Combiner",
    "CompiledAdversary",
    "CompiledAgent",
    "PerExpert",
    "Results",
    "Run",
    "Setting",
    "Stream",
    "StructFields",
    "UnsupportedSetting",
    "WorstCase",
    "agent_names",
    "benchmark",
    "check_agent",
    "combine",
    "find_worst_case",
    "forecast_game",
    "grid",
    "make_agent",
    "minimax_regret",
    "play",
    "suite",
]

register_environments()
