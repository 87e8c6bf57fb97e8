"""The SQLite file: its formats, how it is made and opened, and its lock."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from judgebudget.errors import JudgeBudgetError, warn

# SQLite waits for a lock without heeding Ctrl-C, so it waits in short turns. After a few the user
# is told. Giving up could lose a paid answer, so that comes only after an hour.
_TURN, _TELL, _GIVE_UP = 0.2, 3, 3600
FORMAT_VERSION = 2
_APPLICATION_ID = 0x4A424C47

_FORMAT_1 = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE account (budget INTEGER, spent INTEGER, reserved INTEGER, revision INTEGER);
INSERT INTO account VALUES (0, 0, 0, 0);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY, judge INTEGER, first INTEGER, second INTEGER, phase INTEGER,
    state INTEGER, reserved INTEGER, cost INTEGER, value REAL, owner TEXT, revision INTEGER
);
CREATE INDEX changes ON requests (revision);
CREATE INDEX running ON requests (owner) WHERE state = 0 AND owner IS NOT NULL;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, request_id INTEGER, status TEXT, cost INTEGER, value REAL,
    input_tokens INTEGER, output_tokens INTEGER, raw TEXT, error TEXT, time REAL
);
CREATE INDEX unsettled ON calls (request_id) WHERE status = 'sent';
CREATE TABLE plan (
    id INTEGER PRIMARY KEY, judge INTEGER, item INTEGER, calls INTEGER, phase INTEGER
);
CREATE TRIGGER reserve AFTER INSERT ON requests
    BEGIN UPDATE account SET reserved = reserved + new.reserved; END;
CREATE TRIGGER release AFTER UPDATE OF reserved ON requests
    BEGIN UPDATE account SET reserved = reserved + new.reserved - old.reserved; END;
CREATE TRIGGER charge AFTER INSERT ON calls
    BEGIN UPDATE account SET spent = spent + new.cost; END;
CREATE TRIGGER settle AFTER UPDATE OF cost ON calls
    BEGIN UPDATE account SET spent = spent + new.cost - old.cost; END;
"""
# Items move to a table, so that they can be added to. A request with a `source` costs nothing: it
# follows the request with that id, or for 0 was settled without any.
_TO_FORMAT_2 = (
    "CREATE TABLE items (position INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    "ALTER TABLE requests ADD COLUMN source INTEGER",
    "CREATE INDEX copies ON requests (source) WHERE source IS NOT NULL",
    """CREATE TRIGGER follow AFTER UPDATE OF state, value ON requests BEGIN
        UPDATE requests SET state = new.state, value = new.value, revision = new.revision
        WHERE source = new.id; END""",
    "REPLACE INTO settings VALUES ('id', json_quote(hex(randomblob(8))))",
    "PRAGMA user_version = 2",
)


