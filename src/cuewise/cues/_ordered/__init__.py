"""Cue combination from ordered responses: a row of buttons, or choices that are graded by confidence."""
