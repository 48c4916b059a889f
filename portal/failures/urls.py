from django.urls import path

from . import tab, views

urlpatterns = [
    path("batches/<int:batch>/failures/", tab.page, name="failures"),
    path("batches/<int:batch>/fix/", views.fix, name="fix"),
    path("batches/<int:batch>/resubmit/", views.resubmit, name="resubmit"),
    path("jobs/<int:batch>.<int:proc>/fix/", views.fix),
]
