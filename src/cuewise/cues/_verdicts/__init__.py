"""From reliabilities to verdicts: null observers, and the tests of each observer and of the group."""
