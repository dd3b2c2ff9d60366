"""A spreadsheet's table as a classification task. Needs the `estimator` extra."""

import csv
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high, mode
from typing import Any

import pandas as pd
from sklearn.preprocessing import MinMaxScaler

from ubal._support import PathLike, arguments
from ubal.core import Task, one_hot

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
MOST_CLASSES, MOST_CATEGORIES, MOST_BYTES = 20, 50, 50_000_000
AS_TYPED = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
DIGITS, SIGN = r"[-+−]|[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)?", r"|%|[A-Z]{0,2}[$£¥₠-⃀]"
NUMBER = r"[-+−]?((\d+|[1-9]\d{0,2}([GROUP'’ ]\d{3})+)([MARK]\d*)?|[MARK]\d+)([eE](-\d+|\+?\d\d?))?"


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `read_table` found. Rows are indexed by their number in the spreadsheet."""

    #: Numbers in their own units. A text column has become one 0/1 column for each value.
    features: pd.DataFrame
    labels: pd.Series
    #: What was left out or changed.
    notes: list[str]
    #: Each row's subject. Without `groups=`, each row is a subject of its own.
    groups: pd.Series
    source: str

    @property
    def baseline(self) -> float:
        """The accuracy of always answering with the commonest class."""
        return float(self.labels.value_counts(normalize=True).max())

    def split(self, seed: int = 0) -> tuple[Task, Task, Task]:
        """Training, validation and test rows: those of 60, 20 and 20% of each class's subjects.

        Features are scaled to 0..1 by the training rows alone. A task's `origin` records the split.
        """
        seed = arguments.count("seed", seed, least=0)
        labels = self.labels.sample(frac=1, random_state=seed)
        groups, rows = self.groups[labels.index], self.features.loc[labels.index]
        # A subject with rows in several classes counts under the one that fewest subjects have.
        rarity = groups.groupby(labels).nunique().rank(method="first")
        rarest = labels.map(rarity).groupby(groups, sort=False).min()
        fifth = (rarest.map(rarest.value_counts()) / 5).round().clip(lower=1)
        part = groups.map((rarest.groupby(rarest).cumcount() // fifth).clip(upper=2))
        scaled = MinMaxScaler(clip=True).fit(rows[part == 2]).transform(rows)
        everything, tasks = Task(scaled, one_hot(labels)), []
        origin: dict[str, Any] = {"source": self.source, "label": labels.name, "notes": self.notes}
        origin |= {"shares": [0.6, 0.2, 0.2], "seed": seed, "groups": groups.name}
        for k, name in enumerate(["test", "validation", "training"]):
            tasks.append(everything[part == k])
            tasks[k].origin = origin | {"part": name, "subjects": groups[part == k].nunique()}
        return tasks[2], tasks[1], tasks[0]

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {n}" for name, n in self.labels.value_counts().items())
        return (
            f"{len(self.labels)} rows, {self.features.shape[1]} features\n"
            f"Rows in each class of {self.labels.name!r}: {counts}\n"
            f"Always guessing the commonest class scores {self.baseline:.1%}"
        ) + "".join(f"\n{note}" for note in self.notes)


def read_table(
    source: PathLike | pd.DataFrame,
    label: str,
    *,
    sep: str | None = None,
    skiprows: int = 0,
    encoding: str = "utf-8-sig",
    decimal: str = "",
    thousands: str = "",
    na_values: Collection[str | float] = (),
    missing: str = "refuse",
    ignore: Collection[str] = (),
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    groups: str | None = None,
    bins: int | None = None,
    rare: str = "refuse",
) -> Table:
    """Read a CSV file of up to 50 MB, or a data frame, whose column `label` holds the classes.

    Start without options. Whatever is unclear raises a ValueError that names the column, the row
    and the option to add. The header is the row that names `label`, after `skiprows` rows.

    `decimal` or `thousands` settles a number such as 1,450. Cells that are empty, or hold "?", "NA"
    or one of `na_values`, are `missing`: "drop" leaves their rows out, and "fill" gives them the
    median. Name columns to `ignore`, to take as `text` (categories), or to keep as `numbers`.
    `groups` names a column of subjects, whose rows a split keeps together. `bins` cuts a measured
    label into classes of equal size. `rare="drop"` leaves out classes of fewer than 3 subjects.
    """
    arguments.choice("decimal", decimal, [mark for mark in ".," if mark != thousands] + [""])
    arguments.choice("missing", missing, ("refuse", "drop", "fill"))
    arguments.choice("rare", rare, ("refuse", "drop"))
    label, skiprows = _tidy(label), arguments.count("skiprows", skiprows, least=0)
    if isinstance(source, pd.DataFrame):
        title, grid = "a frame", pd.DataFrame([[*source], *source.to_numpy(object)], dtype=object)
        sep, top, label = _find_header({",": grid.to_numpy()[skiprows:][:100]}, label, skiprows)
    else:
        title, path = Path(source).name, Path(source).expanduser()
        grid, sep, top, label = _parse(path, label, sep, skiprows, encoding)
    told = {"ignore": ignore, "text": text, "numbers": numbers, "na_values": na_values}
    lists = {k: [*pd.Series([names]).explode().dropna().map(_tidy)] for k, names in told.items()}
    keys = [label] if groups is None else [label, _tidy(groups)]
    reader = _Reader(keys, lists, decimal or ("." if sep == "," else ""), thousands, notes=[])
    cells = reader.complete_rows(reader.under_header(grid, top), missing)
    subjects = cells.index.to_series().rename(None) if groups is None else cells[keys[1]]
    labels = reader.classes(cells[label], subjects, bins, rare)
    cells, subjects = cells.loc[labels.index].drop(columns=keys), subjects[labels.index]
    if (cells := cells.dropna(how="all", axis=1)).empty:
        raise reader.unclear(label, " has no other column to be predicted from")
    features = pd.concat([reader.feature(cells[name], labels, subjects) for name in cells], axis=1)
    reader.note("Rows that repeat an earlier one, and flatter scores", features.duplicated().sum())
    return Table(features, labels, reader.notes, subjects, title)


def _tidy(cell: Any) -> str:
    return "" if pd.isna(cell) else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def _parse(path: Path, label: str, sep: Any, skip: int, encoding: str) -> tuple[Any, str, int, str]:
    """Every cell as text, and what `_find_header` says."""
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path.name} is over {MOST_BYTES // 10**6} MB. Pass a sample of its rows")
    try:
        lines = re.split("(?<=\n)", path.read_text(encoding))
        seps, head = [sep] if sep else ",;\t| ", lines[: skip + 100]
        heads = {s: [*csv.reader(head, delimiter=s, skipinitialspace=True)][skip:] for s in seps}
        sep, top, label = _find_header(heads, label, skip)
        columns = range(2 + max(line.count(sep) for line in lines))
        grid = pd.read_csv(path, sep=sep, names=columns, encoding=encoding, **AS_TYPED)
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding} text ({error}). Pass encoding='cp1252' for Excel's CSV "
            "or encoding='utf-16' for Unicode text. For a workbook, pass pandas.read_excel(path)"
        ) from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise ValueError(f"{path.name} is no table ({error}). Is a quote left open?") from None
    filled = grid[top + 1 :] != ""
    longer = filled.iloc[:, len(heads[sep][top - skip]) :].any(axis=1)
    if longer.equals(filled.any(axis=1)):  # R gives its row names no cell in the header
        grid.iloc[top] = grid.iloc[top].shift(fill_value="")
    elif longer.any():
        raise ValueError(f"Row {longer.idxmax() + 1} has more cells than the header. Mend it")
    return grid, sep, top, label


def _find_header(heads: dict[str, Any], label: str, skip: int) -> tuple[str, int, str]:
    """From the first rows as each separator cuts them: which one, the row, and its `label`."""
    found = []
    for sep, head in heads.items():
        rows = [[c for c in map(_tidy, row) if c and not c.startswith("Unnamed: ")] for row in head]
        usual = median_high([len(row) for row in rows if row][-9:] or [0])
        wide = [k for k, row in enumerate(rows) if len(row) > max(1, usual / 2)]  # not titles
        named = [k for k in wide if label.lower() in map(str.lower, rows[k])]
        if len(wide) > 1:  # a note that names the label is shorter, and a row of data has numbers
            ranked = [(sum(c[0].isdigit() for c in rows[k]), -len(rows[k]), k) for k in named]
            k = min(ranked)[-1] if named else wide[0]
            fit = min(len(rows[k]), usual) if named and sep != " " else 0  # spaces cut any prose
            found.append((fit, sep, k, rows, usual))
    if not found:
        raise ValueError("This is no table: it needs a header, and rows below it")
    _, sep, k, rows, usual = max(found, key=lambda each: (each[0], -each[2]))
    names = [name for name in rows[k] if name.lower() == label.lower()]
    if not names:
        raise ValueError(f"Row {skip + k + 1} has no column {label!r}. It has {rows[k][:30]}")
    if usual in map(len, rows[:k]):
        doubt = f"{label!r} first stands in row {skip + k + 1}, below other full rows"
        raise ValueError(f"{doubt}. Pass skiprows={skip + k} if that row is the header")
    return sep, skip + k, label if label in names else names[0]


def _readings(cells: pd.Series, unit: str = "") -> pd.DataFrame:
    """Each cell's number if "." is the decimal mark, and if "," is. NaN where it is none."""
    sign, readings = re.compile(f"^([-−]?){re.escape(unit)} ?| ?{re.escape(unit)}$"), {}
    bare = {c: sign.sub(r"\1", c) if unit else c for c in cells.dropna().tolist() if sign.search(c)}
    for mark, group in (".,", ",."):
        fits = re.compile(NUMBER.replace("MARK", mark).replace("GROUP", group)).fullmatch
        plain = str.maketrans(mark + "−", ".-", group + "'’ ")
        readings[mark] = {cell: float(n.translate(plain)) for cell, n in bare.items() if fits(n)}
    return pd.DataFrame({mark: cells.map(readings[mark]) for mark in readings}, dtype=float)


