"""Seeds the database with years of readings. Only rows are written: no photo is stored and no model runs."""

import uuid
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any

import numpy as np
from django.db import connection, models, transaction

from ml.gauge.site import GaugeSite
from ml.meter.site import MeterSite
from webapp.accounts.models import User
from webapp.sites.models import Site
from webapp.submissions.models import Media, Reading, Submission
from webapp.submissions.site_updates import save_site

GAUGE_COUNT, METER_COUNT = 40, 500
END_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def seed_readings(count: int, author: User) -> None:
    """Insert about `count` readings: half for a gauge (site 1), a fifth for a meter (site 2), and the rest evenly for
    the other sites.
    """
    kinds = ["gauge", "meter", *["gauge"] * (GAUGE_COUNT - 1), *["meter"] * (METER_COUNT - 1)]
    fractions = [0.5, 0.2, *[0.3 / (len(kinds) - 2)] * (len(kinds) - 2)]
    for index, (kind, fraction) in enumerate(zip(kinds, fractions, strict=True)):
        site = Site(team=author.team, kind=kind, name=f"{kind} {index}")
        save_site(site, GaugeSite(unit="m") if kind == "gauge" else MeterSite(unit="m3"), author)
        for steps in batched(range(site_reading_count := round(count * fraction)), 20_000, strict=False):
            _insert_readings(
                site,
                [END_TIME - timedelta(days=1500) * (1 - step / site_reading_count) for step in steps],
                np.array(steps),
            )


@transaction.atomic
def _insert_readings(site: Site, times: list[datetime], steps: np.ndarray) -> None:
    """Insert a submission, a media row and a reading for each of `times`.

    `steps` are their indices in the site's series.
    """
    is_meter, common_fields = site.kind == "meter", {"kind": site.kind, "team": site.team, "site": site}
    values = (steps / 8 if is_meter else 1 + np.sin(steps / 700) ** 8).round(3)
    ids = [uuid.uuid4() for _ in times]
    keys = [submission_id.hex for submission_id in ids]
    submission = Submission(origin="staff", site_source="name", path="frame.jpg", **common_fields)
    _insert_rows(submission, id=ids, idempotency_key=keys, taken_at=times, created_at=times)
    _insert_rows(Media(width=1600, height=1200), submission=ids, sha256=keys)
    unit_fields = {"unit": "m3", "used": 0.125, "step": 0.001} if is_meter else {"unit": "m"}
    value_columns = {"value": values.tolist(), "low": (values - 0.01).tolist(), "high": (values + 0.01).tolist()}
    _insert_rows(
        Reading(status="measured", **common_fields, **unit_fields),
        submission=ids,
        taken_at=times,
        listed_at=times,
        **value_columns,
    )


def _insert_rows(template: models.Model, **columns: list[Any]) -> None:
    """Insert copies of `template`, with per-row field values from `columns`.

    This is many times faster than bulk_create.
    """
    fields = [field for field in template._meta.concrete_fields if field.name in columns or not field.primary_key]
    row_count = len(next(iter(columns.values())))
    column_values = [
        [field.get_db_prep_save(value, connection) for value in columns[field.name]]
        if field.name in columns
        else [field.get_db_prep_save(getattr(template, field.attname), connection)] * row_count
        for field in fields
    ]
    column_names, placeholders = ", ".join(f'"{field.column}"' for field in fields), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {template._meta.db_table} ({column_names}) VALUES ({placeholders})",
            list(zip(*column_values, strict=True)),
        )
