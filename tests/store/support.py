from mcp_context.store.export import export_lines
from mcp_context.store.records import Record, new_ref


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
