"""URL patterns for signing in and out, and for passwords."""

from django.contrib.auth import views as auth
from django.urls import path

from webapp.accounts.views import NewPasswordView, ResetView

change_password = auth.PasswordChangeView.as_view(template_name="registration/password.html", success_url="/")
urlpatterns = [
    path("sign-in/", auth.LoginView.as_view(), name="login"),
    path("sign-out/", auth.LogoutView.as_view(), name="logout"),
    path("password/", change_password, name="password_change"),
    path("password/reset/", ResetView.as_view(), name="password_reset"),
    path("password/reset/<uidb64>/<token>/", NewPasswordView.as_view(), name="password_reset_confirm"),
]
