"""A second kind of lake, made as analysts work in pandas: CSV beside Parquet, up to three steps a table, new names
that keep nothing of the old, and sources that move on. It shares no derivation with lakes.py.

python benchmarks/inference/sandboxes.py FOLDER [SEED]
"""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lakes import Table
from roots import real_tables

_START = 1_750_000_000
_WORDS = "north iron lake stone amber fox mill ridge oak swift delta crown pearl vale birch hawk".split()
_KEYS = {"patient_no", "clinic", "device", "visit_no", "tailnum", "carrier"}


def _phrases(rng, rows, words):
    return [" ".join(parts).title() for parts in rng.choice(_WORDS, (rows, words))]


def _hospital(rng):
    people, clinics, devices, visits = (int(rng.integers(n, 4 * n)) for n in (900, 20, 100, 8_000))
    numbers, codes = 10_000 + rng.permutation(3 * people)[:people], [f"CL-{n:03}" for n in range(clinics)]

    def times(rows, unit, span):
        return pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, span, rows), unit)

    def gappy(values):
        return pd.Series(values).where(rng.random(len(values)) > 0.1)

    patients = {"patient_no": numbers, "full_name": _phrases(rng, people, 3), "born": times(people, "D", 700)}
    patients |= {"sex": rng.choice(list("FM"), people), "weight": gappy(rng.normal(75, 12, people).round(1))}
    yield pd.DataFrame(patients | {"phone": [f"+44 {n}" for n in rng.integers(10**8, 10**9, people)]})
    yield pd.DataFrame({"clinic": codes, "town": _phrases(rng, clinics, 2), "beds": rng.integers(5, 400, clinics)})
    makers = {"maker": rng.choice(_WORDS, devices), "list_price": rng.gamma(3, 200, devices).round(2)}
    yield pd.DataFrame({"device": range(1, devices + 1), **makers})
    for first in (1, visits + 1, 2 * visits + 1):
        rows = {"visit_no": range(first, first + visits), "patient_no": rng.choice(numbers, visits)}
        rows |= {"clinic": rng.choice(codes, visits), "seen_at": times(visits, "min", 500_000)}
        rows |= {"outcome": gappy(rng.choice(["Home", "Ward", "Referred"], visits))}
        yield pd.DataFrame(rows | {"minutes": rng.poisson(25, visits), "bill": rng.gamma(2, 90, visits).round(2)})
    rows = {"device": rng.integers(1, devices + 1, visits), "at": times(visits, "s", 10**7)}
    readings = pd.DataFrame(rows | {"reading": rng.normal(size=visits), "alarm": rng.random(visits) < 0.1})
    yield pd.concat([readings, readings.sample(frac=0.15, random_state=rng)])  # delivered twice
    for _ in range(6):
        size = int(rng.integers(30, 3_000))
        rows = {"id": range(1, size + 1), "date": pd.date_range("2023-01-01", periods=size)}
        yield pd.DataFrame(rows | {"clinic": rng.choice(codes, size), "total": rng.poisson(40, size)})


