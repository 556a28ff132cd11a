"""A project's `http.app`: which requests go to it, and an ASGI server for those."""
