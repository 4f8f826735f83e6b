"""A small analysis, d′ by condition, that is built on the frame from outside. `CONTRIBUTING.md` walks through it."""
