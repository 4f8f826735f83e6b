"""`CueResult`: its tables, their rows, and its sentences and figures."""