@dataclass
class _Reader:
    """The steps from cells to features, with what the user has told and is to be told."""

    keys: list[str]  # the label, and the column of subjects if there is one
    told: dict[str, list[str]]
    decimal: str
    thousands: str
    notes: list[str]

    def note(self, what: str, which: Any) -> None:
        self.notes += [f"{what}: {which}."] if which else []

    def add(self, option: str, *names: Any) -> str:
        return f"{option}={[*self.told[option], *names]}"

    def unclear(self, name: Any, problem: str, *mends: Any) -> ValueError:
        ignore = "" if name in self.keys else f"{self.add('ignore', name)} to leave the column out"
        advice = ", or ".join(filter(None, [*mends, ignore]))
        message = f"Column {name!r}{problem}." + f" Pass {advice}." * bool(advice)
        return ValueError("\n".join([message, *self.notes]))

    def under_header(self, grid: pd.DataFrame, top: int) -> pd.DataFrame:
        grid = grid[top:].map(_tidy).astype(object).set_axis(grid.index[top:] + 1)
        grid = grid.mask(grid == "").dropna(how="all").dropna(how="all", axis=1).rename_axis("row")
        header = grid.iloc[0].fillna("").str.replace(r"^Unnamed: \d+$", "", regex=True)
        cells = grid.set_axis([name or f"column {k + 1}" for k, name in header.items()], axis=1)[1:]
        for twice in cells.columns[cells.columns.duplicated()]:
            raise ValueError(f"The header, row {top + 1}, has {twice!r} twice. Rename one")
        first, wanted = cells.iloc[:, 0], [*self.keys, *self.told["numbers"], *self.told["text"]]
        for name in wanted + self.told["ignore"]:
            arguments.choice("a column that an option names", name, list(cells))
        if not header.iloc[0] and first.dropna().is_unique and first.name not in wanted:
            self.note("Left out as row names, having no header", cells.pop(first.name).name)
        return cells[[c for c in cells if c in self.keys or c not in self.told["ignore"]]]

    def complete_rows(self, cells: pd.DataFrame, missing: str) -> pd.DataFrame:
        gaps = cells.isna() | cells.isin(self.told["na_values"])
        if codes := [*_readings(pd.Series(self.told["na_values"]))["."].dropna()]:
            gaps |= cells.apply(lambda column: _readings(column).isin(codes).any(axis=1))
        na = (cells == "NA") & ~gaps & (cells.nunique() > 1)
        words = [c for c in cells if na[c].any() and not cells[c].str.match(r"\W*\d").any()]
        if missing == "refuse" or len(words) == na.any().sum():  # or numbers show what NA means
            for name in (name for name in words if name not in self.told["text"]):
                category = f"{self.add('text', name)} if that is a category"
                gap = f"{self.add('na_values', 'NA')}, missing='fill' if it marks a gap"
                raise self.unclear(name, f", row {na[name].idxmax()} holds 'NA'", category, gap)
        gaps |= cells.isin(MISSING) & ~(na & cells.columns.isin(self.told["text"]))
        cells, gaps = cells.mask(gaps), gaps.loc[:, ~gaps.all() | gaps.columns.isin(self.keys)]
        n_gaps, n_rows = gaps.sum(), gaps.any(axis=1).sum()
        name = self.keys[0] if n_gaps[self.keys[0]] and missing == "refuse" else n_gaps.idxmax()
        sparse = n_gaps[name] > (len(cells) - 1 if name in self.keys else len(cells) / 2)
        if n_rows and missing == "refuse" or sparse and missing == "drop":
            problem = f", row {gaps[name].idxmax()} has no value ({n_gaps[name]} of {len(cells)})"
            ways = f"missing='drop' to lose all rows with gaps ({n_rows})", "missing='fill'"
            raise self.unclear(name, problem, *([] if sparse else ways))
        lost = gaps[self.keys if missing == "fill" else gaps.columns].any(axis=1)
        self.note("Rows left out for a missing value", lost.sum())
        self.note("Missing values filled in", gaps[~lost].to_numpy().sum())
        return cells[~lost]

    def numbers_or_text(self, cells: pd.Series, asked: bool, group: Any = None) -> pd.Series:
        name, known = cells.name, cells.dropna()
        unit = mode([re.sub(DIGITS, "", cell).strip() for cell in known[:50]] or [""])
        readings = _readings(cells, unit)
        fitting = readings.loc[:, readings.count() == len(known)]
        if not fitting.empty and (asked or re.fullmatch(SIGN, unit)):
            self.note(f"Read without {unit!r}", unit and name)
            return self.one_reading(cells, fitting).rename(name)
        priced = not fitting.empty and (known.nunique() > 10 or re.fullmatch("[A-Z]{3}", unit))
        if not (asked or priced or known.str.match(r"\W*\d").any()):
            return self.spelled_alike(cells)
        odd = known[readings[readings.count().idxmax()].isna()] if fitting.empty else known
        few = odd.nunique() <= 5 and len(odd) < len(known) / 2
        problem = f", row {odd.index[0]} holds {odd.iloc[0][:50]!r}: not a number. Mend any slip"
        strip = not fitting.empty and f"{self.add('numbers', name)} to read it without {unit!r}"
        gap = few and f"{self.add('na_values', *odd.unique())}, missing='fill' if it marks a gap"
        text = name not in self.keys and f"{self.add('text', name)} for categories"
        raise self.unclear(name, problem, priced and group, strip, gap, text)

    def one_reading(self, cells: pd.Series, fitting: pd.DataFrame) -> pd.Series:
        """Where both marks fit, as in 1,450, the user must say which is meant."""
        for row in fitting.index[fitting.max(axis=1) > fitting.min(axis=1)][:1]:
            mark, other = ".," if "." in cells[row] else ",."
            if mark in (self.thousands, self.decimal):
                return fitting[other if mark == self.thousands else mark]
            small, large = fitting.loc[row, [mark, other]]
            ways = f"thousands={mark!r} if it is {large:g}", f"decimal={mark!r} if it is {small:g}"
            raise self.unclear(cells.name, f", row {row}: {cells[row]!r} is ambiguous", *ways)
        return fitting.iloc[:, 0]

    def spelled_alike(self, cells: pd.Series) -> pd.Series:
        name, forms = cells.name, cells.dropna().drop_duplicates()
        for _, twins in forms[forms.str.lower().duplicated(keep=False)].groupby(forms.str.lower()):
            both = " but ".join(f"{form!r} in row {row}" for row, form in twins[:2].items())
            raise self.unclear(name, f" has {both}. Spell them alike", self.add("text", name))
        return cells

    def classes(self, cells: pd.Series, subjects: pd.Series, bins: Any, rare: str) -> pd.Series:
        name, labels, as_text = cells.name, cells, cells.name in self.told["text"]
        if bins is not None:
            values, bins = self.numbers_or_text(cells, True), arguments.count("bins", bins, least=2)
            labels = pd.qcut(values, bins, duplicates="drop").astype(str)
        elif not as_text and cells.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0)?").all():
            labels = cells.astype(float).astype(int)
        elif not as_text:
            self.spelled_alike(cells)
        few = subjects.groupby(labels).transform("nunique") < 3  # one for each part of a split
        enough = labels[~few].nunique() > 1
        measured = bins is None and not as_text and cells.str.match(r"\W*\d").mean() > 0.5
        if measured and (labels.nunique() > MOST_CLASSES or few.mean() > 0.5):
            each = enough and f"{self.add('text', name)}, rare='drop' if each is a class"
            problem = f" looks like a measurement, with {labels.nunique()} different numbers"
            raise self.unclear(name, problem, "bins=3 to cut it into three classes", each)
        if not enough:
            raise self.unclear(name, " must hold at least 2 classes, of 3 rows or subjects each")
        if few.any() and rare == "refuse":
            problem = f", row {few.idxmax()} has the class {cells[few.idxmax()]!r}, with under 3"
            drop = f"rare='drop' to lose the rows of such classes ({few.sum()})"
            raise self.unclear(name, f"{problem} rows or subjects to split. Mend any slip", drop)
        self.note("Rows left out as their class is too rare", few.sum())
        return labels[~few]

    def feature(self, cells: pd.Series, labels: pd.Series, subjects: pd.Series) -> pd.DataFrame:
        name, asked = cells.name, cells.name in self.told["text"] + self.told["numbers"]
        repeats = cells.nunique() <= len(cells) / 2 and cells.groupby(labels).nunique().min() > 2
        group = repeats and len(self.keys) == 1 and f"groups={name!r} if it names subjects"
        values = cells if name in self.told["text"] else self.numbers_or_text(cells, asked, group)
        if not asked and (doubt := _doubt(values, labels, subjects)):
            keep = self.add("text" if values.dtype == object else "numbers", name)
            raise self.unclear(name, f" looks like {doubt}", group, f"{keep} to learn from it")
        if values.dtype != object:
            return values.fillna(values.median()).to_frame()
        columns = pd.get_dummies(values.fillna("missing"), name, "=", dtype=float)
        return columns.iloc[:, 1:] if columns.shape[1] == 2 else columns


def _doubt(values: pd.Series, labels: pd.Series, subjects: pd.Series) -> str | None:
    """How a column may give the class away without telling anything, if it may."""
    known, n = values.dropna(), values.nunique()
    if labels.groupby(known).nunique().max() == 1 and subjects.groupby(known).nunique().mean() >= 2:
        return "a subject's id or a copy of the label: each of its values has only one class"
    if values.dtype == object:
        return "names or free text" if n > min(MOST_CATEGORIES, 0.9 * len(values)) else None
    if n > 5 and (known.is_monotonic_increasing or known.is_monotonic_decreasing):
        return "an id or a time, as it follows the order of the rows"
    dense = known.is_unique and (known % 1 == 0).all() and known.max() - known.min() < 1.5 * n
    called_id = re.search(r"(\b|_)(id|Id|ID)$|[a-z]I[dD]$", str(values.name))
    return "an id" if called_id or dense and (n > 50 or known.min() <= 1) else None
