"""An identity provider, served by an `Upstream`."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "reach"


class Issuer:
    def __init__(self, upstream):
        self.url = f"{upstream.url}/issuer"
        self.keys = {}
        self.rotate()

        async def configuration(_):
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}

        async def keys(_):
            as_jwk = jwt.algorithms.ECAlgorithm.to_jwk
            public = {kid: as_jwk(key.public_key(), True) for kid, key in self.keys.items()}
            return {"keys": [jwk | {"kid": kid} for kid, jwk in public.items()]}

        upstream.handlers["/issuer/.well-known/openid-configuration"] = configuration
        upstream.handlers["/issuer/keys"] = keys

    @property
    def config(self):
        """Its entry under `issuers:`."""
        return {"issuer": self.url, "audience": AUDIENCE}

    def rotate(self):
        self.kid = f"key-{len(self.keys)}"
        self.keys[self.kid] = ec.generate_private_key(ec.SECP256R1())

    def token(self, key=None, **claims):
        """A claim set to None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 600} | claims
        stated = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(stated, key or self.keys[self.kid], "ES256", {"kid": self.kid})

    def headers(self, **claims):
        return {"Authorization": f"Bearer {self.token(**claims)}"}
