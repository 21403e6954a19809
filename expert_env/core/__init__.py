"""The rules of the game, the agent and adversary protocols, and the loops that play them."""
