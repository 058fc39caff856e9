"""Fit, export, and predict in a process that does not import skcal.

Usage: python examples/serving.py

It needs the ``onnx`` extra. The serving side needs only ONNX Runtime and NumPy for the
graph, and only SQLite for the table.
"""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

from skcal import RecalibratedClassifier, SplineScaling
from skcal.export import to_onnx, to_table

SERVER = """
import json, sqlite3, sys
import numpy as np
from onnxruntime import InferenceSession

session = InferenceSession("model.onnx")
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
proba = session.run(["probabilities"], {"X": np.load("rows.npy")})[0]
print(f"ONNX Runtime, P({classes[1]}):", proba[:, 1].round(4))

rows = sqlite3.connect("scores.db").execute(
    "SELECT probability FROM scored JOIN calibration"
    " ON score >= lower AND score < upper ORDER BY id"
)
print("SQLite:", np.ravel(rows.fetchall()).round(4))
print("skcal imported:", "skcal" in sys.modules)
"""

data = load_breast_cancer()
X, new_X, y, _ = train_test_split(
    data.data, data.target_names[data.target], test_size=5, random_state=0
)
model = RecalibratedClassifier(GaussianNB(), SplineScaling()).fit(X, y)
print("skcal:", model.predict_proba(new_X)[:, 1].round(4))

with TemporaryDirectory() as name:
    folder = Path(name)
    onnx.save(to_onnx(model, X), folder / "model.onnx")
    np.save(folder / "rows.npy", new_X)
    # The table maps scores that the model has already written to the database.
    scored = pd.DataFrame({"score": model.estimator_.predict_proba(new_X)[:, 1]})
    with closing(sqlite3.connect(folder / "scores.db")) as database:
        to_table(model.calibrator_).to_sql("calibration", database, index=False)
        scored.to_sql("scored", database, index_label="id")
    print(subprocess.check_output([sys.executable, "-c", SERVER], cwd=name, text=True))
