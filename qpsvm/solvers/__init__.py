"""Everything that proposes an answer. Nothing here decides whether one is optimal."""
