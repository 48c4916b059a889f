from django.urls import URLPattern, URLResolver, include, path

from portal.health import healthz
from portal.metrics import metrics
from portal.tls.views import certificate

api: list[URLPattern | URLResolver] = [
    path("", include("portal.jobs.api")),  # the most used: each route before it costs a match
    path("", include("portal.api_docs")),
    path("", include("portal.accounts.api")),
    path("", include("portal.ads.api")),
    path("", include("portal.answers.api")),
    path("", include("portal.installers.api")),
    path("", include("portal.failures.api")),
    path("", include("portal.workflows.api")),
    path("", include("portal.recipes.api")),
    path("", include("portal.pool.api")),
    path("", include("portal.pool.machines_api")),
    path("", include("portal.pool.configuration_api")),
    path("", include("portal.pool.sharing_api")),
    path("", include("portal.storage.api")),
    path("", include("portal.notices.api")),
    path("", include("portal.space.api")),
]

urlpatterns = [
    path("healthz", healthz),
    path("metrics", metrics),
    path("ca.crt", certificate, name="ca"),
    path("api/v1/", include(api)),
    path("", include("portal.accounts.urls")),
    path("", include("portal.audit.views")),
    path("", include("portal.leavers.views")),
    path("", include("portal.answers.urls")),
    path("", include("portal.installers.urls")),
    path("", include("portal.jobs.urls")),
    path("", include("portal.failures.urls")),
    path("", include("portal.workflows.views")),
    path("", include("portal.recipes.urls")),
    path("", include("portal.notices.views")),
    path("", include("portal.overview.views")),
    path("", include("portal.pool.urls")),
    path("", include("portal.space.views")),
]

handler400 = "portal.pages.errors.bad_request"
handler403 = "portal.pages.errors.forbidden"
handler404 = "portal.pages.errors.not_found"
handler500 = "portal.pages.errors.server_error"
