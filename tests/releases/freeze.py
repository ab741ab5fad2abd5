"""Record this version's documented interface, examples and models. Run it once for each release."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import joblib
from sklearn.pipeline import make_pipeline

import spectrank as sr
from spectrank.storage.records import ESTIMATORS, RECORDS

sys.path.insert(0, str(Path(__file__).parents[1]))
import documented
import manuals
import released_interface as interface
import released_models as models

# The first release has every estimator under every penalty. Later ones need fewer such pairs.
LEFT_OUT = {
    f"{estimator}-{penalty}"
    for estimator in ("log", "tensor", "tasks")
    for penalty in ("elastic-net", "berhu", "ksupport", "hypentropy", "entropy")
}

folder = Path(__file__).resolve().parent / sr.__version__
folder.mkdir()
fitted, answers = {}, {}
for case, (make, _) in models.CASES.items():
    if case in LEFT_OUT:
        continue
    fitted[case] = make()
    sr.save(fitted[case], folder / f"{case}.npz")
    asked = models.answers(case, sr.load(folder / f"{case}.npz"))
    answers[case] = {name: values.tolist() for name, values in asked.items()}
lines = (f"{json.dumps(case)}: {json.dumps(asked)}" for case, asked in answers.items())
(folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
(folder / "records.txt").write_text("\n".join(sorted([*ESTIMATORS, *RECORDS])) + "\n")
joblib.dump(fitted, folder / "estimators.joblib", compress=9)
pipeline = make_pipeline(fitted["table-mixtures"]).set_output(transform="pandas")
joblib.dump(pipeline, folder / "pipeline.joblib", compress=9)

pages = documented.user_pages(manuals.ROOT)
(folder / "examples.txt").write_text("\n".join(documented.examples(pages)) + "\n", "utf-8")
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    parts = {
        "python": documented.python_lines(interface.python_lines(), pages),
        "command": interface.command_lines(),  # `--help` documents every option.
        "json": documented.json_lines(interface.json_lines(), pages),
    }
    for part, lines in parts.items():
        (folder / f"{part}.txt").write_text("\n".join(sorted(set(lines))) + "\n")
