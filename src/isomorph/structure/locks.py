"""A lock that a forked process can still take."""

import os
from threading import RLock


class ProcessLock:
    """Its `current` is a reentrant lock. A forked child replaces it, as the thread that held it is gone.

    It is never freed, so make one for a module. What it guards must be whole wherever its holder may stop.
    """

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.current = RLock()
