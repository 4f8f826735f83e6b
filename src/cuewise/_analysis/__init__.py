"""The frame that every analysis is built on. `CONTRIBUTING.md` says how to add one."""
