from django.urls import path

from . import views

urlpatterns = [
    path("templates/", views.listing, name="templates"),
    path("templates/<int:template>/", views.fill, name="template"),
    path("templates/<int:template>/edit/", views.edit, name="edit-template"),
    path("templates/<int:template>/delete/", views.delete),
    path("batches/<int:batch>/template/", views.edit, name="new-template"),
]
