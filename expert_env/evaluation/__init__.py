"""One agent in one game: `play` and `check_agent`."""
