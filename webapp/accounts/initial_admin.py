"""Creates the initial admin account of a new installation."""

import secrets

from webapp.accounts.models import User
from webapp.data_directory import get_data_directory, read_secret, write_secret

INITIAL_ADMIN_USERNAME = "admin"
PASSWORD_FILE = "first_admin_password"


def ensure_initial_admin() -> str | None:
    """Create the admin if no user exists. Return the generated password until the first sign-in, then None."""
    if not User.objects.exists():
        write_secret(PASSWORD_FILE, secrets.token_hex(8))
        User.objects.create_superuser(INITIAL_ADMIN_USERNAME, password=read_secret(PASSWORD_FILE))
    password = read_secret(PASSWORD_FILE)
    initial_admin = User.objects.filter(username=INITIAL_ADMIN_USERNAME, last_login=None).first()
    if password and initial_admin and initial_admin.check_password(password):
        return password
    (get_data_directory() / PASSWORD_FILE).unlink(missing_ok=True)
    return None
