"""A database for each real portal: its SQLite file, or one on the tests' PostgreSQL."""

import os
import secrets
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import psycopg2

SERVER = os.environ.get("ROOST_TEST_DATABASE_URL", "")


def _run(url, sql):
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []


class PostgreSQL:
    def __init__(self, template=None):
        self.name = f"roost_pool_{secrets.token_hex(6)}"
        self.url = urlsplit(SERVER)._replace(path=f"/{self.name}").geturl()
        source = template.name if template else "template0"
        _run(SERVER, f"CREATE DATABASE {self.name} TEMPLATE {source}")

    def query(self, sql):
        return _run(self.url, sql)

    def drop(self):
        _run(SERVER, f"DROP DATABASE {self.name} WITH (FORCE)")


class SQLite:
    url = ""

    def __init__(self, data):
        self._path = data / "roost.sqlite3"

    def query(self, sql):
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()

    def drop(self):
        """It goes with its folder."""


def new_database(data, template=None):
    return PostgreSQL(template) if SERVER else SQLite(data)
