"""Liveness, readiness and Prometheus metrics endpoints."""

import hmac

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest

from webapp.jobs.models import Job
from webapp.operations.metrics import QueueCollector
from webapp.operations.storage_checks import find_storage_problem

_migrated_aliases: set[str] = set()


@login_not_required
@never_cache
@require_safe
def check_liveness(_: HttpRequest) -> HttpResponse:
    """Return 200 while the process can serve requests."""
    return HttpResponse("ok\n", "text/plain")


@login_not_required
@never_cache
@require_safe
def check_readiness(_: HttpRequest) -> HttpResponse:
    """Return 200 if the database and the storage can accept uploads, which need no worker or broker.

    UnavailabilityMiddleware converts any unavailability error to a response.
    """
    if not is_migrated():
        return HttpResponse("The database is not migrated yet.\n", "text/plain", 503)
    Job.objects.exists()
    if problem := find_storage_problem():
        return HttpResponse(f"{problem.message}\n", "text/plain", problem.status, headers={"Retry-After": "5"})
    return HttpResponse("ok\n", "text/plain")


@login_not_required
@never_cache
@require_safe
def serve_metrics(request: HttpRequest) -> HttpResponse:
    """Return the Prometheus metrics to an admin, or to a client with WATERLINE_METRICS_TOKEN."""
    token = request.headers.get("Authorization", "").removeprefix("Bearer ").encode()
    has_token = settings.METRICS_TOKEN and hmac.compare_digest(token, settings.METRICS_TOKEN.encode())
    if not (has_token or request.user.is_staff):
        return HttpResponse(
            "Send WATERLINE_METRICS_TOKEN.\n", "text/plain", 401, headers={"WWW-Authenticate": "Bearer"}
        )
    queue_registry = CollectorRegistry()
    queue_registry.register(QueueCollector())
    return HttpResponse(generate_latest(REGISTRY) + generate_latest(queue_registry), CONTENT_TYPE_LATEST)


def is_migrated() -> bool:
    """Return whether all migrations are applied. A positive result is cached."""
    if connection.alias not in _migrated_aliases:
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            _migrated_aliases.add(connection.alias)
    return connection.alias in _migrated_aliases
