from django.urls import include, path
from django.views.generic import RedirectView

from portal.jobs.views import batch, buttons, job, queue, submit

_job = [
    path("", job.page, name="job"),
    path("act/", buttons.on_jobs),
    path("results.zip", batch.download),
    path("stdout", job.whole_log, {"stream": "stdout"}),
    path("stderr", job.whole_log, {"stream": "stderr"}),
    path("files/<path:path>", job.file),
]

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="queue")),
    path("queue/", queue.page, name="queue"),
    path("queue/act/", buttons.on_rows),
    path("submit/", submit.page, name="submit"),
    path("submit/check/", submit.check),
    path("submit/folders/<str:folder>/", submit.folder_survey),
    path("submit/folders/<str:folder>/description/", submit.description),
    path("batches/<int:batch>/", batch.page, name="batch"),
    path("batches/<int:batch>/act/", buttons.on_jobs),
    path("batches/<int:batch>/results.zip", batch.download),
    path("jobs/<int:batch>.<int:proc>/", include(_job)),
]
