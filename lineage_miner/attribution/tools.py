"""How each tool signs its statements, as data. Values are found by key, so broken JSON reads as well as whole."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_METABASE_ID = r'{}"?: ?(\d+)\b'

# What a tool calls itself as a client, or under "app" in a comment, in lower case. A crawler's reads are set aside,
# so only a version may follow its name: `monte_carlo_risk` is somebody's simulation. Of the others, the start will do.
_CRAWLER_NAMES = {
    **{name: name for name in ("alation", "atlan", "bigeye", "collibra", "elementary", "metaplane")},
    "datahub": "(?:acryl[ _-]?)?datahub",
    "great_expectations": "great[ _-]?expectations",
    "monte_carlo": "monte[ _-]?carlo(?:[ _-]?data)?",
    "openmetadata": "open[ _-]?metadata",
    "select_star": "select[ _-]?star",
    "soda": "soda(?:[ _-]?(?:core|sql|library))?",
}
_OTHER_NAMES = {
    "airflow": "(?:apache[ _-])?airflow$",
    "dbt": "dbt(?:$|(?=[ /])|[_-](?:core|cloud|labs|databricks|snowflake|trino|postgres|redshift|bigquery))",
    "fivetran": "fivetran",
    "grafana": "grafana",
    "hex": "hex(?:$|[ _-]?tech)",
    "lightdash": "lightdash",
    "looker_studio": "looker[ _-]?studio",
    "looker": "looker",
    "metabase": "metabase",
    "mode": "mode(?:$|[ _-]?analytics)",
    "power_bi": "(?:microsoft )?(?:power[ _-]?bi|mashup ?engine)",
    "redash": "redash",
    "sigma": "sigma(?:$| σ|[ _-]?computing)",  # noqa: RUF001
    "superset": "(?:apache[ _-])?superset",
    "tableau": r"tableau|tabproto\w*",
}
CRAWLERS = frozenset(_CRAWLER_NAMES)
TESTERS = frozenset(("elementary", "great_expectations", "soda"))
"""The crawlers that run checks which people have written."""


class Tool(NamedTuple):
    name: str
    marks: tuple[str, ...]
    """A comment or tag that holds any of these is the tool's."""
    ids: dict[str, str]
    """For each kind of stable id, the regex whose one group finds it."""
    person: str | None = None


def _key(*names: str) -> str:
    """A pattern for a whole string or number under a JSON key. One that was cut short would name another workload."""
    return rf'"(?:{"|".join(names)})"\s*:\s*"?((?<=")[^"]*(?=")|\d+(?=[\s,}}]))'


