"""Bearer token authentication for the API."""

from django.db.models import F, Q
from django.http import HttpRequest
from ninja.errors import AuthenticationError, AuthorizationError
from ninja.security import HttpBearer

from webapp.api.models import Token, hash_secret


class TokenAuth(HttpBearer):
    """Authenticates a request as a token's owner. Camera tokens are rejected unless `allow_camera_tokens` is set."""

    def __init__(self, *, allow_camera_tokens: bool = False) -> None:
        super().__init__()
        self._allow_camera_tokens = allow_camera_tokens

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        """Return the Token whose secret is `token`, and set `request.user` to its owner."""
        valid_tokens = Token.objects.filter(Q(site=None) | Q(site__team=F("owner__team")), owner__is_active=True)
        if not (
            stored_token := valid_tokens.select_related("owner__team", "site").filter(digest=hash_secret(token)).first()
        ):
            raise AuthenticationError
        if stored_token.site and not self._allow_camera_tokens:
            raise AuthorizationError(message="A camera's token can only post photos to its site.")
        request.user = stored_token.owner
        return stored_token
