from django.urls import path

from portal.pool import views

urlpatterns = [
    path("machines/", views.machines, name="machines"),
    path("machines/add/", views.add, name="add-machine"),
    path("machines/join-tokens/<int:token>/revoke/", views.revoke_token, name="revoke-join-token"),
    path("machines/<int:machine>/", views.machine, name="machine"),
    path("machines/<int:machine>/revoke/", views.revoke),
]
