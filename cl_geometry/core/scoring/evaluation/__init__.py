"""How good an embedding is at its task, with no optimum: ``evaluate`` and ``leaderboard``."""
