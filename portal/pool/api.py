"""The API that lets machines in and shuts them out."""

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView
from rest_framework.viewsets import GenericViewSet

from portal.accounts.authentication import IsAdmin, caller
from portal.accounts.queries import user_named
from portal.pool import actions
from portal.pool.models import JoinRequest, JoinToken, Machine, RefusedJoin


class JoinTokenSerializer(serializers.ModelSerializer[JoinToken]):
    owner = serializers.CharField(
        required=False, help_text="The user who owns its machines; by default the caller."
    )

    class Meta:
        model = JoinToken
        fields = [
            *("id", "owner", "note", "machine_group", "created", "expires"),
            *("max_uses", "uses", "revoked", "needs_approval"),
        ]
        read_only_fields = ["created", "uses", "revoked"]
        extra_kwargs = {"expires": {"required": False}, "max_uses": {"required": False}}


class CreatedJoinTokenSerializer(JoinTokenSerializer):
    token = serializers.SerializerMethodField(help_text="The secret. It is shown only this once.")

    class Meta(JoinTokenSerializer.Meta):
        fields = [*JoinTokenSerializer.Meta.fields, "token"]

    def get_token(self, _token: JoinToken) -> str:
        return str(self.context["secret"])


class JoinTokens(mixins.ListModelMixin, mixins.DestroyModelMixin, GenericViewSet[JoinToken]):
    """Tokens with which machines enrol. Deleting one revokes it; its machines stay.

    They are for admins, because a machine sees the files of the jobs that it runs.
    """

    queryset = JoinToken.objects.filter(for_portals_own=False).select_related("owner")
    serializer_class = JoinTokenSerializer
    permission_classes = [IsAdmin]
    paging_key = "-id"

    @extend_schema(responses={201: CreatedJoinTokenSerializer})
    def create(self, request: Request) -> Response:
        form = JoinTokenSerializer(data=request.data)
        form.is_valid(raise_exception=True)
        given = dict(form.validated_data)
        owner = user_named(given.pop("owner")) if "owner" in given else caller(request)
        token, secret = actions.create_join_token(owner, **given)
        return Response(CreatedJoinTokenSerializer(token, context={"secret": secret}).data, 201)

    def perform_destroy(self, instance: JoinToken) -> None:
        actions.revoke_join_token(instance)


class JoinRequestSerializer(serializers.ModelSerializer[JoinRequest]):
    code = serializers.CharField(help_text="The waiting agent prints it too.")

    class Meta:
        model = JoinRequest
        fields = ["id", "name", "code", "address", "token", "asked"]


class JoinRequests(mixins.ListModelMixin, GenericViewSet[JoinRequest]):
    """Machines that wait for an admin's approval."""

    queryset = actions.waiting()
    serializer_class = JoinRequestSerializer
    permission_classes = [IsAdmin]
    paging_key = "id"

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, pk: str) -> Response:
        """Enrols the machine."""
        actions.approve(self.get_object().pk)
        return Response(status=204)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def deny(self, request: Request, pk: str) -> Response:
        """Turns the machine away. Its agent says so and exits."""
        actions.deny(self.get_object().pk)
        return Response(status=204)


class RefusedJoinSerializer(serializers.ModelSerializer[RefusedJoin]):
    class Meta:
        model = RefusedJoin
        fields = ["id", "name", "address", "code", "message", "count", "last"]


class RefusedJoins(mixins.ListModelMixin, GenericViewSet[RefusedJoin]):
    """The latest machines that the portal turned away, and why."""

    queryset = RefusedJoin.objects.all()
    serializer_class = RefusedJoinSerializer
    permission_classes = [IsAdmin]
    paging_key = "-id"


class RevokeMachine(APIView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, id: int) -> Response:
        """Revokes the machine's credential and frees its name. For its owner and for admins."""
        machine, user = get_object_or_404(Machine, pk=id), caller(request)
        if not (user.is_admin or machine.owner_id == user.pk):
            raise PermissionDenied("Only the machine's owner or an admin may revoke it.")
        actions.revoke(machine)
        return Response(status=204)


_router = SimpleRouter()
_router.register("join-tokens", JoinTokens, basename="api-join-token")
_router.register("join-requests", JoinRequests, basename="api-join-request")
_router.register("refused-joins", RefusedJoins, basename="api-refused-join")

urlpatterns = [path("machines/<int:id>/revoke/", RevokeMachine.as_view()), *_router.urls]
