"""What the web pages share: modules for the browser, and their counterparts on the server."""

import flask

shared_files = flask.Blueprint(
    "shared", __name__, static_folder="static", static_url_path="/shared"
)
"""Register this on a page's app, so that its scripts can import from `/shared/`."""
