"""The collector for Databricks: `databricks://HOST/sql/1.0/warehouses/ID?profile=NAME`."""

from __future__ import annotations

import configparser
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from databricks.sdk.core import Config
from databricks.sql import connect

from lineage_miner.collect.catalog import CONNECT_SECONDS, Row
from lineage_miner.collect.folder import Folder
from lineage_miner.collect.history import TransientError, retried
from lineage_miner.collect.urls import Url, parse_url
from lineage_miner.collect.warehouse import RefusedError, Remedies, Warehouse, catalog_written, explained
from lineage_miner.core.errors import ConfigError, InputError

_LAG, _OVERLAP = timedelta(hours=1), timedelta(days=2)
_PAGE_ROWS = 10_000
_LOGIN_REMEDIES: Remedies = {
    r"^ValueError|\b401\b|credential|token": (
        InputError,
        "Give the login in DATABRICKS_TOKEN, in DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET, or in a profile of "
        "~/.databrickscfg for this host",
    ),
    r"": (InputError, "Check the host and the warehouse's HTTP path, and that the login CAN USE that warehouse"),
}
_REMEDIES: Remedies = {
    r"INSUFFICIENT_PERMISSIONS|PERMISSION_DENIED|(TABLE_OR_VIEW|SCHEMA)_NOT_FOUND": (
        RefusedError,
        "Have an administrator grant the login USE CATALOG on system, and USE SCHEMA and SELECT on system.query and "
        "system.access",
    ),
    r"UC_NOT_ENABLED|CATALOG_NOT_FOUND|NO_SUCH_CATALOG": (
        InputError,
        "Use a warehouse with Unity Catalog, or export hive_metastore with jobs/collect_catalog.py",
    ),
    r"^ServerOperationError.*SQLSTATE: (42|0A)": (RefusedError, "This workspace's version may not allow it"),
    r"": (TransientError, "Check that the warehouse can start. Collect again, which goes on from where it stopped"),
}


def collect(text: str, folder: Folder) -> None:
    url = parse_url(text)
    if not (url.host and url.path) or url.parameters.keys() - {"profile"}:
        raise ConfigError(
            "Write the URL as databricks://HOST/sql/1.0/warehouses/ID, with the server hostname and the HTTP path that "
            "the warehouse's connection details show. Its only parameter is profile."
        )
    logging.getLogger("databricks").addHandler(logging.NullHandler())  # else each error is also printed as it came
    secrets = [os.environ.get("DATABRICKS_TOKEN"), os.environ.get("DATABRICKS_CLIENT_SECRET")]
    host = f"https://{url.host}{f':{url.port}' if url.port else ''}"
    try:
        # The client takes a host that does not answer for a warehouse that is starting, and waits for 15 minutes.
        with suppress(HTTPError):
            urlopen(f"{host}/.well-known/databricks-config", timeout=CONNECT_SECONDS).close()
        config = _config(url, host)
        secrets += [config.token, config.client_secret]
        connection = connect(
            url.host,
            f"/{url.path}",
            credentials_provider=lambda: config.authenticate,
            _port=url.port or 443,
            user_agent_entry="lineage-miner",
            enable_telemetry=False,
        )
    except configparser.Error:  # it quotes the line, which may hold a token
        raise ConfigError("~/.databrickscfg cannot be read. Give it [sections], with lines of NAME = VALUE.") from None
    except Exception as error:
        if details := getattr(error, "context", None):  # its own message does not tell a refusal from a lost connection
            error = InputError(f"{error}: {details.get('http-code') or ''} {details.get('original-exception') or ''}")
        raise explained(url, error, _LOGIN_REMEDIES, *secrets) from None

    def run(query: str) -> Iterator[Row]:
        try:
            with connection.cursor(arraysize=_PAGE_ROWS) as cursor:
                cursor.execute(query)
                while page := cursor.fetchmany_arrow(_PAGE_ROWS).to_pylist():
                    yield from page
        except Exception as error:
            raise explained(url, error, _REMEDIES, *secrets) from None

    with closing(connection):
        warehouse = Warehouse(run)
        rows = [_with_definition(row, run) for row in warehouse.catalog("databricks_catalog")]
        if not rows:
            raise InputError(f"{url}: the login sees no catalog. Grant it USE CATALOG, USE SCHEMA, SELECT and EXECUTE.")
        source = f"databricks {url.host}"
        with catalog_written(folder, "databricks", url.host, "", rows) as refused:
            for kind in ("history", "lineage"):
                refused += warehouse.write_history(folder, source, f"databricks_{kind}", _LAG, _OVERLAP, kind)


def _config(url: Url, host: str) -> Config:
    """The login of the URL's password or profile, else of the environment, else of a profile for the same host."""
    profile = url.parameters.get("profile") or os.environ.get("DATABRICKS_CONFIG_PROFILE")
    if not (profile or url.password or os.environ.keys() & {"DATABRICKS_TOKEN", "DATABRICKS_CLIENT_ID"}):
        saved = configparser.ConfigParser(default_section="", interpolation=None)
        saved.read(Path(os.environ.get("DATABRICKS_CONFIG_FILE", "~/.databrickscfg")).expanduser())
        hosts = {name: saved[name].get("host", "").removeprefix("https://").partition("/")[0] for name in saved}
        profile = next((name for name in hosts if f"https://{hosts[name]}".lower() == host.lower()), None)
    return Config(host=host, profile=profile, token=url.password or None, retry_timeout_seconds=CONNECT_SECONDS)


def _with_definition(row: Row, run: Callable[[str], Iterator[Row]]) -> Row:
    """A view's row, with its text from SHOW CREATE TABLE if the information schema withheld it."""
    if row["object_type"] in ("view", "materialized_view") and not row["definition"]:
        parts = (row[key].replace("`", "``") for key in ("table_catalog", "table_schema", "table_name"))
        query = f"SHOW /* lineage-miner collect */ CREATE TABLE `{'`.`'.join(parts)}`"
        with suppress(RefusedError):
            return {**row, "definition": retried(lambda: list(run(query)))[0]["createtab_stmt"]}
    return row
