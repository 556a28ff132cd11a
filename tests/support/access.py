"""A deployment as one user reaches it."""

import copy
import time

import jwt

SECRET = "a secret of more than thirty-two bytes"


def token_for(sub, key=SECRET, algorithm="HS256", headers=None, **claims):
    return jwt.encode({"sub": sub, "exp": time.time() + 600, **claims}, key, algorithm, headers)


def with_token(stack, token):
    stack = copy.copy(stack)
    stack.headers = {"Authorization": f"Bearer {token}"}
    return stack


def as_user(stack, sub, **claims):
    return with_token(stack, token_for(sub, **claims))