class Notebook:
    """A table being worked on. Each step says whether it applied."""

    def __init__(self, rng, name, tables):
        self.rng, self.tables, self.rows = rng, tables, tables[name].copy()
        self.sources = {column: {(name, column)} for column in self.rows}

    def pick(self, options, count=1):
        options = list(options)
        return [options[n] for n in self.rng.permutation(len(options))[:count]]

    def of(self, kinds):
        return [name for name in self.rows if self.rows[name].dtype.kind in kinds]

    def put(self, name, values, *operands, first=False):
        self.sources[name] = set().union(*(self.sources[operand] for operand in operands))
        self.rows = self.rows.assign(**{name: values})
        self.rows = self.rows[sorted(self.rows, key=lambda other: first and other != name)]

    def keep(self, rows):
        before, self.rows = len(self.rows), rows
        return len(rows) < before

    def copy(self):
        return True

    def query(self):
        values = self.rows[self.pick(self.rows)[0]]
        value = values.iloc[self.rng.integers(len(values))]
        return self.keep(self.rows[values >= value if values.dtype.kind in "ifM" else values == value])

    def sample(self):
        count = min(self.pick((25, 100, 1_000, 5_000))[0], len(self.rows) // 2)
        return self.keep(self.pick((self.rows.head(count), self.rows.sample(count, random_state=self.rng)))[0])

    def clean(self):
        return self.keep(self.rows.drop_duplicates()) or self.keep(self.rows.dropna())

    def latest(self):
        return self.keep(self.rows.drop_duplicates(self.pick(self.of("iO")) or None, keep="last"))

    def select(self):
        self.rows = self.rows[self.pick(self.rows, self.rng.integers(3, 8))]
        return True

    def drop(self):
        self.rows = self.rows.drop(columns=self.pick(self.rows, self.rng.integers(1, 3)))
        return self.rows.shape[1] > 2

    def rename(self):
        styles = (lambda name: name.title().replace("_", ""), lambda name: name[:3] + name[-1], "field".__add__)
        [style] = self.pick((*styles, lambda name: "_".join(self.pick(_WORDS, 2))))
        names = {name: style(name) for name in self.pick(self.rows, self.pick((2, 99))[0])}
        self.rows = self.rows.rename(columns=names)
        self.sources = {names.get(name, name): sources for name, sources in self.sources.items()}
        return True

    def merge(self):
        keys = sorted(_KEYS & set(self.rows))
        options = [(k, name) for k in keys for name, t in self.tables.items() if k in t and t[k].is_unique]
        for key, name in self.pick(options):
            other = self.tables[name]
            if (new := [c for c in other if c not in self.rows]) and other[key].dtype == self.rows[key].dtype:
                sides = self.rows, other[[key, *new]].dropna(subset=key)
                how, order = self.pick((("left", 1), ("inner", 1), ("inner", -1)))[0]
                self.rows = pd.merge(*sides[::order], on=key, how=how)
                self.sources |= {column: {(name, column)} for column in new}
                return self.rows[new].notna().any(axis=1).mean() > 0.3
        return False

    def concat(self):
        before = len(self.rows)
        alike = [name for name, table in self.tables.items() if table.dtypes.equals(self.rows.dtypes)]
        for name in self.pick(alike, 4):
            if self.rows.merge(self.tables[name].head(2_000)).empty:
                self.rows = pd.concat([self.rows, self.tables[name]], ignore_index=True)
                self.sources = {column: self.sources[column] | {(name, column)} for column in self.rows}
        return len(self.rows) > before

    def summarise(self):
        keys = self.pick((c for c in self.of("iO") if 2 < self.rows[c].nunique() < len(self.rows) / 4), 2)
        keys = keys[: self.rng.integers(1, 3)]
        measures = self.pick((c for c in self.of("if") if c not in {*keys, *_KEYS}), self.rng.integers(1, 3))
        if not keys or not measures or "records" in keys:
            return False
        forms = self.pick((("total", "sum"), ("avg", "mean"), ("peak", "max"), ("typical", "median")), 2)
        wanted = {f"{word}_{name}"[: self.pick((7, 99))[0]]: (name, how) for name in measures for word, how in forms}
        if wanted.keys() & {*keys}:
            return False
        self.rows = self.rows.groupby(keys).agg(**wanted, records=(keys[0], "size")).reset_index()
        self.sources |= {name: self.sources[measure] for name, (measure, _) in wanted.items()} | {"records": set()}
        return True

    def convert(self):
        for name in (names := self.pick(self.of("iMO"), 2)):
            values = self.rows[name]
            if values.dtype.kind == "M":
                self.put(name, values.dt.strftime(self.pick(("%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M"))[0]), name)
            else:
                text = values.astype(str).where(values.notna())
                self.put(name, self.pick((text.str.upper(), text.str.lower() + " "))[0], name)
        return bool(names)

    def patch(self):
        for name in (names := self.pick(self.of("f"))):
            self.put(name, self.rows[name].fillna(0) if self.rows[name].hasnans else self.rows[name].round(), name)
        return bool(names)

    def anonymise(self):
        for name in (names := self.pick(c for c in self.of("iO") if self.rows[c].nunique() > len(self.rows) / 20)):
            length, [new] = self.pick((12, 16, 40))[0], self.pick((name, "token"))
            tokens = self.rows[name].map(lambda v, n=length: hashlib.sha1(f"salt{v}".encode()).hexdigest()[:n])
            self.put(new, tokens, name, first=True)
            self.rows = self.rows if new == name else self.rows.drop(columns=name)
        return bool(names)

    def enrich(self):
        if len(names := self.pick(self.of("if"), 2)) < 2:
            return False
        a, b = (self.rows[name] for name in names)
        options = [("combined", a + b, *names), ("gross", a * 1.2, names[0]), ("batch", "b7")]
        options += [("band", pd.cut(a, 4, labels=list("WXYZ")).astype(object), names[0])] if a.nunique() > 9 else []
        self.put(*self.pick([*options, ("row_id", np.arange(len(a)))])[0])
        return True


_FIRST = (
    "copy query query query sample sample clean latest select drop rename merge merge merge concat concat summarise "
    "summarise convert patch anonymise enrich"
).split()
_LATER = "query select drop rename rename merge convert anonymise enrich summarise".split()


def _moved_on(rng, rows):
    """A source as it is now, and as it was when it was read."""
    if rng.random() < 0.8:
        return rows, rows
    if rng.random() < 0.6:
        return rows, rows.iloc[: int(len(rows) * rng.uniform(0.85, 0.99))]
    name = rng.choice(rows.columns[1:])
    others = rows[name].shift(7, fill_value=rows[name].iloc[0]).bfill()
    return rows.assign(**{name: rows[name].where(rng.random(len(rows)) > 0.04, others)}), rows


def make_sandbox(seed, size=100):
    rng, lake, tables = np.random.default_rng([seed, 2]), {}, {}
    real = [rows for kind, rows in real_tables(rng) if len(rows) < 40_000 and (kind == "planes" or rng.random() < 0.4)]
    names = iter(f"s{seed}_{number:03}" for number in rng.permutation(size))
    for rows, name in zip([*_hospital(rng), *real], names, strict=False):
        now, tables[name] = _moved_on(rng, rows.reset_index(drop=True))
        lake[name] = Table(now, _START + 3_600 * len(lake), (), set(), set())
    for name in names:
        while name not in lake:
            work = Notebook(rng, parent := str(rng.choice(list(tables))), tables)
            steps = (*work.pick(_FIRST), *work.pick(_LATER, rng.choice(3, p=(0.5, 0.35, 0.15))))
            if all(getattr(work, s)() and 12 <= len(work.rows) < 10**5 and work.rows.columns.is_unique for s in steps):
                links = {(*source, column) for column in work.rows for source in work.sources[column]}
                if parent in (parents := {link[0] for link in links}):
                    tables[name] = work.rows.reset_index(drop=True)
                    lake[name] = Table(tables[name], _START + 3_600 * len(lake), steps, parents, links)
    return lake


def write_sandbox(lake, folder):
    for number, (name, table) in enumerate(lake.items()):
        file = Path(folder, name, "export.csv" if number % 3 == 0 else "data.parquet")
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".csv":
            table.rows.to_csv(file, index=number % 4 == 0)
        else:
            table.rows.to_parquet(file)
        os.utime(file, (table.created,) * 2)


if __name__ == "__main__":
    write_sandbox(make_sandbox(int(sys.argv[2]) if sys.argv[2:] else 1), sys.argv[1])
