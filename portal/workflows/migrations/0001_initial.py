import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "batch",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="progress",
                        serialize=False,
                        to="jobs.batch",
                    ),
                ),
                ("directory", models.TextField(blank=True)),
                ("shape", models.BigIntegerField(default=0)),
                ("seen", models.BigIntegerField(default=0)),
                ("stalled", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("spec", models.BinaryField()),
                ("jobs", models.TextField()),
                ("scope", models.IntegerField()),
                ("category", models.TextField(blank=True)),
                ("priority", models.BigIntegerField()),
                ("rank", models.TextField()),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("pre", "Pre"),
                            ("queued", "Queued"),
                            ("ready", "Ready"),
                            ("job", "Job"),
                            ("post", "Post"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("waiting", models.IntegerField()),
                ("retries", models.IntegerField()),
                ("pre_code", models.BigIntegerField(null=True)),
                ("job_code", models.BigIntegerField(null=True)),
                ("exit_code", models.BigIntegerField(null=True)),
                ("unended", models.IntegerField()),
                ("failed", models.IntegerField()),
                ("cancelled", models.IntegerField()),
                (
                    "status",
                    models.IntegerField(
                        choices=[(0, "Ok"), (2, "Node Failed"), (3, "Aborted"), (4, "Removed")]
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="nodes",
                        to="jobs.batch",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["batch", "scope", "phase", "category", "-priority", "id"],
                        name="nodes_in_category",
                    ),
                    models.Index(
                        fields=["batch", "scope", "phase", "-priority", "id"], name="nodes_in_turn"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Written",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.BigIntegerField()),
                ("path", models.TextField()),
                ("node", models.BigIntegerField(db_index=True)),
                ("rank", models.TextField()),
                ("job", models.BigIntegerField(db_index=True)),
                ("attempt", models.IntegerField()),
                ("sandbox_path", models.TextField()),
                ("sha256", models.CharField(blank=True, max_length=64)),
                ("size", models.BigIntegerField()),
                ("executable", models.BooleanField()),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="written",
                        to="jobs.batch",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["key", "rank"], name="written_by_path")],
            },
        ),
    ]
