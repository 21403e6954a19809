"""Agents for prediction with expert advice, one per module.

Stable-baselines3 policies and their training are in `agents.rl`.
"""

from agents.adahedge import AdaHedge
from agents.adanormalhedge import AdaNormalHedge
from agents.anytimeoptimal import AnytimeOptimal
from agents.boa import BOA
from agents.budgethedge import BudgetHedge
from agents.cbms import CBMS
from agents.coinbetting import CoinBetting
from agents.cover import Cover
from agents.decreasinghedge import DecreasingHedge
from agents.fixedshare import FixedShare
from agents.flipflop import FlipFlop
from agents.ftl import FollowTheLeader
from agents.ftpl import FollowThePerturbedLeader
from agents.gradientdescent import GradientDescent
from agents.hedge import Hedge
from agents.learned import Learned
from agents.mlpoly import MLPoly
from agents.mlprod import MLProd
from agents.normalhedge import NormalHedge
from agents.optimistichedge import OptimisticHedge
from agents.regretmatching import RegretMatching
from agents.safehedge import SafeHedge
from agents.smart import SMART
from agents.squint import Squint
from agents.uniform import Uniform

__all__ = [
    "BOA",
    "CBMS",
    "SMART",
    "AdaHedge",
    "AdaNormalHedge",
    "AnytimeOptimal",
    "BudgetHedge",
    "CoinBetting",
    "Cover",
    "DecreasingHedge",
    "FixedShare",
    "FlipFlop",
    "FollowTheLeader",
    "FollowThePerturbedLeader",
    "GradientDescent",
    "Hedge",
    "Learned",
    "MLPoly",
    "MLProd",
    "NormalHedge",
    "OptimisticHedge",
    "RegretMatching",
    "SafeHedge",
    "Squint",
    "Uniform",
]
