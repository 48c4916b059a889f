import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Limit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("max_running", models.PositiveIntegerField(blank=True, null=True)),
                ("max_starts_per_second", models.FloatField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="RefusedJoin",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("address", models.CharField(blank=True, max_length=64)),
                ("code", models.CharField(max_length=32)),
                ("message", models.TextField()),
                ("count", models.PositiveBigIntegerField(default=1)),
                ("last", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="JoinToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("note", models.CharField(blank=True, max_length=100)),
                ("machine_group", models.CharField(blank=True, max_length=64)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires", models.DateTimeField()),
                ("max_uses", models.PositiveIntegerField()),
                ("uses", models.PositiveIntegerField(default=0)),
                ("revoked", models.BooleanField(default=False)),
                ("for_portals_own", models.BooleanField(default=False)),
                ("needs_approval", models.BooleanField(default=False)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="join_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JoinRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("credential_digest", models.CharField(max_length=64, unique=True)),
                ("address", models.CharField(blank=True, max_length=64)),
                ("lent", models.BooleanField(default=False)),
                ("asked", models.DateTimeField(default=django.utils.timezone.now)),
                ("denied", models.BooleanField(default=False)),
                (
                    "token",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests",
                        to="pool.jointoken",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Machine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("group", models.CharField(blank=True, max_length=64)),
                (
                    "standing",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("paused", "Paused"),
                            ("draining", "Draining"),
                            ("retired", "Retired"),
                            ("revoked", "Revoked"),
                        ],
                        default="active",
                        max_length=10,
                    ),
                ),
                ("credential_digest", models.CharField(max_length=64, unique=True)),
                ("is_portals_own", models.BooleanField(default=False)),
                ("runs_local_jobs", models.BooleanField(default=False)),
                ("enrolled", models.DateTimeField(default=django.utils.timezone.now)),
                ("lineage", models.TextField(blank=True)),
                ("told_pin", models.CharField(blank=True, max_length=32)),
                ("lent", models.BooleanField(default=False)),
                ("departed", models.DateTimeField(null=True)),
                ("connected", models.BooleanField(default=False)),
                ("last_seen", models.DateTimeField(null=True)),
                ("quarantined", models.DateTimeField(null=True)),
                ("advert", models.TextField(blank=True)),
                (
                    "join_token",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="pool.jointoken",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="machines",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ConfigLayer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(blank=True, max_length=64)),
                ("text", models.TextField(blank=True)),
                ("changed", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "machine",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="layer",
                        to="pool.machine",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UserGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("weight", models.FloatField(default=1)),
                ("max_cores", models.PositiveIntegerField(blank=True, null=True)),
                ("usage", models.FloatField(default=0)),
                ("usage_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
                (
                    "members",
                    models.ManyToManyField(related_name="user_groups", to=settings.AUTH_USER_MODEL),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="UserShare",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("weight", models.FloatField(default=1)),
                ("max_cores", models.PositiveIntegerField(blank=True, null=True)),
                ("usage", models.FloatField(default=0)),
                ("usage_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("may_run_local_jobs", models.BooleanField(default=False)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="share",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="jointoken",
            constraint=models.CheckConstraint(
                condition=models.Q(("uses__lte", models.F("max_uses"))), name="token_within_uses"
            ),
        ),
        migrations.AddConstraint(
            model_name="machine",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                condition=models.Q(("standing", "revoked"), _negated=True),
                name="machine_name_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="configlayer",
            constraint=models.UniqueConstraint(
                condition=models.Q(("machine", None)),
                fields=("group",),
                name="one_layer_for_a_group",
            ),
        ),
        migrations.AddConstraint(
            model_name="configlayer",
            constraint=models.CheckConstraint(
                condition=models.Q(("machine", None), ("group", ""), _connector="OR"),
                name="layer_has_one_scope",
            ),
        ),
        migrations.AddConstraint(
            model_name="usergroup",
            constraint=models.CheckConstraint(
                condition=models.Q(("weight__gt", 0)), name="usergroup_has_weight"
            ),
        ),
        migrations.AddConstraint(
            model_name="usergroup",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"), name="group_name_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="usershare",
            constraint=models.CheckConstraint(
                condition=models.Q(("weight__gt", 0)), name="usershare_has_weight"
            ),
        ),
    ]
