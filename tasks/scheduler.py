"""Periodic tasks. They bypass the job queue, so they run even when the workers or the broker are unavailable."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db.models.functions import Now

from tasks.job_recovery import RECOVERY_INTERVAL_SECONDS, run_maintenance
from tasks.periodic import run_periodically
from webapp.accounts.initial_admin import INITIAL_ADMIN_USERNAME, ensure_initial_admin
from webapp.alerts.delivery import DELIVERY_INTERVAL_SECONDS, send_due_deliveries
from webapp.core.absolute_urls import get_root_url
from webapp.jobs.broker import prepare_broker
from webapp.operations.models import Scheduler
from webapp.operations.retention import RETENTION_INTERVAL_SECONDS, apply_retention


def prepare_installation() -> str:
    """Migrate the database, set up the broker and the initial admin, and return the startup message."""
    call_command("migrate", verbosity=0)  # always, as its post_migrate signal applies a changed WATERLINE_TIME_ZONE
    prepare_broker()
    if password := ensure_initial_admin():
        sign_in_hint = f"Sign in as {INITIAL_ADMIN_USERNAME} with the password {password}"
    else:
        reset_command = (
            f"WATERLINE_DATA={settings.DATA} {sys.executable} -m webapp changepassword {INITIAL_ADMIN_USERNAME}"
        )
        sign_in_hint = (
            f"Sign in with your account. If {INITIAL_ADMIN_USERNAME}'s password is lost:\n    {reset_command}"
        )
    return f"\n  Waterline is at {get_root_url()}/\n  {sign_in_hint}\n"


@contextmanager
def run_scheduler() -> Iterator[None]:
    """Run maintenance, alert delivery and retention on background threads while the context is active."""
    with (
        run_periodically(_run_maintenance_with_heartbeat, RECOVERY_INTERVAL_SECONDS),
        run_periodically(send_due_deliveries, DELIVERY_INTERVAL_SECONDS),
        run_periodically(apply_retention, RETENTION_INTERVAL_SECONDS, initial_delay_seconds=RECOVERY_INTERVAL_SECONDS),
    ):
        yield


def _run_maintenance_with_heartbeat() -> None:
    run_maintenance()
    Scheduler.objects.update_or_create(host=socket.gethostname(), defaults={"seen_at": Now()})
