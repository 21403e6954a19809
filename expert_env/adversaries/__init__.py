"""Adversaries. Each generates a batch of games, so single and vector environments use the same code."""
