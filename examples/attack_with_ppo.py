"""Train PPO as an adversary, and compare the regret that it causes with a worst-case search.

In HedgeOpponent-v0 the policy chooses the losses, and its rewards sum to the learner's regret.
"""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

import expert_env
from agents import Hedge
from agents.rl import ExpertVecEnv

HORIZON = 50
learner = Hedge(eta=2.0)  # At this learning rate, Hedge is close to following the leader.

env = VecMonitor(ExpertVecEnv("HedgeOpponent-v0", 32, learner=learner, horizon=HORIZON))
# Each round's losses affect the learner's later weights, so the adversary needs a discount factor above 0.
model = PPO(
    "MlpPolicy", env, gamma=0.9, n_steps=HORIZON, batch_size=400, n_epochs=5, learning_rate=3e-3, seed=0
)
untrained_regret, _ = evaluate_policy(model, env, n_eval_episodes=1)
model.learn(50_000)
trained_regret, _ = evaluate_policy(model, env, n_eval_episodes=1)

worst_case = expert_env.find_worst_case(learner, n_experts=2, horizon=HORIZON, evaluations=5000)
print(f"The learner's regret after {HORIZON} rounds")
print(f"  against the untrained policy: {untrained_regret:.2f}")
print(f"  against the trained policy:   {trained_regret:.2f}")
print(f"  in the worst-case search:     {worst_case.value:.2f}")
