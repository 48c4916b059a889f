from django.urls import path

from portal.installers.views import adding, downloads, upgrading

urlpatterns = [
    path("installers/<str:name>", downloads.plain),
    path("machines/add/", adding.add, name="add-machine"),
    path("machines/add/build/", adding.build, name="build-installers"),
    path("machines/join-tokens/<int:token>/revoke/", adding.revoke_token, name="revoke-join-token"),
    path("machines/upgrades/", upgrading.page, name="upgrades"),
    path("machines/upgrades/all/", upgrading.order, name="upgrade-all"),
    path("machines/<int:machine>/upgrade/", upgrading.order, name="upgrade"),
    path("machines/<int:machine>/upgrade/call-off/", upgrading.call_off, name="call-off-upgrade"),
]
