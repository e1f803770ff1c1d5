import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from mcp_context.store.export import export_lines
from mcp_context.store.records import Record, new_ref

FORMATS = Path(__file__).with_name("formats")
RELEASED_FORMATS = sorted(FORMATS.glob("format-*.db"))


def put_kept_store(kept, location):
    """A copy of a kept store. On PostgreSQL, that is its rows in the tables that its release made there."""
    if "://" not in location:
        Path(location).parent.mkdir(exist_ok=True)
        shutil.copy(kept, location)
        return
    with psycopg.connect(location) as target, closing(sqlite3.connect(f"file:{kept}?immutable=1", uri=True)) as source:
        target.execute(kept.with_suffix(".sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table.startswith(("sqlite_", "segment_words")):
                continue
            with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        for table, last_id in source.execute("SELECT name, seq FROM sqlite_sequence"):
            target.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", (table, last_id))


def fold(engine, messages, name="talk", **options):
    return engine.fold_history(messages, conversation=name, **{"keep_rounds": 1, "timing": "now"} | options)


def output(text, at=1.0, tool="bash"):
    return Record("output", new_ref(), at, {"tool": tool, "call": ""}, text)


def exported(store, namespace="default"):
    return {each.name: list(export_lines(store, each)) for each in store.conversations(namespace)}


def rows(store, sql, *parameters):
    with store.database.reading() as connection:
        return connection.execute(sql, parameters).fetchall()


def count(store, table):
    return rows(store, f"SELECT count(*) FROM {table}")[0][0]


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