# Where several have signed one statement, the first is its tool: Airflow only starts what dbt runs.
TOOLS = (
    Tool("elementary", ("--ELEMENTARY-METADATA--",), {}),
    Tool(
        "dbt",
        ('"node_id"', '"dbt_version"', "dbt_model_name", "dbt_invocation_id"),
        {
            "node": r'"node_id"\s*:\s*"((?:model|snapshot|seed|test|unit_test|source|operation|analysis|function)'
            r'\.[^"]*)"',
            "model": _key("@@dbt_model_name"),
            "target": _key("target_name"),
        },
    ),
    Tool(
        "dataform",
        ('"dataform_', '"dataform-'),
        {
            "action": _key("dataform_workflow_execution_action_id_name"),
            "schema": _key("dataform_workflow_execution_action_id_schema"),
            "repository": _key("dataform_repository_id"),
        },
    ),
    Tool(
        "tableau",
        ("tableau-query-origins", '"workbook-luid"'),
        {kind: _key(f"{kind}-luid") for kind in ("dashboard", "workbook", "worksheet")},
        _key("user-luid"),
    ),
    Tool("looker_studio", ("looker_studio_",), {"report": _key("looker_studio_report_id")}),
    Tool("looker", ("Looker Query Context", "looker-context-"), {}, _key("user_id", "looker-context-user_id")),
    Tool(
        "metabase",
        ("Metabase::", 'partner: "metabase"'),
        {"dashboard": _METABASE_ID.format("dashboard(?:_id|ID)"), "card": _METABASE_ID.format("(?:chart_id|cardID)")},
        _METABASE_ID.format("(?:optional_user_id|userID)"),
    ),
    Tool("mode", ("modeanalytics.com/", "app.mode.com/"), {"report": r'"url"\s*:\s*"[^"]*?/reports/(\w+)[/"]'},
         _key("email")),
    Tool("hex", ("Hex query metadata",), {"project": _key("project_id")}, _key("user_email")),
    # A workbook's address holds its title, which may change, and then its id.
    Tool("sigma", ("Sigma Σ", "sigmacomputing.com/"),
         {"workbook": r'"sourceUrl"\s*:\s*"[^"?]*[/-]([A-Za-z0-9]{20,22})[/?"]'}, _key("email")),
    Tool("power_bi", ('"PowerQuery"',), {}),
    Tool(
        "grafana",
        ('"grafana"', '"grafana_'),
        {"dashboard": _key("dashboardId", "dashboardUid", "dashboard_uid", "grafana_dashboard_uid")},
        _key("user"),
    ),
    Tool(
        "lightdash",
        ('"organization_uuid"', '"project_uuid"'),
        {"dashboard": _key("dashboard_uuid"), "chart": _key("chart_uuid", "saved_sql_uuid")},
        _key("user_uuid"),
    ),
    Tool(
        "superset",
        ("[SQL LAB]", '"superset"', '"Superset"', '"slice_id"'),
        {"dashboard": _key("dashboard_id"), "chart": _key("slice_id", "chart_id")},
        r'(?:\[SQL LAB\] |"username"\s*:\s*")([^\s"]+)',
    ),
    Tool(
        "airflow",
        ('"dag_id"', '"airflow-dag"', '"airflow_dag_id"'),
        {kind: _key(f"{kind}_id", f"airflow-{kind}", f"airflow_{kind}_id") for kind in ("dag", "task")},
    ),
    Tool("spark", ('"spark_application"',), {"sources": _key("spark_sources")}),
    Tool("openlineage", ('"openlineage_job"',), {"job": _key("openlineage_job")}),
    # Its `route` may be a request's own path, with a customer's name in it.
    Tool(
        "sqlcommenter",
        ('"controller"', '"framework"', '"db_driver"', '"traceparent"', '"application"'),
        {"application": _key("application", "app_name"), "controller": _key("controller"), "job": _key("job")},
    ),
)  # fmt: skip
ENGINE = Tool(
    "databricks",
    (),
    {
        **{kind: _key(f"{kind}_id") for kind in ("job", "pipeline", "notebook", "alert")},
        "dashboard": _key("dashboard_id", "legacy_dashboard_id"),
        "query": _key("sql_query_id"),
    },
)
LABEL_NAMES = frozenset(("tool", *(f"{tool.name}.{kind}" for tool in (*TOOLS, ENGINE) for kind in tool.ids)))


@lru_cache(maxsize=4096)
def tool_called(name: str) -> str | None:
    """The tool that a client's name stands for, if any.

    >>> tool_called("Metabase v0.50.3 [6f1c]"), tool_called("atlanta-billing")
    ('metabase', None)
    """
    lowered = name.strip().lower()
    crawlers = (tool for tool, own in _CRAWLER_NAMES.items() if re.match(rf"(?:{own})(?:$|[ /]v?\d)", lowered))
    others = (tool for tool, start in _OTHER_NAMES.items() if re.match(rf"(?:{start})(?![a-z])", lowered))
    return next(crawlers, None) or next(others, None)


def is_login_of(tool: str, account: str | None, client: str | None) -> bool:
    """Whether a connection bears a tool's name, as its client or as a word of its account.

    >>> is_login_of("monte_carlo", "SVC_MONTECARLO", None), is_login_of("atlan", "atlanta", "psql")
    (True, False)
    """
    word = rf"(?<![a-z])(?:{_CRAWLER_NAMES.get(tool, tool)})(?![a-z])"
    return tool_called(client or "") == tool or bool(re.search(word, account or "", re.IGNORECASE))
