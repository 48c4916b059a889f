"""Django's settings, read from ROOST_* variables. Importing them writes nothing."""

import logging
import socket
from pathlib import Path
from typing import Any

import django_stubs_ext
import environ

import roost
from portal import environment
from portal.accounts import directory_settings
from portal.data_folder import DataFolder
from portal.environment import read
from portal.storage import s3_settings

# Lets classes such as ModelSerializer[User] be written as their type stubs declare them.
django_stubs_ext.monkeypatch()

env = environ.Env()
_data = DataFolder.from_environment()
_package = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

ROOST_DATA: Path = _data.path
ROOST_BLOBS: Path = Path(env.str("ROOST_BLOBS", "") or ROOST_DATA / "blobs").absolute()
ROOST_S3: s3_settings.Bucket | None = s3_settings.from_environment()
ROOST_NGINX_BLOBS: bool = env.bool("ROOST_NGINX_BLOBS", False)
ROOST_CONDA_CHANNEL: str = env.str("ROOST_CONDA_CHANNEL", "") or "conda-forge"
ROOST_LEASE_SECONDS: float = read(
    "ROOST_LEASE_SECONDS", 2400.0, environment.positive_number, "a number of seconds above 0"
)
_public_url = read(
    "ROOST_PUBLIC_URL", "", environment.origin, "an address with no path: https://roost.example.org"
)
# Not the variable ROOST_URL, which tells a client where some portal is. Empty if unknown.
ROOST_URL: str = _public_url or _data.recall("address")

SECRET_KEY = env.str("ROOST_SECRET_KEY", "") or _data.recall("secret_key")
DEBUG = False
ALLOWED_HOSTS = env.str("ROOST_ALLOWED_HOSTS", "").replace(",", " ").split() or ["*"]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "portal.accounts",
    "portal.storage",
    "portal.pool",
    "portal.jobs",
    "portal.workflows",
    "portal.recipes",
    "portal.pages",
    "portal.answers",
    "portal.notices",
    "portal.overview",
    "portal.installers",
    "portal.leavers",
    "portal.backups",
    "portal.space",
    "portal.audit",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "portal.storage.streaming.hand_over_downloads",
    "portal.middleware.content_security_policy",
    "portal.middleware.refuse_unreadable",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "portal.middleware.Common",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "portal.audit.middleware.audited",
    "portal.pages.errors.RefusalMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]

ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 0  # names carry no hash, so a browser must ask again after an upgrade

_sqlite: dict[str, Any] = {
    "ENGINE": "portal.sqlite",
    "NAME": _data.database,
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864"
        ),
    },
}
_database = read(
    "ROOST_DATABASE_URL", _sqlite, environment.postgresql, "like postgresql://USER:PASSWORD@HOST/DB"
)
DATABASES = {"default": {**_database, "CONN_MAX_AGE": None}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# With it, this process is one of several: see portal/production.
ROOST_REDIS_URL: str = read("ROOST_REDIS_URL", "", environment.redis_server, "like redis://HOST/0")
ROOST_PROXIES: list[str] = read(
    "ROOST_PROXIES", ["127.0.0.1", "::1"], environment.networks, "like 10.0.0.5, 10.1.0.0/24"
)
_redis = {"address": ROOST_REDIS_URL, "socket_timeout": 10, "socket_connect_timeout": 5}
# The layer built on lists drops what overflows, and forgets a group's members after a day.
_layer = {
    "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
    # Redis's channels ignore the number of its database.
    "CONFIG": {"hosts": [_redis], "prefix": f"roost-{_public_url}"},
}
CHANNEL_LAYERS = {"default": _layer} if ROOST_REDIS_URL else {}

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
ROOST_LDAP: directory_settings.Directory | None = directory_settings.from_environment()
ROOST_AUDIT_DAYS: float = read(
    "ROOST_AUDIT_DAYS", 400.0, environment.positive_number, "a number of days above 0"
)
LOGIN_URL = "/sign-in/"
LOGIN_REDIRECT_URL = "/queue/"
CSRF_FAILURE_VIEW = "portal.pages.errors.stale_form"
LOGOUT_REDIRECT_URL = LOGIN_URL
SESSION_COOKIE_NAME = "roost_session"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = ROOST_URL.startswith("https://")
CSRF_TRUSTED_ORIGINS = [_public_url] if _public_url else []
SECURE_HSTS_SECONDS = 180 * 86400 if _public_url.startswith("https://") else 0
SILENCED_SYSTEM_CHECKS = [
    "security.W005",  # whether subdomains speak HTTPS is not the portal's to promise
    "security.W008",  # nginx redirects plain HTTP, and so does `roost up`
    "security.W021",  # browsers' preload lists take only whole domains
]
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 25_000  # a group's form has two for each member

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.accounts.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["portal.api_parser.JsonParser"],
    "DEFAULT_PAGINATION_CLASS": "portal.paging.KeysetPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "portal.api_errors.answer",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Roost",
    "DESCRIPTION": "Send a personal API token as `Authorization: Bearer TOKEN`.",
    "VERSION": roost.__version__,
    "OAS_VERSION": "3.1.0",  # whose schemas are the JSON Schema that msgspec writes
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Deep links put a link inside a button, which a screen reader cannot use.
    # It draws only the routes in view, so the browser's own search cannot stand in for a filter.
    "SWAGGER_UI_SETTINGS": {"deepLinking": False, "filter": True, "defaultModelsExpandDepth": -1},
    "COMPONENT_SPLIT_REQUEST": True,
}

_mail: dict[str, Any] = read(
    "ROOST_EMAIL_URL", {}, environment.mail_server, "like smtp+tls://USER:PASSWORD@HOST:587"
)
ROOST_SENDS_MAIL: bool = bool(_mail)
EMAIL_HOST, EMAIL_PORT = _mail.get("EMAIL_HOST", ""), _mail.get("EMAIL_PORT") or 25
EMAIL_HOST_USER = _mail.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _mail.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS, EMAIL_USE_SSL = _mail.get("EMAIL_USE_TLS", False), _mail.get("EMAIL_USE_SSL", False)
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.str("ROOST_EMAIL_FROM", "") or f"Roost <roost@{socket.gethostname()}>"
ROOST_EMAIL_DOMAINS: list[str] = (
    env.str("ROOST_EMAIL_DOMAINS", "").lower().replace(",", " ").split()
)
ROOST_MIRROR: str = env.str("ROOST_MIRROR", "")
ROOST_METRICS_TOKEN: str = env.str("ROOST_METRICS_TOKEN", "")

TIME_ZONE = read("ROOST_TIME_ZONE", "UTC", environment.time_zone, "a zone such as Europe/Paris")
USE_I18N = False

_log_level = read("ROOST_LOG_LEVEL", logging.INFO, environment.log_level, "DEBUG, INFO or WARNING")
_log_format = read("ROOST_LOG_FORMAT", "plain", environment.log_format, "plain or json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": ["levelname", "name", "message"],
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": "time",
        },
    },
    "filters": {"outages": {"()": "portal.outages.InOneLine"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": _log_format,
            "filters": ["outages"],
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "portal": {"level": _log_level},
        "django": {"handlers": [], "level": "WARNING"},
        # A refused request is an answer, not an incident.
        "django.request": {"level": "ERROR"},
        # It logs a traceback each second while Redis is away. The relay says so once.
        "channels_redis": {"level": "CRITICAL"},
    },
}
