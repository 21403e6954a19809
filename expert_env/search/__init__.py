"""The search for the losses that maximise an agent's regret."""