class LedgerFile:
    """One connection to a ledger. Every change happens inside `transaction`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()
        self.db = sqlite3.connect(
            path or ":memory:", timeout=_TURN, isolation_level=None, check_same_thread=False
        )

    @classmethod
    def empty(cls) -> Self:
        """Make a ledger in memory."""
        ledger = cls(None)
        ledger.db.executescript(_FORMAT_1)
        ledger._migrate()
        return ledger

    def saved(self, path: Path) -> Self:
        """Move the ledger to a file, which appears whole or not at all, and replaces no other."""
        from filelock import FileLock

        draft = path.with_name(f"{path.name}.new")
        try:
            with FileLock(f"{draft}.lock"):
                if path.exists():
                    raise JudgeBudgetError(
                        f"{path} exists. Resume it with Campaign.open, or name another file."
                    )
                draft.unlink(missing_ok=True)
                self.db.execute("VACUUM INTO ?", (str(draft),))
                with draft.open("r+b") as written:
                    os.fsync(written)
                draft.rename(path)
            Path(f"{draft}.lock").unlink(missing_ok=True)
        except (OSError, sqlite3.Error) as error:
            raise JudgeBudgetError(f"Cannot create {path}: {error}") from error
        finally:
            self.db.close()
        return type(self)(path)

    def copy(self) -> Self:
        """Return a copy in memory."""
        ledger = type(self)(None)
        self.db.backup(ledger.db)
        return ledger

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open an existing ledger, and bring it to the current format."""
        if not path.is_file():
            raise JudgeBudgetError(f"There is no ledger {path}.")
        try:
            ledger = cls(path)
            application, version = (
                ledger.one(f"PRAGMA {p}") for p in ("application_id", "user_version")
            )
        except (sqlite3.Error, JudgeBudgetError) as error:
            raise JudgeBudgetError(
                f"Cannot open {path} as a ledger: {error.__cause__ or error}."
            ) from error
        if application != _APPLICATION_ID:
            raise JudgeBudgetError(f"{path} is not a judgebudget ledger.")
        if version > FORMAT_VERSION:
            raise JudgeBudgetError(f"{path} has format {version}: upgrade judgebudget to open it.")
        if ledger.one("PRAGMA quick_check(1)") != "ok":
            raise JudgeBudgetError(ledger._damaged())
        if version < FORMAT_VERSION and not (
            os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        ):
            ledger = ledger.copy()
            ledger._migrate()
            ledger.rows("PRAGMA query_only = ON")
        elif version < FORMAT_VERSION:
            ledger._migrate()
        return ledger

    def _migrate(self) -> None:
        """Change format 1 to format 2 in one transaction, which a crash undoes whole."""
        with self.transaction():
            if self.one("PRAGMA user_version") != 1:  # Another process was first.
                return
            for statement in _TO_FORMAT_2:
                self.rows(statement)
            columns = self.get("items") or {}
            self.put_items(enumerate(dict(zip(columns, row)) for row in zip(*columns.values())))
            self.rows("DELETE FROM settings WHERE name = 'items'")

    def _damaged(self) -> str:
        return (
            f"The ledger {self.path} is damaged. Restore a copy, "
            "or rescue what is left with the sqlite3 tool's .recover."
        )

    def _patiently[Result](self, action: Callable[[], Result]) -> Result:
        """Run a statement, waiting for as long as another program holds the lock."""
        start = time.monotonic()
        told = False
        while True:
            try:
                return action()
            except sqlite3.DatabaseError as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                waited = time.monotonic() - start
                if code == sqlite3.SQLITE_CORRUPT:
                    raise JudgeBudgetError(self._damaged()) from error
                if code != sqlite3.SQLITE_BUSY or waited > _GIVE_UP:
                    raise JudgeBudgetError(f"Cannot use the ledger: {error}.") from error
            if waited > _TELL and not told:
                told = True
                warn(f"Waiting for another program, which holds the lock on {self.path}.")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, so that no other process can spend the same money."""
        with self._lock:
            if self.db.in_transaction:
                yield
                return
            try:
                self.rows("BEGIN IMMEDIATE")
                yield
                self._patiently(self.db.commit)
            except sqlite3.DatabaseError as error:
                raise JudgeBudgetError(f"Cannot write to the ledger: {error}.") from error
            finally:
                self.db.rollback()

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Return the rows of a query."""
        with self._lock:
            return self._patiently(lambda: self.db.execute(query, values).fetchall())

    def one(self, query: str, *values: Any) -> Any:
        """Return the single value of a query, or None."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def get(self, name: str) -> Any:
        """Return a setting, or None."""
        return json.loads(self.one("SELECT json FROM settings WHERE name = ?", name) or "null")

    def put(self, name: str, value: Any) -> None:
        """Store a setting."""
        self.rows("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value, default=str))

    def items(self) -> list[dict[str, Any]]:
        """Return the items, or the answers, in the order of their positions."""
        return [json.loads(row) for (row,) in self.rows("SELECT json FROM items ORDER BY position")]

    def put_items(self, rows: Iterable[tuple[int, dict[str, Any]]]) -> None:
        """Store items at these positions."""
        self.db.executemany(
            "REPLACE INTO items VALUES (?, ?)",
            ((at, json.dumps(row, default=str)) for at, row in rows),
        )
