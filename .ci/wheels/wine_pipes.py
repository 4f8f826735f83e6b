"""Installed as sitecustomize under Wine 8, where even the standard library's ProcessPoolExecutor hangs without it.

A pool wakes its manager with an empty message. Under Wine the manager sees one, and then waits for ever to read it.
"""

from multiprocessing.connection import _ConnectionBase

_send = _ConnectionBase.send_bytes
_ConnectionBase.send_bytes = lambda self, data, *rest: _send(self, data or b"\0", *rest)
