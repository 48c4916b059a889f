import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Sheet",
            fields=[
                (
                    "batch",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="sheet",
                        serialize=False,
                        to="jobs.batch",
                    ),
                ),
                ("sources", models.JSONField(default=list)),
                ("automatic", models.BooleanField(default=True)),
                ("suggestions", models.JSONField(default=list)),
                ("suggested_at", models.CharField(blank=True, max_length=100)),
                ("behind", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("behind", True)), fields=["batch"], name="sheets_behind"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Slice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("part", models.TextField()),
                ("number", models.IntegerField()),
                ("stamp", models.CharField(max_length=200)),
                ("unread", models.IntegerField()),
                ("tallies", models.TextField()),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="jobs.batch",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("batch", "part", "number"), name="one_slice")
                ],
            },
        ),
        migrations.CreateModel(
            name="Strip",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("part", models.TextField()),
                ("name", models.TextField()),
                ("number", models.IntegerField()),
                ("numbers", models.BinaryField()),
                ("texts", models.BinaryField()),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="jobs.batch",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("batch", "part", "name", "number"), name="one_strip"
                    )
                ],
            },
        ),
    ]
