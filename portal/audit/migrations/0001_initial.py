import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("actor", models.CharField(blank=True, max_length=100)),
                ("via", models.CharField(max_length=10)),
                ("address", models.CharField(blank=True, max_length=64)),
                ("action", models.CharField(max_length=60)),
                ("target", models.CharField(blank=True, max_length=300)),
                ("details", models.TextField(blank=True)),
            ],
            options={
                "indexes": [models.Index(fields=["action", "id"], name="entries_by_action")],
            },
        ),
    ]
