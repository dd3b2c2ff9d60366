"""Finished jobs on disk, each in a file named by all that its result depends on."""

from pathlib import Path

import numpy as np

from ubal._support import PathLike, storage
from ubal._support.version import source_digest
from ubal.rules._purity import Reach
from ubal.training.jobs import Job
from ubal.training.runs import Result
from ubal.training.study import Study


def files_for(jobs: list[Job], checkpoint: PathLike) -> dict[Job, Path]:
    import joblib

    folder = Path(checkpoint).expanduser()
    folder.mkdir(parents=True, exist_ok=True)

    def shared(study: Study) -> str:
        tests = [(data.x, data.y, *how) for data, *how in study.tests.values()]
        rest = study.settings(None), study.pauses, study.keep_nets
        measures = Reach("measure", study.watched.measures).fingerprint()
        return joblib.hash((source_digest("**/*.py"), tests, study.start, repr(rest), measures))

    def own(job: Job) -> str:
        _, rules, init_sds = zip(*job.settings)
        # A compiled program is all that its rules mean, unless a measure asks them for answers.
        as_text = rules if not job.machine or job.study.watched.measures else ()
        texts = [Reach("self", rule).fingerprint() for rule in as_text]
        return joblib.hash((studies[job.study], job.machine, texts, init_sds, job.nets))

    studies = {study: shared(study) for study in {job.study for job in jobs}}
    return {job: folder / f"{own(job)}.npz" for job in jobs}


def write(path: Path, result: Result) -> None:
    storage.write(path, **storage.pack_nets(result))


def read(path: Path) -> Result:
    """Nothing for a file that is missing or damaged, so that its job is done again."""
    try:
        with path.open("rb") as file:
            return storage.unpack_nets(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (OSError, NotImplementedError, *storage.DAMAGE):
        return {}
