from django.db import migrations
from django.db.models import Q

BULK_PRIORITY = 30


def queue_meter_recounts(apps, _schema_editor):
    """Recompute the use of meters that may have a dropout: those with a zero or a flagged reading."""
    readings = apps.get_model("submissions", "Reading").objects.filter(site__kind="meter", step__isnull=False)
    site_pks = set(readings.filter(Q(value=0) | ~Q(flag="")).values_list("site", flat=True))
    job_model, period = apps.get_model("jobs", "Job"), {"from": "1900-01-01T00:00:00+00:00", "until": None}
    job_model.objects.bulk_create(
        job_model(task="revise", site_id=pk, priority=BULK_PRIORITY, checkpoint=period) for pk in sorted(site_pks)
    )


class Migration(migrations.Migration):
    dependencies = [("sheets", "0002_options"), ("submissions", "0007_time_zones"), ("jobs", "0008_round_robin")]

    operations = [
        migrations.RunPython(queue_meter_recounts, migrations.RunPython.noop),
    ]
