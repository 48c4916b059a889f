from django.contrib.auth.views import LogoutView
from django.urls import path

from portal.accounts import entrances, user_views, views

urlpatterns = [
    path("sign-in/", entrances.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:secret>/", entrances.sign_in_by_link),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("reset/", entrances.forgotten, name="forgotten"),
    path("reset/<str:secret>/", entrances.reset),
    path("invitation/<str:secret>/", entrances.accept),
    path("account/", views.account, name="account"),
    path("account/tokens/<int:token>/revoke/", views.revoke_token, name="revoke-token"),
    path("users/", user_views.users, name="users"),
    path("users/<str:name>/", user_views.user, name="user"),
    path("invitations/<int:invitation>/revoke/", user_views.revoke_invitation, name="uninvite"),
]
