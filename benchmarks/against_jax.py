"""`benchmark` and `play` against the same games in JAX, with jit, vmap and scan in float64.

JAX is not a dependency: install it to run this part. The JAX code validates nothing, and its compile time is
excluded. Its losses are sampled either before the scan or inside it, whichever is faster.
"""

import importlib.util
from functools import partial

import gymnasium as gym
import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from expert_env import benchmark, make_agent, play
from timing import Comparison, time_best

HORIZON = 1000
# K, and the number of seeds.
BATCH_SIZES = [(2, 4000), (3, 4000), (5, 2000), (12, 1000), (100, 200), (2100, 16), (100_000, 2)]
# K, and T.
MATRIX_SIZES = [
    (2, 1000),
    (2, 200_000),
    (3, 200_000),
    (12, 50_000),
    (100, 10_000),
    (2100, 1000),
    (100_000, 50),
]
# From this K, a batch is timed once, and its losses take too much memory to be sampled before the scan.
LARGE_N_EXPERTS = 10_000


def make_initial_state(n_experts):
    return jnp.zeros(n_experts), 0.0, 0.0


def play_round(agent_name, state, loss):
    """Return the next state and the regret, for "hedge" or "adahedge"."""
    expert_totals, learner_total, mixability_gap = state
    eta = 1.0 if agent_name == "hedge" else jnp.log(loss.size) / jnp.maximum(mixability_gap, 1e-300)
    weights = jax.nn.softmax(-eta * (expert_totals - expert_totals.min()))
    learner_loss = weights @ loss
    if agent_name == "adahedge":
        min_loss = loss.min()
        log_mixture = jnp.log(weights @ jnp.exp(-eta * (loss - min_loss)))
        mixability_gap += jnp.maximum(learner_loss - min_loss + log_mixture / eta, 0)
    expert_totals += loss
    learner_total += learner_loss
    return (expert_totals, learner_total, mixability_gap), learner_total - expert_totals.min()


def compute_regret_curve(agent_name, losses):
    return jax.lax.scan(partial(play_round, agent_name), make_initial_state(losses.shape[1]), losses)[1]


def compute_final_regret(agent_name, n_experts, samples_before_scan, key):
    """Play one game of independent 0/1 losses with random means."""
    means_key, losses_key = jax.random.split(key)
    means = jax.random.uniform(means_key, (n_experts,), minval=0.2, maxval=0.8)

    def sample_losses(key, shape):
        return (jax.random.uniform(key, shape) < means).astype(float)

    def sample_and_play_round(state, key):
        return play_round(agent_name, state, sample_losses(key, (n_experts,)))

    if samples_before_scan:
        return compute_regret_curve(agent_name, sample_losses(losses_key, (HORIZON, n_experts)))[-1]
    round_keys = jax.random.split(losses_key, HORIZON)
    return jax.lax.scan(sample_and_play_round, make_initial_state(n_experts), round_keys)[1][-1]


def time_jax(function, argument, repeats):
    return time_best(lambda: function(argument).block_until_ready(), repeats)


def compare_benchmark(agent_name, n_experts, n_seeds):
    is_large = n_experts >= LARGE_N_EXPERTS
    repeats = 1 if is_large else 3
    keys = jax.random.split(jax.random.key(0), n_seeds)
    jax_times = []
    for samples_before_scan in [False] if is_large else [False, True]:
        play_game = partial(compute_final_regret, agent_name, n_experts, samples_before_scan)
        jax_times.append(time_jax(jax.jit(jax.vmap(play_game)), keys, repeats))
    agents = {agent_name: make_agent(agent_name)}
    scenarios = {"game": gym.make("HedgeStochastic-v0", n_experts=n_experts)}
    seconds = time_best(lambda: benchmark(agents, scenarios, seeds=n_seeds).table, repeats)
    n_rounds = n_seeds * HORIZON
    label = f"benchmark, {agent_name}, K={n_experts}"
    return Comparison(label, seconds / n_rounds, "JAX", min(jax_times) / n_rounds)


def compare_play(agent_name, n_experts, horizon):
    agent = make_agent(agent_name)
    losses = np.random.default_rng(n_experts).random((horizon, n_experts))
    device_losses = jnp.asarray(losses)
    play_jax = jax.jit(partial(compute_regret_curve, agent_name))
    np.testing.assert_allclose(play_jax(device_losses), play(agent, losses).regret, atol=1e-6)
    seconds = time_best(partial(play, agent, losses), 9)
    jax_seconds = time_jax(play_jax, device_losses, 9)
    label = f"play, {agent_name}, K={n_experts}, T={horizon}"
    return Comparison(label, seconds / horizon, "JAX", jax_seconds / horizon)


def run_comparisons():
    if not importlib.util.find_spec("jax"):
        return
    jax.config.update("jax_enable_x64", True)
    for agent_name in ("hedge", "adahedge"):
        for n_experts, n_seeds in BATCH_SIZES:
            yield compare_benchmark(agent_name, n_experts, n_seeds)
        for n_experts, horizon in MATRIX_SIZES:
            yield compare_play(agent_name, n_experts, horizon)
