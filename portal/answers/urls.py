from django.urls import include, path

from .views import charts, files, search, table

_batch = [
    path("table/", table.page),
    path("table/sources/", table.change_sources),
    *(path(f"table.{kind}", table.download, {"kind": kind}) for kind in ("csv", "xlsx", "svg")),
    path("charts/", charts.page),
    path("files/", files.result_list),
    path("files.zip", files.gather),
    path("inputs/", files.input_list),
    path("inputs/<path:path>", files.input_file),
    path("preview/<path:path>", files.input_preview),
    path("search/", search.page),
]
_job = [
    path("preview/<path:path>", files.result_preview),
    path("stdout/preview/", files.result_preview, {"stream": "stdout"}),
    path("stderr/preview/", files.result_preview, {"stream": "stderr"}),
]

urlpatterns = [
    path("batches/<int:batch>/", include(_batch)),
    path("jobs/<int:batch>.<int:proc>/", include(_job)),
]
