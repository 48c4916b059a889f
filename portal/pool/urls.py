from django.urls import path

from portal.pool import configuration_views, join_views, machine_views, sharing_views, views

urlpatterns = [
    path("machines/", views.machines, name="machines"),
    path("machines/joins/", join_views.joins, name="joins"),
    path("machines/joins/decide/", join_views.decide, name="decide-join"),
    path("machines/<int:machine>/", views.machine, name="machine"),
    path("machines/<int:machine>/revoke/", views.revoke),
    path("machines/<int:machine>/act/", machine_views.act),
    path("machines/configuration/", configuration_views.edit),
    path("machines/configuration/groups/<str:group>/", configuration_views.edit),
    path("machines/<int:machine>/configuration/", configuration_views.edit),
    path("sharing/", sharing_views.sharing, name="sharing"),
    path("sharing/users/<str:name>/", sharing_views.user_share),
    path("sharing/new-group/", sharing_views.group),
    path("sharing/groups/<str:name>/", sharing_views.group),
    path("sharing/new-limit/", sharing_views.limit),
    path("sharing/limits/<str:name>/", sharing_views.limit),
]
