"""Tests for sign-in, user administration and password reset."""

import re
import runpy

import pytest
from django.core.management import call_command

from tests.factories.common import ROOT
from webapp.accounts.initial_admin import ensure_initial_admin
from webapp.accounts.models import Team, User

pytestmark = pytest.mark.django_db


def test_initial_admin_password_is_available_until_first_sign_in(client):
    password = ensure_initial_admin()
    assert ensure_initial_admin() == password
    assert client.post("/sign-in/", {"username": "admin", "password": password}).url == "/"
    assert ensure_initial_admin() is None


def test_only_admin_can_create_users(admin_client, analyst_client):
    form = {"username": "new", "password1": "a long phrase", "password2": "a long phrase", "role": "reviewer"}
    analyst_client.post("/admin/accounts/user/add/", form)
    assert not User.objects.filter(username="new").exists()
    admin_client.post("/admin/accounts/user/add/", form)
    assert User.objects.get(username="new").role == "reviewer"


def test_new_user_does_not_join_existing_team_with_same_name():
    team = Team.objects.create(name="rivers")
    assert User.objects.create_user("rivers").team != team


def test_failed_sign_ins_are_rate_limited(client):
    status_codes = [client.post("/sign-in/", {"username": "admin", "password": "guess"}).status_code for _ in range(10)]
    assert status_codes == [200] * 9 + [429]


def test_public_url_sets_csrf_trusted_origin_behind_proxy(analyst, client, settings, monkeypatch):
    client.force_login(analyst)
    client.handler.enforce_csrf_checks = True
    monkeypatch.setenv("WATERLINE_PUBLIC_URL", "https://Floods.example.org:8443/")
    derived_settings = runpy.run_path(ROOT / "webapp" / "settings.py")
    settings.ALLOWED_HOSTS, settings.CSRF_TRUSTED_ORIGINS = (
        derived_settings["ALLOWED_HOSTS"],
        derived_settings["CSRF_TRUSTED_ORIGINS"],
    )
    client.defaults["HTTP_HOST"] = "floods.example.org"
    form = {"sample": "doors.jpg", "csrfmiddlewaretoken": client.get("/").context["csrf_token"]}
    assert client.post("/sample/", form, headers={"Origin": "https://floods.example.org:8443"}).status_code == 302
    assert client.post("/sample/", form, headers={"Origin": "https://other.example.org"}).status_code == 403


def test_migrations_match_models(capsys):
    call_command("makemigrations", check=True, dry_run=True)
    assert "No changes" in capsys.readouterr().out


def test_password_reset_link_is_single_use(client, django_user_model, settings, mailoutbox):
    django_user_model.objects.create_user("analyst", "analyst@example.org", "the old one")
    client.post("/password/reset/", {"email": "analyst@example.org"})
    assert not mailoutbox
    settings.CAN_EMAIL = True
    redirect_urls = {
        client.post("/password/reset/", {"email": f"{name}@example.org"}).url for name in ["nobody", *["analyst"] * 5]
    }
    assert (len(redirect_urls), len(mailoutbox)) == (1, 3)
    link = re.search(r"http://testserver(\S+)", mailoutbox[0].body)[1]
    client.post(client.get(link).url, dict.fromkeys(["new_password1", "new_password2"], "a new password"))
    assert client.post("/sign-in/", {"username": "analyst", "password": "a new password"}).status_code == 302
    assert client.get(link).status_code == 200
