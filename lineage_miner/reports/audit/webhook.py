"""The audit as a message in Slack's format, posted to an incoming webhook."""

from __future__ import annotations

import json
import re
from typing import Any

from lineage_miner.audit.findings import Audit, Finding
from lineage_miner.errors import ConfigError, LineageError
from lineage_miner.phrases import counted
from lineage_miner.reports.audit import wording
from lineage_miner.reports.posting import post
from lineage_miner.reports.text import clean, day

# With the lengths below, these keep a message far inside Slack's 50 blocks of 3,000 characters each.
MOST_FINDINGS, MOST_REASONS = 10, 3
TIMEOUT_SECONDS = 10.0

Block = dict[str, Any]


def post_to_webhook(audit: Audit, url: str, *, timeout: float = TIMEOUT_SECONDS) -> None:
    """The URL is a credential: it goes into no message, and no redirect takes the post elsewhere."""
    if not re.fullmatch(r"https?://[!-~]+", url := url.strip(), re.IGNORECASE):
        raise ConfigError("The webhook's address must start with https:// or http:// and hold no blanks.")
    if problem := post(url, json.dumps(slack_message(audit)).encode(), timeout):
        raise LineageError(f"The audit was not posted to the webhook: {problem}.")


def slack_message(audit: Audit) -> dict[str, Any]:
    title = f"Consumer audit, {day(audit.date)}: {wording.headline(audit)}"
    # What is new comes first: the rest was posted before.
    failing = sorted((f for f in audit.findings if f.fails), key=lambda f: (f.status != "new", f.rank))
    blocks: list[Block] = [
        {"type": "header", "text": _plain(title)},
        _section(
            _plain(" ".join(filter(None, (wording.changes(audit), wording.standing(audit), wording.scope(audit)))))
        ),
        *(_section(_plain(f"Inconclusive: {reason}")) for reason in audit.inconclusive[:MOST_REASONS]),
        *map(_finding, failing[:MOST_FINDINGS]),
    ]
    left_out = {"finding": len(failing) - MOST_FINDINGS, "reason": len(audit.inconclusive) - MOST_REASONS}
    footer = [f"And {counted(n, f'more {noun}')} in the full report." for noun, n in left_out.items() if n > 0]
    blocks.append({"type": "context", "elements": [_plain(" ".join([*footer, wording.coverage(audit)]))]})
    return {"text": title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _finding(finding: Finding) -> Block:
    owner = _code(finding.owner) if finding.owner else "no owner"
    text = (
        f"*{finding.severity.capitalize()}*  {_code(finding.consumer)} {wording.link(finding)} {_code(finding.asset)}\n"
        f"{wording.kind_title(finding.kind)} · {finding.status} · {owner}"
    )
    return _section({"type": "mrkdwn", "text": text, "verbatim": True})  # verbatim: Slack makes no links or mentions


def _section(text: Block) -> Block:
    return {"type": "section", "text": text}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": _escaped(text, 600), "emoji": False}


def _code(text: str) -> str:
    """Slack has no way to escape a backtick."""
    return "`" + _escaped(text, 200).replace("`", "'") + "`"


def _escaped(text: str, most: int) -> str:
    text = clean(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text if len(text) <= most else re.sub(r"&\w*$", "", text[: most - 1]) + "…"
