"""The REST API of batches and jobs."""

from django.urls import path

from . import acting, feed, files, reading, submitting

_BATCH = "batches/<int:batch>"
_JOB = "jobs/<int:batch>.<int:proc>"

urlpatterns = [
    path("check/", submitting.CheckView.as_view(), name="api-check"),
    path("fit/", submitting.FitView.as_view()),
    path("form/", submitting.FormView.as_view(), name="api-form"),
    path("feed/", feed.FeedView.as_view()),
    path("queue/", reading.Queue.as_view()),
    path("batches/", submitting.Batches.as_view(), name="api-batches"),
    path(f"{_BATCH}/", reading.OneBatch.as_view()),
    path(f"{_BATCH}/wait/", reading.Wait.as_view()),
    path(f"{_BATCH}/why/", reading.Why.as_view()),
    path(f"{_BATCH}/events/", reading.Events.as_view()),
    path(f"{_BATCH}/jobs/", reading.Jobs.as_view()),
    path(f"{_BATCH}/description/", files.Description.as_view()),
    path(f"{_BATCH}/results/", files.BatchResults.as_view()),
    path(f"{_BATCH}/zip/", files.Zip.as_view(), name="api-batch-zip"),
    path(f"{_JOB}/", reading.OneJob.as_view()),
    path(f"{_JOB}/why/", reading.Why.as_view()),
    path(f"{_JOB}/results/", files.JobResults.as_view()),
    path(f"{_JOB}/zip/", files.Zip.as_view(), name="api-job-zip"),
    path(f"{_JOB}/files/<path:path>", files.File.as_view(), name="api-job-file"),
]
for stream in ("stdout", "stderr"):
    urlpatterns += [
        path(f"{_JOB}/{stream}/", files.Log.as_view(stream=stream)),
        path(f"{_JOB}/{stream}/file/", files.LogFile.as_view(stream=stream)),
    ]
for verb, view in acting.VIEWS.items():
    urlpatterns += [
        path(f"{verb}/", view.as_view()),
        path(f"{_BATCH}/{verb}/", view.as_view()),
    ]
