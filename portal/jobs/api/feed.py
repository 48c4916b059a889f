"""The event feed."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import caller
from portal.jobs import feed
from portal.typed_api import TypedView, body
from roost.feed_records import Feed, FeedRequest


class FeedView(TypedView):
    @extend_schema(request=FeedRequest, responses=Feed)
    def post(self, request: Request) -> Response:
        """What has happened to the jobs of your batches since each cursor. It changes nothing."""
        return Response(feed.read(caller(request), body(request, FeedRequest)))
