"""From reliabilities to verdicts: null observers, tests, the group, and the result."""
