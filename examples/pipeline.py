"""Recalibrate a support vector machine inside a pipeline, and cross-validate it all."""

import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skcal import RecalibratedClassifier
from skcal.model_selection import utility_calibration_scorer

wine = load_wine(as_frame=True)
X, y = wine.data, wine.target_names[wine.target]

# The scaler is inside the wrapper, so each fold's margins come from rows it never saw.
model = RecalibratedClassifier(make_pipeline(StandardScaler(), SVC()))
scoring = {"loss": "neg_log_loss", "uc": utility_calibration_scorer()}
print(pd.DataFrame(cross_validate(model, X, y, scoring=scoring, cv=3)).round(3))

model.set_output(transform="pandas").fit(X, y)
print(model.transform(X.iloc[::60]).round(3))
