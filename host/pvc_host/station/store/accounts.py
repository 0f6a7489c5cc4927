"""Passwords for robots, workers and the page. Only their hashes are kept, in Mosquitto's form."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode

import sqlalchemy as sa

from pvc.errors import Refusal
from pvc_host.station.store.database import put, setting
from pvc_host.station.store.schema import accounts, settings

PAGE_USER = "@page"
_REMOVED = "removed robot "  # with an ID, the name of a setting
_ROUNDS = 101  # Mosquitto's own number. The passwords are 144 random bits, so no more are needed.


def _hash(password: str, salt: bytes) -> str:
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def random_password() -> tuple[str, str]:
    """A password and its hash."""
    password = secrets.token_urlsafe(18)
    return password, _hash(password, secrets.token_bytes(12))


def new_password(link: sa.Connection, name: str) -> str:
    """Make the account, or end its old password."""
    password, password_hash = random_password()
    put(link, accounts, name, password_hash=password_hash)
    link.execute(sa.delete(settings).where(settings.c.name == _REMOVED + name))
    return password


def password_hashes(link: sa.Connection) -> dict[str, str]:
    return dict(link.execute(sa.select(accounts).order_by(accounts.c.name)).all())


def accepts(link: sa.Connection, name: str, password: str) -> bool:
    return matches(password, password_hashes(link).get(name))


def matches(password: str, stored_hash: str | None) -> bool:
    if stored_hash is None:
        return False
    return hmac.compare_digest(stored_hash, _hash(password, b64decode(stored_hash.split("$")[3])))


def remove_account(link: sa.Connection, name: str) -> None:
    if not link.execute(sa.delete(accounts).where(accounts.c.name == name)).rowcount:
        raise Refusal(f"there is no robot {name!r}")
    put(link, settings, _REMOVED + name, value="")


def check_not_removed(link: sa.Connection, robot: str) -> None:
    """Workers ask this of each frame, since a broker may not yet have dropped the robot."""
    if setting(link, _REMOVED + robot) is not None:
        raise Refusal(f"{robot} was removed; `pvc station add-robot {robot}` lets it in again")
