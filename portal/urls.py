from django.urls import URLPattern, URLResolver, include, path

api: list[URLPattern | URLResolver] = []

urlpatterns = [
    path("api/v1/", include(api)),
]
