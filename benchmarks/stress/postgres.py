"""A throwaway PostgreSQL on loopback, from the programs that are installed."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks.stress.servers import free_port

PASSWORD = "only-for-this-throwaway"


def programs():
    """The folder of `initdb`, which Debian keeps off the PATH, or None."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    return Path(found[-1]).resolve().parent if found else None


class Cluster:
    def __init__(self, folder, settings):
        self._folder, self._port, self._settings = folder, free_port(), settings
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._databases = 0
        self.url = self.url_of("postgres")
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
            shutil.chown(folder / "password", self._user)
        options = ["--auth=password", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self._run("initdb", "--username=postgres", *options)

    def url_of(self, database, user="postgres", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self._port}/{database}"

    def run_sql(self, statement, url=None):
        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        self._databases += 1
        self.run_sql(f"CREATE DATABASE store{self._databases} {options}")
        return self.url_of(f"store{self._databases}")

    def start(self):
        settings = {"port": self._port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "''"}
        options = " ".join(f"-c {name}={value}" for name, value in (settings | self._settings).items())
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        """Stop without writing out anything that is still in memory."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")


@contextmanager
def postgres(**settings):
    with tempfile.TemporaryDirectory(prefix="mcp-context-postgres-") as folder:
        cluster = Cluster(Path(folder), settings)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()
