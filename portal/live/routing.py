"""A live page's socket is at the page's own address, under /live."""

from collections.abc import Callable
from typing import Any

from django.urls import path

from portal.answers.views.charts import ChartsScreen
from portal.answers.views.files import InputsScreen, ResultsScreen
from portal.answers.views.search import SearchScreen
from portal.answers.views.table import TableScreen
from portal.failures.tab import FailuresScreen
from portal.installers.views.adding import AddScreen
from portal.installers.views.upgrading import UpgradesScreen
from portal.jobs.views.batch import BatchScreen
from portal.jobs.views.job import JobScreen
from portal.jobs.views.log import LogFeed
from portal.jobs.views.queue import QueueScreen
from portal.live.consumers import FeedConsumer
from portal.live.feeds import Feed
from portal.pool.configuration_views import LayerScreen
from portal.pool.join_views import JoinsScreen
from portal.pool.sharing_views import SharingScreen
from portal.pool.views import MachineScreen, MachinesScreen
from portal.workflows.views import NodesScreen


def _route(address: str, make_feed: Callable[..., Feed]) -> Any:
    consumer: Any = FeedConsumer.as_asgi(make_feed=make_feed)
    return path(f"live/{address}", consumer)


websocket_urlpatterns = [
    _route("queue/", QueueScreen),
    _route("batches/<int:batch>/", BatchScreen),
    _route("batches/<int:batch>/failures/", FailuresScreen),
    _route("batches/<int:batch>/nodes/", NodesScreen),
    _route("batches/<int:batch>/table/", TableScreen),
    _route("batches/<int:batch>/charts/", ChartsScreen),
    _route("batches/<int:batch>/files/", ResultsScreen),
    _route("batches/<int:batch>/inputs/", InputsScreen),
    _route("batches/<int:batch>/search/", SearchScreen),
    _route("jobs/<int:batch>.<int:proc>/", JobScreen),
    _route("jobs/<int:batch>.<int:proc>/log/", LogFeed),
    _route("machines/", MachinesScreen),
    _route("machines/joins/", JoinsScreen),
    _route("machines/add/", AddScreen),
    _route("machines/upgrades/", UpgradesScreen),
    _route("machines/<int:machine>/", MachineScreen),
    _route("machines/configuration/", LayerScreen),
    _route("machines/configuration/groups/<str:group>/", LayerScreen),
    _route("machines/<int:machine>/configuration/", LayerScreen),
    _route("sharing/", SharingScreen),
]
