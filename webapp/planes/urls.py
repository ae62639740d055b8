"""URL patterns of lens calibration, printable targets and rectified planes."""

from django.urls import path

from webapp.planes.views import lenses, print_targets, rectified

urlpatterns = [
    path("lenses/", lenses.manage_lenses, name="lenses"),
    path("lenses/<int:pk>/lens.json", lenses.download_lens_file, name="lens_file"),
    path("print/marks/", print_targets.show_printable_marks, name="marks"),
    path("print/chessboard/", print_targets.show_printable_chessboard, name="chessboard"),
    path("submissions/<uuid:pk>/runs/<int:run_pk>/rectified.jpg", rectified.serve_rectified_image, name="rectified"),
    path("submissions/<uuid:pk>/runs/<int:run_pk>/ruler/", rectified.measure_distance, name="ruler"),
]
