"""Child processes that end with their parent, even one that was killed outright."""

import os
import threading
import time
from typing import Any

from joblib.parallel import LokyBackend

_POLL_SECONDS = 0.2


class EndingWithParent(LokyBackend):
    """joblib's usual processes. Its `Parallel` takes an initializer itself only from version 1.5."""

    def configure(self, *arguments: Any, **options: Any) -> int:
        return super().configure(*arguments, initializer=_watch_parent, initargs=(os.getpid(),), **options)


def _watch_parent(parent_id: int) -> None:
    def watch() -> None:
        # An orphan is handed to another parent.
        while os.getppid() == parent_id:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
