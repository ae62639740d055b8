from collections import defaultdict
from itertools import batched

from django.db import migrations

from webapp.reports.models import ESTIMATE_CM
from webapp.submissions.severity import classify_depth

BATCH_SIZE = 500
DETAILS_PATHS = [f"{source}__measurement__details" for source in ("revision", "review", "run")]  # by precedence


def classify_stored_readings(apps, _):
    readings = apps.get_model("submissions", "Reading").objects
    columns = ("pk", "kind", "status", "value", "high", "decision", "receded_at", "submission__report__estimate")
    pks_by_class = defaultdict(list)
    for row in readings.filter(kind="flood").values(*columns, *DETAILS_PATHS).iterator(BATCH_SIZE):
        details = next((row[path] for path in DETAILS_PATHS if row[path] is not None), {})
        depth_class = classify_depth(
            row | {"details": details},
            ESTIMATE_CM.get(row["submission__report__estimate"]),
            is_corrected=row["decision"] == "corrected",
            is_receded=bool(row["receded_at"]),
        )
        pks_by_class[depth_class].append(row["pk"])
    for depth_class, pks in pks_by_class.items():
        for batch in batched(pks, BATCH_SIZE, strict=False):
            readings.filter(pk__in=batch).update(**depth_class._asdict())


class Migration(migrations.Migration):
    dependencies = [
        ("reports", "0002_discard_keys"),
        ("review", "0004_analysts"),
        ("submissions", "0008_reading_doubt"),
    ]
    operations = [migrations.RunPython(classify_stored_readings, migrations.RunPython.noop)]
