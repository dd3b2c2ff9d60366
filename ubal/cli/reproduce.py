"""`ubal reproduce`."""

import argparse
import importlib
import inspect
import io
import itertools
import json
import shutil
import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

import ubal
from ubal._support import arguments
from ubal._support.files import check_writable, replacing
from ubal._support.storage import stamp
from ubal.datasets import data_folder, load_mnist

# The module in `experiments` that has its `run` and `claims`; its figure in `plots`; its help.
EXPERIMENTS = {
    "fig2": ("encoder", "fig2", "the paper's Fig. 2 (seconds)"),
    "fig3": ("xor", "fig3", "the paper's Fig. 3 (under a minute)"),
    "lasting": ("lasting", "lasting", "Figs. 2 and 3 without stopping early (minutes)"),
    "generec": ("published", "published", "O'Reilly's 4-2-4 table (seconds)"),
    "bal": ("published", "published", "the published BAL results (seconds)"),
    "atlas": ("atlas", "atlas", "the maps of notebook 09 (minutes)"),
    "settings": ("best_settings", "settings", "the search of notebook 09 (minutes)"),
    "mnist": ("mnist", "accuracies", "notebook 08's runs (about 20 minutes on two cores)"),
    "hidden": ("hidden", "hidden_learning", "notebook 10's (half an hour; needs Fashion-MNIST)"),
    "arm": ("reaching", "arm_errors", "the comparison of notebook 12 (about 4 minutes)"),
    "relatives": ("relatives", "relatives", "notebook 13's runs (about 45 minutes)"),
    "arena": ("arena", "arena", "notebook 14's (half an hour; needs Fashion-MNIST, scikit-learn)"),
    "record": ("record", "accuracies", "notebook 14's record (45 minutes; needs Fashion-MNIST)"),
    "tools": ("tools", "accuracies", "what each tool of that record buys (minutes)"),
    "completion": ("completion", "completion_scores", "notebook 15's (20 minutes; Fashion-MNIST)"),
}


def _experiment(name: str, options: argparse.Namespace) -> tuple[Callable[..., Any], ...]:
    """The functions that compute its table and judge its claims."""
    module = importlib.import_module(f"ubal.experiments.{EXPERIMENTS[name][0]}")
    if name in ("generec", "bal"):
        return partial(module.compare, getattr(module, f"{name.upper()}_ROWS")), module.claims
    needs = inspect.signature(module.run).parameters
    folders = [data_folder(options.data) / "mnist"] if "folder" in needs else []
    folders += [options.fashion] if "fashion" in needs else []
    for folder in folders:
        load_mnist(folder)  # missing or damaged images should stop the command before any work
    return partial(module.run, *folders), module.claims


def _reproduce(options: argparse.Namespace) -> int:
    names = [arguments.choice("each name", name, EXPERIMENTS) for name in options.names]
    sizes = {"seed": arguments.count("--seed", options.seed, least=0)}
    if options.nets is not None:
        sizes["n_nets"] = arguments.count("--nets", options.nets)
    check_writable(options.out)

    import matplotlib.pyplot as plt

    from ubal import plots
    from ubal.experiments.tuning import kept_in

    plt.switch_backend("agg")
    plots.use_style()
    as_recorded = True
    for name, (run, judge) in {name: _experiment(name, options) for name in names}.items():
        unfinished, context = options.out / f".{name}-unfinished", copy_context()
        context.run(kept_in.set, unfinished)
        try:
            table = context.run(run, **sizes)
        except KeyboardInterrupt:
            if unfinished.exists():
                print("ubal: the finished runs are kept; the same command goes on", file=sys.stderr)
            raise
        source = json.dumps(stamp(f"ubal reproduce {name}", **sizes))
        rows = table.assign(ubal_version=ubal.__version__, ubal_seed=options.seed)
        csv = rows.to_csv(index=False, float_format="%.6g")
        written = [_keep(options.out / f"{name}.csv", csv.encode())]
        picture, figure = io.BytesIO(), getattr(plots, EXPERIMENTS[name][1])(table)
        figure.savefig(picture, format="png", dpi=200, metadata={"Source": source})
        plt.close(figure)
        written.append(_keep(options.out / f"{name}.png", picture.getvalue()))
        shutil.rmtree(unfinished, ignore_errors=True)  # so that the next call trains afresh
        claims = judge(table)
        print(f"{name}: wrote {written[0]} and {written[1].name}", *claims, sep="\n", flush=True)
        as_recorded &= all(claim.as_recorded for claim in claims)
    return 0 if as_recorded else 1


def _keep(path: Path, content: bytes) -> Path:
    """Write to `path` or, if a spreadsheet has locked that file, to a new name beside it."""
    try:
        with replacing(path) as file:
            file.write(content)
    except PermissionError:
        names = (path.with_stem(f"{path.stem}-{k}") for k in itertools.count(2))
        path = next(name for name in names if not name.exists())
        path.write_bytes(content)
    return path


def add_to(commands: Any) -> None:
    reproduce = commands.add_parser(
        "reproduce",
        help="run experiments; write NAME.csv and NAME.png; exit with 1 if a verdict changes",
        epilog="names:\n" + "\n".join(f"  {name:11}{row[2]}" for name, row in EXPERIMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    reproduce.add_argument("names", nargs="*", default=["fig2", "fig3"], help="default: fig2 fig3")
    reproduce.add_argument("--out", type=Path, default="results", help="default: results")
    reproduce.add_argument("--nets", type=int, help="nets a point (default: the full size)")
    reproduce.add_argument("--seed", type=int, default=0)
    reproduce.add_argument("--data", type=Path, help="the repository's data folder")
    reproduce.add_argument(
        "--fashion",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="Fashion-MNIST's folder (default: where Debian's dataset-fashion-mnist puts it)",
    )
    reproduce.set_defaults(command=_reproduce)
