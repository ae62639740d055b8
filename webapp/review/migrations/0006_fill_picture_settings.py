from django.db import migrations


def fill_picture_settings(apps, schema_editor):
    """Only the desk stored blurs without publishing, so such an acceptance withheld the picture deliberately."""
    reviews = apps.get_model("review", "Review").objects
    reviews.exclude(blurs=[]).update(is_screened=True)
    reviews.filter(is_screened=True, decision__in=["accepted", "corrected"]).update(publish_requested=False)
    reviews.filter(shows_picture=True).update(is_screened=True, publish_requested=True)
    reviews.filter(reason="private").update(publish_requested=False)


class Migration(migrations.Migration):
    dependencies = [("review", "0005_drafts")]
    operations = [migrations.RunPython(fill_picture_settings, migrations.RunPython.noop)]
