"""The assets that a plan's names and paths stand for, given how its application is set up."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from lineage_miner.assets.locations import cleaned, dataset_at
from lineage_miner.assets.names import JDBC, parts_of
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.expressions import Dataset, Query
from lineage_miner.parse.sql.text.names import FILE_FORMATS, without_version
from lineage_miner.parse.sql.text.shape import shape

UNNAMED_SERVER = Gap(Reason.UNNAMED_SYSTEM, "Spark does not log which server a JDBC table is on")
QUOTED_NAME = r"`(?:[^`]|``)+`(?:\.`(?:[^`]|``)+`)*"
DOTTED_NAME = r"(?:`(?:[^`]|``)+`|[\w-]+)(?:\.(?:`(?:[^`]|``)+`|[\w-]+))*"
_SESSION_CATALOG = "spark_catalog"
_SESSION_CLASSES = ("DeltaCatalog", "SessionCatalog", "HoodieCatalog")
_MANAGED = re.compile(r"\.db/[^/]+$|warehouse/[^/]+$|/__unitystorage/")
_IN_A_SCHEMA = re.compile(r"/(\w+)\.db/(\w+)$")
_URI = re.compile(r"(\w[\w+.-]*:)?(//[^/]*)?(.*)", re.DOTALL)
_WILDCARD = re.compile(r"\{[^}]*\}|[*?]|\[[^\]]*\]")
_OF_DATABRICKS = ("spark.databricks.clusterUsageTags.sparkVersion", "spark.databricks.cloudProvider")
_ICEBERGS_OWN = "default_iceberg"
"""A catalog that Iceberg adds to a session by itself."""
_METASTORE = "hive_metastore"
"""What Databricks' SQL and its lineage call the session catalog."""


@dataclass
class Names:
    database: str | None = None
    """What to call Spark's session catalog."""
    settings: dict[str, str] = field(default_factory=dict)
    catalog: str = _SESSION_CATALOG
    schema: str = "default"
    """With `catalog`, where the application stands."""
    user: str | None = None
    watched: tuple[str, ...] = ()
    """The folders or patterns whose new files a stream reads."""

    def table(self, parts: list[str]) -> Name:
        if len(parts) > 1 and parts[-2].lower() in FILE_FORMATS and "/" in parts[-1]:
            return self.location(parts[-1])
        catalog, *rest = [*(_SESSION_CATALOG, self.schema)[: max(0, 3 - len(parts))], *map(str.lower, parts)]
        if "JDBC" in self.settings.get(f"spark.sql.catalog.{catalog}", ""):
            return Name((JDBC, *rest))
        on_databricks = catalog == _METASTORE or any(key in self.settings for key in _OF_DATABRICKS)
        own = self.database or (_METASTORE if on_databricks else _SESSION_CATALOG)
        return without_version(Name((own.lower() if catalog in (_SESSION_CATALOG, _METASTORE) else catalog, *rest)))

    def in_catalog(self, class_name: str, parts: list[str]) -> tuple[Name, Gap | None]:
        """A table's name, and any doubt of it, where a command prints its catalog's class and not its name."""
        prefix = "spark.sql.catalog."
        fitting = [k.removeprefix(prefix) for k, v in self.settings.items() if v == class_name and k.startswith(prefix)]
        fitting = [name for name in fitting if name != _ICEBERGS_OWN] or fitting
        if "JDBC" in class_name:
            return Name((JDBC, *map(str.lower, parts))), UNNAMED_SERVER
        if len(fitting) == 1 or class_name.endswith(_SESSION_CLASSES):
            return self.table([fitting[0] if len(fitting) == 1 else _SESSION_CATALOG, *parts]), None
        name = self.table([self.catalog if self.catalog in fitting or not fitting else min(fitting), *parts])
        return name, Gap(Reason.UNNAMED_SYSTEM, f"the plan names no catalog, so it is taken to be {name.parts[0]}")

    def location(self, path: str) -> Name:
        return Name((dataset_at(self.uri(path)),), "location")

    def uri(self, path: str) -> str:
        """A cleaned path with what a job's options may leave out: its file system, server and working folder."""
        scheme, server, rest = _split(path)
        own_scheme, own_server, _ = _split(self.settings.get("fs.defaultFS") or "file:")
        if scheme not in ("", own_scheme) or server.strip("/"):
            return cleaned(path)
        if not rest.startswith("/"):
            home = self.settings.get("user.dir") if own_scheme == "file:" else self.user and f"/user/{self.user}"
            if not home:
                return cleaned(path)
            rest = posixpath.join(home, rest)
        return cleaned(own_scheme + own_server.rstrip("/") + posixpath.normpath(rest))

    def scanned(self, path: str) -> Name:
        """The dataset at a path that a scan lists. A stream lists each batch's files, and means their folder."""
        for watched in map(self.uri, self.watched):
            pattern, (folder, _, last) = _WILDCARD.sub("*", watched), watched.rpartition("/")
            if any(fnmatchcase(self.uri(path), each) for each in (pattern, f"{pattern}/*")):
                is_of_files = _WILDCARD.search(last) and not fnmatchcase(self.uri(path).rpartition("/")[0], pattern)
                return self.location(_WILDCARD.sub("*", folder) if is_of_files else pattern)
        return self.location(path)

    def table_at(self, location: Name) -> Name | None:
        """The table whose folder this is, where it has the name that the session catalog gives such a folder."""
        found = _IN_A_SCHEMA.search(location.parts[0])
        return self.table(list(found.groups())) if found else None

    def folder_of(self, table: Name) -> Name | None:
        """Where a managed table of the default schema is stored, which its path alone would not show."""
        warehouse = self.settings.get("spark.sql.warehouse.dir")
        is_default = table == self.table(["default", table.parts[-1]])
        return self.location(f"{warehouse}/{table.parts[-1]}") if warehouse and is_default else None

    def is_managed(self, location: Name) -> bool:
        warehouse = self.settings.get("spark.sql.warehouse.dir")
        path = location.parts[0]
        return bool(_MANAGED.search(path) or (warehouse and path.startswith(f"{self.location(warehouse).parts[0]}/")))


def _split(uri: str) -> tuple[str, str, str]:
    found = _URI.fullmatch(uri)
    assert found
    return found[1] or "", found[2] or "", found[3]


def jdbc_dataset(table_or_query: str) -> Dataset:
    """The table or query that a JDBC option names. A query comes in brackets, with an alias."""
    text = table_or_query.strip()
    if not text.startswith("("):
        return Name((JDBC, *(part.lower() for part in parts_of(text.split(" ")[0] if '"' not in text else text))))
    return Query(shape(text[1 : text.rfind(")")], DIALECTS["ansi"]))
