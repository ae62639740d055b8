from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sheets", "0001_initial")]

    operations = [migrations.AddField("sheet", "options", models.JSONField(blank=True, default=dict))]
