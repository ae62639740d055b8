"""Entry point of the Celery worker subprocess that the supervisor starts."""

import os
import signal
import threading


def _exit_with_supervisor() -> None:
    """Block until the supervisor exits, then kill this process group."""
    os.read(0, 1)  # returns at EOF on stdin, however the supervisor exited
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    from tasks.worker import app

    disabled_features = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.worker_main(["--quiet", "worker", "--pool=prefork", "--concurrency=1", *disabled_features])
