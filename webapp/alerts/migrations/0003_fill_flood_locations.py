from django.db import migrations


def fill_flood_locations(apps, schema_editor):
    """Let stored flood alerts suppress repeats at their own locations."""
    alerts = apps.get_model("alerts", "Alert").objects.filter(rule__watch="flood", submission__isnull=False)
    for alert in list(alerts.select_related("submission").exclude(submission__reading__status="rejected")):
        alert.latitude, alert.longitude = alert.submission.latitude, alert.submission.longitude
        alert.depth_cm = (alert.message.get("reading") or {}).get("value")
        alert.save(update_fields=["latitude", "longitude", "depth_cm"])


class Migration(migrations.Migration):
    dependencies = [("alerts", "0002_flood_locations")]

    operations = [migrations.RunPython(fill_flood_locations, migrations.RunPython.noop)]
