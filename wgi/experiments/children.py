"""Child processes that end with their parent, even one that was killed outright."""

import os
import threading
import time

_POLL_SECONDS = 0.2


def end_with_parent(parent_id: int) -> None:
    """To be called in a child as it starts."""

    def watch() -> None:
        # An orphan is handed to another parent.
        while os.getppid() == parent_id:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if os.name == "posix" and os.getpid() != parent_id:
        threading.Thread(target=watch, daemon=True).start()
