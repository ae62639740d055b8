"""URL patterns of the study pages."""

from django.urls import path

from webapp.studies import views

urlpatterns = [
    path("", views.list_studies, name="studies"),
    path("new/", views.create_study, name="new_study"),
    path("<int:pk>/", views.show_study, name="study"),
    path("<int:pk>/rename/", views.rename_study, name="rename_study"),
    path("<int:pk>/delete/", views.delete_study, name="delete_study"),
    path("<int:pk>/label/", views.label_photo, name="label"),
    path("<int:pk>/labels.csv", views.download_study_csv, name="study_csv"),
]
