"""The station's web page, and the calls that it makes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import flask
import sqlalchemy as sa
from pydantic import ValidationError, validate_call

from pvc.errors import Refusal
from pvc_host import web
from pvc_host.robot.protocol import first_fault
from pvc_host.station.store import edits
from pvc_host.station.store.database import Database
from pvc_host.station.store.overview import overview
from pvc_host.station.store.schema import images
from pvc_host.station.store.whereabouts import forget_robot
from pvc_host.webparts import shared_files

_CHANGES: tuple[Callable[..., str], ...] = (
    edits.rename,
    edits.merge,
    edits.reject,
    edits.restore,
    edits.name_cluster,
    edits.reject_cluster,
    edits.undo,
    edits.redo,
    forget_robot,
)


def create_page(database: Database, accepts: Callable[[str, str], bool] | None) -> flask.Flask:
    app = web.create_app(Path(__file__).with_name("static"), accepts=accepts)
    app.register_blueprint(shared_files)
    checked = validate_call(config={"arbitrary_types_allowed": True})
    changes = {change.__name__: checked(change) for change in _CHANGES}

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        with database.reading() as link:
            return overview(link)

    @app.get(f"/images/<int(max={2**63 - 1}):image>")
    def picture(image: int) -> flask.Response:
        with database.reading() as link:
            jpeg = link.scalar(sa.select(images.c.jpeg).where(images.c.id == image))
        if jpeg is None:
            flask.abort(404, "this image has expired")
        return flask.Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": "no-store"})

    @app.post("/api/<name>")
    def change(name: str) -> dict[str, str]:
        arguments = flask.request.json
        if name not in changes or not isinstance(arguments, dict):
            flask.abort(400, f"post a JSON object to one of {', '.join(changes)}")
        try:
            with database.editing() as link:
                return {"change": changes[name](link, **arguments)}
        except ValidationError as error:
            raise Refusal(first_fault(error)) from None

    return app
