from django.db import migrations
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce

from webapp.sites.name_matching import build_name_key, build_serial_key


def fill(apps, _):
    submissions, media, readings, runs = (
        apps.get_model("submissions", name).objects for name in ("Submission", "Media", "Reading", "Run")
    )
    submissions.update(path=Subquery(media.filter(submission=OuterRef("pk")).order_by("pk").values("name")[:1]))
    submissions.exclude(site=None).update(site_source="chosen")
    readings.update(
        listed_at=Coalesce("taken_at", Subquery(submissions.filter(pk=OuterRef("pk")).values("created_at")))
    )
    for site in apps.get_model("sites", "Site").objects.all():
        site.keys.create(text=build_name_key(site.name))
        for version in site.versions.order_by("valid_from", "pk"):
            runs.filter(
                submission__site=site,
                submission__reading__listed_at__gte=version.valid_from,
                created_at__gte=version.created_at,
            ).update(version=version)
            if serial := build_serial_key(version.settings.get("serial") or ""):
                site.keys.get_or_create(text=serial, is_serial=True)
        site.jobs.create(task="revise", priority=30, checkpoint={"from": "1900-01-01T00:00:00+00:00", "until": None})


class Migration(migrations.Migration):
    dependencies = [("submissions", "0004_analysts"), ("jobs", "0006_analysts")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
