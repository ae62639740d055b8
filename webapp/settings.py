"""Django settings. docs/settings.md describes the WATERLINE_* variables."""

from ipaddress import ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from webapp.core.service_urls import parse_database_url, parse_email_url, validate_broker_url
from webapp.data_directory import get_data_directory, read_secret

env = environ.Env()
env.prefix = "WATERLINE_"


def _read_retention_days(name: str) -> int | None:
    """Return the day count in the variable WATERLINE_`name`, or None if it is empty."""
    if (text := env.str(name, "").strip()) and not (text.isdecimal() and 1 <= int(text) <= 36500):
        raise ImproperlyConfigured(f"WATERLINE_{name} must be a number of days from 1 on, or empty to keep all.")
    return int(text) if text else None


DATA = get_data_directory()
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
PACKAGE = Path(__file__).parent
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

DEBUG = env.bool("DEBUG", False)
SECRET_KEY = env.str("SECRET_KEY", "") or read_secret("secret_key")

PUBLIC_URL = env.str("PUBLIC_URL", "").rstrip("/")
LOCAL_URL = env.str("LOCAL_URL", "http://127.0.0.1:8000")  # `serve` sets it for its worker
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if PUBLIC_URL:
    public = urlsplit(PUBLIC_URL)
    if public.scheme not in ("http", "https") or not public.hostname or public.path:
        raise ImproperlyConfigured(f"WATERLINE_PUBLIC_URL must look like https://floods.example.org, not {PUBLIC_URL}")
    ALLOWED_HOSTS.append(f"[{public.hostname}]" if ":" in public.hostname else public.hostname)
    # A browser's Origin is in lower case and leaves the default port out.
    default_port = ":443" if public.scheme == "https" else ":80"
    CSRF_TRUSTED_ORIGINS = [f"{public.scheme}://{public.netloc.lower().removesuffix(default_port)}"]
HTTPS = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = urlsplit(PUBLIC_URL).scheme == "https"
SECURE_HSTS_SECONDS = 365 * 86400 if HTTPS else 0
# HSTS includeSubDomains and preload would affect other hosts. Without PUBLIC_URL only loopback is served.
SILENCED_SYSTEM_CHECKS = [f"security.W{number:03}" for number in ((5, 21) if PUBLIC_URL else (4, 8, 12, 16))]

TRUSTED_PROXY = env.str("TRUSTED_PROXY", "")
METRICS_TOKEN = env.str("METRICS_TOKEN", "")

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "ninja",  # for its copy of Swagger UI
    "webapp.core",
    "webapp.accounts",
    "webapp.sites",
    "webapp.submissions",
    "webapp.jobs",
    "webapp.review",
    "webapp.reports",
    "webapp.maps",
    "webapp.studies",
    "webapp.options",
    "webapp.planes",
    "webapp.tanks",
    "webapp.batches",
    "webapp.imports",
    "webapp.results",
    "webapp.alerts",
    "webapp.kinds",
    "webapp.api",
    "webapp.operations",
    "tasks",
]
MIDDLEWARE = [
    "webapp.operations.middleware.ProbeHostMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "webapp.operations.middleware.RequestLoggingMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "webapp.core.unavailability.UnavailabilityMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "webapp.accounts.middleware.SignInRequiredMiddleware",
    "webapp.options.time_zones.TownZoneMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "webapp.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "webapp.options.context_processors.get_global_context",
            ]
        },
    }
]

database = parse_database_url(env.str("DATABASE_URL", "sqlite://"))
DATABASES: dict[str, dict[str, Any]] = {"default": database | {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # Transactions take the write lock at BEGIN, where they can wait for it. Upgrading a read lock would fail
    # immediately.
    DATABASES["default"]["NAME"] = DATA / "waterline.sqlite3"
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    }
else:
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
BROKER_URL = env.str("BROKER_URL", "")
validate_broker_url(BROKER_URL)
BROKER_FILE = DATA / "broker.sqlite3"  # used when there is no BROKER_URL

MEDIA_ROOT = DATA / "media"
FILE_UPLOAD_PERMISSIONS = 0o600
STORAGES: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "webapp.submissions.storage.DurableStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if bucket := env.str("S3_BUCKET", ""):
    s3 = {"bucket_name": bucket, "endpoint_url": env.str("S3_ENDPOINT", "") or None, "max_memory_size": 2 << 20}
    STORAGES["default"] = {"BACKEND": "webapp.core.s3.FailFastS3Storage", "OPTIONS": s3 | {"file_overwrite": False}}
KEEP_PHOTOS_DAYS, KEEP_REPORTS_DAYS = (
    _read_retention_days(f"KEEP_{subject}_DAYS") for subject in ("PHOTOS", "REPORTS")
)
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = 0.25  # hours
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "registration/locked.html"
PASSWORD_RESET_TIMEOUT = 3 * 3600

CAN_EMAIL = bool(env.str("EMAIL_URL", ""))
mail = parse_email_url(env.str("EMAIL_URL", "") or "smtp://localhost")
MAILERS = {
    "default": {
        "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
        "OPTIONS": {name: mail.get(f"EMAIL_{name.upper()}") for name in ("host", "port", "use_tls", "use_ssl")}
        | {"username": mail["EMAIL_HOST_USER"], "password": mail["EMAIL_HOST_PASSWORD"], "timeout": 10},
    }
}
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", f"waterline@{urlsplit(PUBLIC_URL).hostname or 'localhost'}")
try:
    WEBHOOK_NETWORKS = [ip_network(network.strip()) for network in env.list("WEBHOOK_NETWORKS", default=[])]
except ValueError as error:
    raise ImproperlyConfigured(f"WATERLINE_WEBHOOK_NETWORKS must look like 10.0.0.0/8,::1 ({error}).") from error

TIME_ZONE = env.str("TIME_ZONE", "UTC")
USE_TZ = True
# Only the public pages are translated; see webapp/options/language.py.
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("es", "Español")]
LOCALE_PATHS = [PACKAGE / "locale"]

TILE_URL = env.str("TILE_URL", "https://tile.openstreetmap.org/{z}/{x}/{y}.png")
TILE_CREDIT = env.str("TILE_CREDIT", "© OpenStreetMap contributors")
tiles = urlsplit(TILE_URL.replace("{s}", "*"))
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:", *([f"{tiles.scheme}://{tiles.netloc}"] if tiles.netloc else [])],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
    "object-src": [CSP.NONE],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "format": "{asctime} {levelname} [{process}] {message}",
            "datefmt": "%Y-%m-%dT%H:%M:%S%z",
            "style": "{",
        }
    },
    "filters": {"redact": {"()": "webapp.operations.middleware.RedactPrivateLinksFilter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["redact"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "ml": {"level": "INFO"},
        "tasks": {"level": "INFO"},
        "webapp": {"level": "INFO"},
        "django.request": {"level": "ERROR"},  # RequestLoggingMiddleware already logs each 4xx response
        "waitress.queue": {"level": "ERROR"},  # it warns whenever a page requests several images at once
    },
}
