import django.db.models.deletion
import django.db.models.expressions
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("pool", "0001_initial"),
        ("storage", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("named", models.BooleanField(default=False)),
                ("source", models.TextField()),
                ("findings", models.JSONField(default=list)),
                ("idempotency_key", models.CharField(blank=True, max_length=200)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(default=0)),
                ("notification", models.CharField(blank=True, max_length=10)),
                ("notify_user", models.TextField(blank=True)),
                ("untold", models.BooleanField(default=False)),
                ("unmirrored", models.BooleanField(default=False)),
                ("lingers", models.BooleanField(db_default=False, default=False)),
                ("workflow", models.BooleanField(db_default=False, default=False)),
                (
                    "trial",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("running", "Running"),
                            ("passed", "Passed"),
                            ("failed", "Failed"),
                        ],
                        max_length=10,
                    ),
                ),
                ("trial_jobs", models.IntegerField(default=0)),
                ("max_failures", models.IntegerField(default=0)),
                ("failed_at_stop", models.IntegerField(default=0)),
                ("total", models.IntegerField()),
                ("idle", models.IntegerField(default=0)),
                ("running", models.IntegerField(default=0)),
                ("held", models.IntegerField(default=0)),
                ("completed", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("removed", models.IntegerField(default=0)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="batches",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Bar",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "machine",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bars",
                        to="pool.machine",
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bars",
                        to="jobs.batch",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("proc", models.IntegerField(null=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("kind", models.CharField(max_length=20)),
                ("actor", models.CharField(blank=True, max_length=64)),
                ("reason_code", models.CharField(blank=True, max_length=40)),
                ("message", models.TextField(blank=True)),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="jobs.batch",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FeedEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("kind", models.CharField(max_length=10)),
                ("jobs", models.TextField()),
                ("reason_code", models.CharField(blank=True, max_length=40)),
                ("reason_subcode", models.BigIntegerField(default=0)),
                ("message", models.TextField(blank=True)),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="feed_entries",
                        to="jobs.batch",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("idle", "Idle"),
                            ("running", "Running"),
                            ("held", "Held"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("removed", "Removed"),
                        ],
                        max_length=10,
                    ),
                ),
                ("changed", models.DateTimeField()),
                ("reason_code", models.CharField(blank=True, max_length=40)),
                ("reason", models.TextField(blank=True)),
                ("cause", models.TextField(db_default="")),
                ("reason_subcode", models.BigIntegerField(db_default=0)),
                ("attempts", models.IntegerField(db_default=0)),
                ("completions", models.IntegerField(db_default=0)),
                ("result", models.IntegerField(db_default=0)),
                ("checkpoint", models.IntegerField(db_default=0)),
                ("edits", models.JSONField(null=True)),
                ("version", models.IntegerField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["state", "id"], name="jobs_by_state"),
                    models.Index(
                        django.db.models.expressions.CombinedExpression(
                            models.F("id"), ">>", models.Value(32)
                        ),
                        models.F("cause"),
                        models.F("state"),
                        models.F("id"),
                        condition=models.Q(("cause__gt", "")),
                        name="jobs_by_cause",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("number", models.IntegerField()),
                ("slot", models.IntegerField()),
                ("slot_name", models.CharField(max_length=30)),
                ("cpus", models.IntegerField()),
                ("memory_mb", models.BigIntegerField()),
                ("disk_kb", models.BigIntegerField()),
                ("resources", models.JSONField(null=True)),
                ("devices", models.JSONField(null=True)),
                ("ahead", models.BooleanField(db_default=False)),
                ("version", models.IntegerField(db_default=0)),
                ("restored", models.IntegerField(db_default=0)),
                ("filled", models.JSONField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("claimed", "Claimed"),
                            ("staging", "Staging"),
                            ("running", "Running"),
                            ("suspended", "Suspended"),
                            ("returning", "Returning"),
                            ("ended", "Ended"),
                        ],
                        max_length=10,
                    ),
                ),
                ("claimed", models.DateTimeField()),
                ("started", models.DateTimeField(null=True)),
                ("ended", models.DateTimeField(null=True)),
                ("outcome", models.CharField(db_default="", max_length=20)),
                ("exit_code", models.BigIntegerField(null=True)),
                ("signal", models.IntegerField(null=True)),
                ("message", models.TextField(db_default="")),
                ("notices", models.JSONField(null=True)),
                ("run_seconds", models.FloatField(db_default=0)),
                ("cpu_seconds", models.FloatField(db_default=0)),
                ("peak_memory_kb", models.BigIntegerField(db_default=0)),
                ("used_disk_kb", models.BigIntegerField(db_default=0)),
                ("reported", models.BooleanField(db_default=False)),
                ("stdout_sha256", models.CharField(db_default="", max_length=64)),
                ("stdout_size", models.BigIntegerField(db_default=0)),
                ("stdout_destination", models.TextField(db_default="")),
                ("stderr_sha256", models.CharField(db_default="", max_length=64)),
                ("stderr_size", models.BigIntegerField(db_default=0)),
                ("stderr_destination", models.TextField(db_default="")),
                (
                    "machine",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="pool.machine",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tries",
                        to="jobs.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LogChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stream", models.CharField(max_length=6)),
                ("offset", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "attempt",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="log_chunks",
                        to="jobs.attempt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Output",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("file", "File"),
                            ("directory", "Directory"),
                            ("checkpoint", "Checkpoint"),
                        ],
                        max_length=10,
                    ),
                ),
                ("path", models.TextField()),
                ("destination", models.TextField()),
                ("sha256", models.CharField(blank=True, max_length=64)),
                ("size", models.BigIntegerField(default=0)),
                ("executable", models.BooleanField(default=False)),
                (
                    "attempt",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outputs",
                        to="jobs.attempt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first", models.IntegerField()),
                ("count", models.IntegerField()),
                ("definition", models.BinaryField()),
                ("edits", models.JSONField(default=dict)),
                ("version", models.IntegerField(db_default=0, default=0)),
                ("node", models.IntegerField(null=True)),
                ("gated", models.BooleanField(db_default=False, default=False)),
                ("macros", models.JSONField(default=dict)),
                ("rows", models.IntegerField(default=0)),
                (
                    "rest_state",
                    models.CharField(
                        choices=[
                            ("idle", "Idle"),
                            ("running", "Running"),
                            ("held", "Held"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("removed", "Removed"),
                        ],
                        default="idle",
                        max_length=10,
                    ),
                ),
                ("rest_reason_code", models.CharField(blank=True, max_length=40)),
                ("rest_reason", models.TextField(blank=True)),
                ("rest_changed", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="jobs.batch",
                    ),
                ),
                (
                    "folder",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="steps",
                        to="storage.folder",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                ("source", models.TextField()),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="jobs.batch",
                    ),
                ),
                (
                    "folder",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="storage.folder",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StepVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("definition", models.BinaryField()),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="jobs.step",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="jobs.version",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("finished", None)), fields=["id"], name="open_batches"
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(fields=["owner", "name"], name="batches_by_name"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("untold", True)), fields=["id"], name="untold_batches"
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("unmirrored", True)), fields=["id"], name="to_mirror"
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("lingers", True)), fields=["id"], name="lingering"
            ),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("owner", "idempotency_key"),
                name="one_batch_for_a_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "total",
                        django.db.models.expressions.CombinedExpression(
                            django.db.models.expressions.CombinedExpression(
                                django.db.models.expressions.CombinedExpression(
                                    django.db.models.expressions.CombinedExpression(
                                        django.db.models.expressions.CombinedExpression(
                                            models.F("idle"), "+", models.F("running")
                                        ),
                                        "+",
                                        models.F("held"),
                                    ),
                                    "+",
                                    models.F("completed"),
                                ),
                                "+",
                                models.F("failed"),
                            ),
                            "+",
                            models.F("removed"),
                        ),
                    )
                ),
                name="counters_add_up",
            ),
        ),
        migrations.AddConstraint(
            model_name="bar",
            constraint=models.UniqueConstraint(fields=("batch", "machine"), name="one_bar"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["batch", "proc"], name="events_by_job"),
        ),
        migrations.AddIndex(
            model_name="feedentry",
            index=models.Index(fields=["batch", "id"], name="feed_by_batch"),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("ended", None)), fields=["machine"], name="live_by_machine"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("stdout_sha256__gt", "")),
                fields=["stdout_sha256"],
                name="stdout_by_blob",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("stderr_sha256__gt", "")),
                fields=["stderr_sha256"],
                name="stderr_by_blob",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("job", "number"), name="attempts_in_order"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended", None)), fields=("job",), name="one_live_attempt"
            ),
        ),
        migrations.AddConstraint(
            model_name="logchunk",
            constraint=models.UniqueConstraint(
                fields=("attempt", "stream", "offset"), name="one_log_chunk"
            ),
        ),
        migrations.AddIndex(
            model_name="output",
            index=models.Index(
                condition=models.Q(("sha256__gt", "")), fields=["sha256"], name="outputs_by_blob"
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("batch", "first"), name="steps_in_order"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.CheckConstraint(
                condition=models.Q(("rows__lte", models.F("count"))), name="rows_within_step"
            ),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("batch", "number"), name="one_version"),
        ),
    ]
