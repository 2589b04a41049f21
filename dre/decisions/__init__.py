"""From weights to decisions: scores, training and prediction intervals."""

from dre.decisions.conformal import prediction_intervals
from dre.decisions.estimate import estimate_from_predictions
from dre.decisions.fitting import fit_weighted
from dre.decisions.gains import TargetRows
from dre.decisions.labels import infer_task
from dre.decisions.metrics import METRICS, Metric, row_scores, score
from dre.decisions.noise import paired_gain
from dre.decisions.performance import estimate_performance
from dre.decisions.predictions import Predictions
from dre.decisions.results import Estimate, LabelCheck
from dre.decisions.suspicions import label_notes
from dre.decisions.training import Choice, choose_training
from dre.decisions.weighted import ImportanceWeighted

__all__ = [
    "METRICS",
    "Choice",
    "Estimate",
    "ImportanceWeighted",
    "LabelCheck",
    "Metric",
    "Predictions",
    "TargetRows",
    "choose_training",
    "estimate_from_predictions",
    "estimate_performance",
    "fit_weighted",
    "infer_task",
    "label_notes",
    "paired_gain",
    "prediction_intervals",
    "row_scores",
    "score",
]
