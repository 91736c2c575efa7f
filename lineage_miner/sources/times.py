"""Times as logs and spreadsheets spell them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from lineage_miner.errors import InputError
from lineage_miner.sources.records import UnreadableError

# As the tz database uses them today, which is what servers print.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "UCT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MET": 1, "MEST": 2,
    "EET": 2, "EEST": 3, "MSK": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3, "IDT": 3, "PKT": 5, "WIB": 7, "WITA": 8,
    "WIT": 9, "HKT": 8, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12,
    "NZDT": 13, "NST": -3.5, "NDT": -2.5, "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6,
    "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip
_ISO = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?[ T_]+\d\d?:\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(.*)")
_HALF_OF_DAY = re.compile(r"[ap]\.?m\b", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
_NUMBER = re.compile(r"\d+(\.\d*)?([eE]\+?\d{1,2})?")
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)
_MICROS_DIGITS = 16
_SPREADSHEET_DAYS = range(20_000, 80_000)


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def day_comes_first(times: Iterable[str]) -> bool | None:
    """Whether 01/02/2024 is in February, as far as some of a file's times show it."""
    for text in times:
        if found := _DAY_AND_MONTH.match(text.strip()):
            if int(found[1]) > 12 or found[2] == ".":
                return True
            if int(found[3]) > 12:
                return False
    return None


class Clock:
    def __init__(self, zone: str | None = None, pattern: str | None = None, day_first: bool | None = None) -> None:
        self._zone = ZoneInfo(zone) if zone else None
        self._pattern = pattern
        self._day_first = day_first
        self.takes_micros = not pattern
        self._minute = lru_cache(maxsize=4096)(self._start_of_minute)

    def read(self, text: str) -> int:
        """Microseconds since 1970. An `InputError` means that a setting is needed to tell."""
        text = text.strip()
        try:
            if self._pattern:
                return self._placed(datetime.strptime(text, self._pattern))
            if len(text) == _MICROS_DIGITS and text.isdecimal() and text[0] != "0":  # as Spark gives every instant
                return int(text)
            if (found := _ISO.fullmatch(text)) and not _HALF_OF_DAY.match(found[4]):
                minute, seconds, fraction, zone = found.groups("0")
                return self._minute(minute, zone) + int(seconds) * 1_000_000 + int(fraction[:6].ljust(6, "0"))
            if _NUMBER.fullmatch(text) and not (len(text) in (8, 14) and text[:2] in ("19", "20") and text.isdigit()):
                return _since_epoch(text)
            return self._placed(self._spelt_out(text))
        except (ValueError, OverflowError, re.error):
            raise UnreadableError("its time cannot be read (give its pattern with --time-format)") from None

    def _start_of_minute(self, minute: str, zone: str) -> int:
        year, month, day, hour, minutes = map(int, re.findall(r"\d+", minute))
        return self._placed(datetime(year, month, day, hour, minutes), zone)

    def _placed(self, moment: datetime, zone: str = "") -> int:
        if moment.tzinfo:
            return micros(moment)
        for fold in (0, 1):  # the abbreviation tells apart the two halves of a repeated hour
            local = moment.replace(tzinfo=self._zone or timezone.utc, fold=fold)
            if zone in ("", local.tzname()):
                return micros(local)
        return micros(moment.replace(tzinfo=_zone_named(zone)))

    def _spelt_out(self, text: str) -> datetime:
        found = _DAY_AND_MONTH.match(text)
        day_first = self._day_first if self._day_first is not None else day_comes_first([text])
        if found and day_first is None and int(found[1]) != int(found[3]):
            raise InputError(
                f"the date {found[0]} could have its day or its month first. "
                "Give --time-format, such as '%d/%m/%Y %H:%M:%S'."
            )
        if not found and not re.search(r"\d{4}|\d-[A-Za-z]{3}-\d", text):  # dateutil would fill in today's date
            raise ValueError(text)
        zone = re.search(r"(?<=\d )(?:[AP]M )?(?![AP]M$)((?:UTC|GMT)[-+][\d:]+|[A-Z]{3,4})$", text)
        moment = parser.parse(
            text[: zone.start(1)] if zone else text,
            default=datetime(1970, 1, 1),
            dayfirst=bool(found and day_first),
        )
        return _EPOCH + self._placed(moment, zone[1] if zone else "") * _MICROSECOND


def _zone_named(name: str) -> tzinfo:
    name = name.removeprefix("Z ").removesuffix(" UTC")
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if name.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))
    if name.isalpha() and len(name) <= 5:
        raise InputError(
            f"the zone {name} is unknown, or means different times in different places. "
            "Give the zone that the log was written in with --timezone, such as Asia/Kolkata or America/Chicago."
        )
    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(name) from None


def _since_epoch(text: str) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    number = Decimal(text)
    if int(number) in _SPREADSHEET_DAYS or (number > 10**8 and len(number.as_tuple().digits) < 7 and "+" in text):
        raise InputError(f"the time {text!r} looks like a spreadsheet's rounded number. Save the column as dates.")
    for limit, scale in ((10**11, 10**6), (10**14, 10**3), (10**17, 1), (10**20, Decimal("0.001"))):
        if 10**8 < number < limit:  # anything less is a duration or a count
            return int(number * scale)
    raise ValueError(text)
