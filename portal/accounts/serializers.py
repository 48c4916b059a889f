from typing import Any

from rest_framework import serializers

from portal.accounts import queries
from portal.accounts.models import ApiToken, User
from roost.account_records import SCOPES


def _password(**options: Any) -> serializers.CharField:
    return serializers.CharField(max_length=1000, trim_whitespace=False, write_only=True, **options)


class _GroupNames(serializers.ListField):
    child = serializers.CharField(max_length=64)

    def get_attribute(self, instance: User) -> list[str]:
        return sorted(group.name for group in instance.user_groups.all())

    def to_internal_value(self, data: Any) -> list[Any]:
        return queries.groups_named(super().to_internal_value(data))


class UserSerializer(serializers.ModelSerializer[User]):
    has_password = serializers.BooleanField(source="has_usable_password", read_only=True)
    groups = _GroupNames(required=False)

    class Meta:
        model = User
        fields = ["username", "email", "is_admin", "is_active", "has_password", "groups"]
        fields += ["from_directory", "created", "last_login"]
        read_only_fields = ["username", "from_directory", "created", "last_login"]


class NewUserSerializer(serializers.Serializer[None]):
    username = serializers.CharField()
    email = serializers.EmailField(max_length=254, allow_blank=True, default="")
    is_admin = serializers.BooleanField(default=False)
    password = _password(required=False)


class PasswordSerializer(serializers.Serializer[None]):
    current = _password(default="", help_text="Needed once the account has a password.")
    new = _password()


class LoginSerializer(serializers.Serializer[None]):
    username = serializers.CharField()
    password = _password()
    name = serializers.CharField(max_length=100, default="roost login", help_text="For the token.")


class ForgottenSerializer(serializers.Serializer[None]):
    who = serializers.CharField(max_length=254, help_text="A user's name or mail address.")


class ResetSerializer(serializers.Serializer[None]):
    secret = serializers.CharField(help_text="The last part of the link.")
    password = _password()


class AcceptanceSerializer(ResetSerializer):
    username = serializers.CharField(default="", help_text="Unless the invitation names one.")


class LinkSerializer(serializers.Serializer[Any]):
    url = serializers.URLField()


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    """A new one takes the scopes and the expiry of the token that asks, unless it names less."""

    scopes = serializers.ListField(
        child=serializers.ChoiceField(list(SCOPES.items())), required=False, max_length=20
    )

    class Meta:
        model = ApiToken
        fields = ["id", "name", "scopes", "created", "expires"]
        read_only_fields = ["created"]


class CreatedTokenSerializer(TokenSerializer):
    token = serializers.SerializerMethodField(help_text="The secret. It is shown only this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]

    def get_token(self, _token: ApiToken) -> str:
        return str(self.context["secret"])
