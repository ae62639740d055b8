"""Queue statistics for the operations page and for Prometheus."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Exists, Min, OuterRef, QuerySet
from django.db.models.functions import Now
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from webapp.alerts.models import Delivery
from webapp.jobs.models import CANCELLED_MESSAGE, Job, Priority, Worker
from webapp.operations.models import Scheduler

RECENT_WINDOW = timedelta(minutes=5)


@dataclass(frozen=True)
class QueueStats:
    """One priority class's queued job count (`waiting`), and the age of its oldest job."""

    name: str
    waiting: int
    oldest_seconds: float


def get_queue_stats() -> list[QueueStats]:
    """Return the queue statistics of each priority class."""
    rows = Job.objects.filter_queued().order_by().values_list("priority").annotate(Count("pk"), Min("created_at"))
    stats_by_priority = {
        priority: (count, (timezone.now() - oldest).total_seconds()) for priority, count, oldest in rows
    }
    return [QueueStats(priority.name.lower(), *stats_by_priority.get(priority, (0, 0))) for priority in Priority]


def get_failed_jobs() -> QuerySet[Job]:
    """Return the failed jobs that have not been superseded, cancelled or dismissed."""
    newer_jobs = Job.objects.filter(submission=OuterRef("submission"), task=OuterRef("task"), pk__gt=OuterRef("pk"))
    return Job.objects.filter(~Exists(newer_jobs), state=Job.State.FAILED, dismissal=None).exclude(
        failure=CANCELLED_MESSAGE
    )


def collect_counts() -> dict[str, tuple[str, int]]:
    """Return {metric name: (help text, current value)}."""
    recent_jobs = Job.objects.filter(state=Job.State.DONE, finished_at__gt=Now() - RECENT_WINDOW)
    return {
        "workers": ("Workers that are alive", Worker.objects.filter_alive().count()),
        "schedulers": ("Schedulers that are alive", Scheduler.get_alive().count()),
        "jobs_running": ("Jobs in hand", Job.objects.filter(state=Job.State.RUNNING).count()),
        "jobs_done_lately": ("Jobs done in the last 5 minutes", recent_jobs.count()),
        "jobs_failed": ("Jobs that have failed", get_failed_jobs().count()),
        "alerts_unsent": ("Alerts that are still to be sent", Delivery.objects.filter(due_at__isnull=False).count()),
        "disk_free_bytes": ("Room in the data folder", shutil.disk_usage(settings.DATA).free),
    }


class QueueCollector(Collector):
    """Collects queue metrics from the database, so every web process reports the same values."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield Prometheus gauges: each priority's queue length and oldest job's age, then `collect_counts`."""
        waiting = GaugeMetricFamily("waterline_jobs_waiting", "Jobs in the queue", labels=["priority"])
        oldest = GaugeMetricFamily("waterline_oldest_job_seconds", "Age of the oldest of them", labels=["priority"])
        for stats in get_queue_stats():
            waiting.add_metric([stats.name], stats.waiting)
            oldest.add_metric([stats.name], stats.oldest_seconds)
        yield from (waiting, oldest)
        yield from (
            GaugeMetricFamily(f"waterline_{name}", *help_and_value) for name, help_and_value in collect_counts().items()
        )
