from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from portal.accounts import views
from portal.accounts.forms import SignInForm

_sign_in = LoginView.as_view(
    template_name="accounts/sign_in.html",
    authentication_form=SignInForm,
    redirect_authenticated_user=True,
)

urlpatterns = [
    path("sign-in/", _sign_in, name="sign-in"),
    path("sign-in/<str:secret>/", views.sign_in_by_link),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", views.account, name="account"),
    path("account/tokens/<int:token>/revoke/", views.revoke_token, name="revoke-token"),
    path("users/", views.users, name="users"),
]
