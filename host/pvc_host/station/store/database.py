"""Opens the database, brings its schema up to date, and gives transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from pvc.errors import Refusal
from pvc_host.station.store.schema import counters, settings

FORMAT = "3"
_DRIVERS = {
    "sqlite": "sqlite",
    "postgresql": "postgresql+psycopg",
    "postgres": "postgresql+psycopg",
}
_LOCK = 0x707663  # any number that other users of the database are unlikely to lock
# Without these, a server that vanishes holds a worker for a quarter of an hour.
_POSTGRES_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 5, "tcp_user_timeout": 10_000}


class Unavailable(Refusal):
    """The database failed, and the transaction may or may not have been committed."""


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.name = url.render_as_string(hide_password=True).partition("?")[0]
        self._sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database or "").resolve() if self._sqlite else None
        options = {"timeout": 30} if self._sqlite else _POSTGRES_TIMEOUTS
        self._engine = sa.create_engine(url, connect_args=options, pool_pre_ping=True)
        if self._sqlite:
            sa.event.listen(self._engine, "connect", _prepare_sqlite)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN") as link:
            yield link

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as link:
            yield link

    @contextmanager
    def editing(self) -> Iterator[sa.Connection]:
        """A transaction that runs after all other `editing` ones, from any process, have ended."""
        with self.writing() as link:
            if not self._sqlite:
                link.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
            yield link

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, sqlite_start: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as link:
                if self._sqlite:
                    link.exec_driver_sql(sqlite_start)
                yield link
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise Unavailable(f"{self.name}: {cause}") from error


def _prepare_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # the driver would begin only at the first write
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


@contextmanager
def open_database(address: str, *, create: bool = True) -> Iterator[Database]:
    """Open `sqlite:///FILE` or `postgresql://USER@HOST/NAME`."""
    url = _parse(address)
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "").expanduser()
        if not path.exists():
            if not create:
                raise Refusal(f"{path}: no such database; `pvc station learn DATA` makes one")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # it will hold what the robots see
        url = url.set(database=str(path))
    database = Database(url)
    try:
        _migrate(database)
        yield database
    finally:
        database.close()


def _parse(address: str) -> sa.URL:
    try:
        url = sa.make_url(address.strip())
        url = url.set(drivername=_DRIVERS[url.get_backend_name().lower()])
    except (ArgumentError, KeyError, ValueError):
        url = sa.make_url("sqlite://")
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise Refusal("--db takes a URL: sqlite:///station.db or postgresql://USER@HOST/NAME")
    return url


def _format_of(link: sa.Connection, name: str) -> str | None:
    tables = set(sa.inspect(link).get_table_names())
    if "pvc_format" in tables:
        return str(link.scalar(sa.text("SELECT version_num FROM pvc_format")))
    if taken := sorted(tables & settings.metadata.tables.keys()):
        raise Refusal(f"{name}: another program's table `{taken[0]}` is here; use a new database")
    return None


def _migrate(database: Database) -> None:
    with database.reading() as link:
        if _format_of(link, database.name) == FORMAT:
            return
    from alembic import command, config, util

    alembic = config.Config()
    folder = str(Path(__file__).with_name("migrations"))
    alembic.set_main_option("script_location", folder.replace("%", "%%"))
    with database.editing() as link:
        alembic.attributes["connection"] = link
        try:
            command.upgrade(alembic, FORMAT)
        except util.CommandError:
            raise Refusal(f"{database.name}: a newer pvc wrote this; upgrade pvc") from None


def insert(link: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes `on_conflict_do_...`."""
    return sqlite.insert(table) if link.dialect.name == "sqlite" else postgresql.insert(table)


def setting(link: sa.Connection, name: str) -> str | None:
    value: str | None = link.scalar(sa.select(settings.c.value).where(settings.c.name == name))
    return value


def put(link: sa.Connection, table: sa.Table, name: str, **values: object) -> None:
    """Add or replace the row of a name."""
    new = insert(link, table).values(name=name, **values)
    link.execute(new.on_conflict_do_update(index_elements=["name"], set_=values))


def counter(link: sa.Connection, name: str) -> int:
    return link.scalar(sa.select(counters.c.value).where(counters.c.name == name)) or 0


def count(link: sa.Connection, name: str, more: int = 1) -> None:
    new = insert(link, counters).values(name=name, value=more)
    total = {"value": counters.c.value + more}
    link.execute(new.on_conflict_do_update(index_elements=["name"], set_=total))
