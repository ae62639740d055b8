from django.db import migrations


def fill_unblinded_people(apps, schema_editor):
    """The last label used to redirect to the results, so whoever has labeled every photo has seen them."""
    for study in apps.get_model("studies", "Study").objects.all():
        for person in study.people.all():
            if not study.photos.exclude(pk__in=study.labels.filter(person=person).values("submission")).exists():
                study.unblinded_people.add(person)


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_unblinded_people")]
    operations = [migrations.RunPython(fill_unblinded_people, migrations.RunPython.noop)]
