"""What one would use instead of dre. Each takes the source and the target, and returns the source's weights."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def _encoded(source, target):
    """Both samples as one matrix of standardised numbers and indicators, and which rows are the target."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(max_categories=30, sparse_output=False)
    encoder = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=levels)
    x = encoder.fit_transform(pd.concat([source, target]))
    return x, np.arange(len(x)) >= len(source)


def densratio(method):
    def weigh(source, target):
        from densratio import densratio

        x, is_target = _encoded(source, target)
        return densratio(x[is_target], x[~is_target], method=method, verbose=False).compute_density_ratio(x[~is_target])

    return weigh


def skada_densities(source, target):
    from skada import DensityReweightAdapter

    x, is_target = _encoded(source, target)
    adapter = DensityReweightAdapter(KernelDensity(bandwidth="scott"))
    return adapter.fit_transform(x, sample_domain=np.where(is_target, -2, 1))[1]["sample_weight"][~is_target]


def logistic(source, target):
    x, is_target = _encoded(source, target)
    model = LogisticRegressionCV(scoring="neg_log_loss", max_iter=500).fit(x, is_target)
    return np.exp(model.decision_function(x[~is_target]))


def boosting(source, target):
    x, is_target = _encoded(source, target)
    model = HistGradientBoostingClassifier(max_iter=300, max_leaf_nodes=8, early_stopping=True, random_state=0)
    return np.exp(cross_val_predict(model, x, is_target, cv=FOLDS, method="decision_function")[~is_target])


def boosted_lightgbm(source, target):
    x = pd.concat([source, target], ignore_index=True).set_axis([f"f{j}" for j in range(source.shape[1])], axis=1)
    x, is_target = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category")), x.index >= len(source)
    folds, log_odds = list(FOLDS.split(x, is_target)), np.empty(len(x))
    fitted = lightgbm.cv(
        {"objective": "binary", "num_leaves": 8, "verbose": -1, "seed": 0},
        lightgbm.Dataset(x, is_target),
        num_boost_round=300,
        folds=folds,
        callbacks=[lightgbm.early_stopping(10, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    for booster, (_, held) in zip(fitted.boosters, folds, strict=True):
        log_odds[held] = booster.predict(x.iloc[held], num_iteration=fitted.best_iteration, raw_score=True)
    return np.exp(log_odds[~is_target])


PEERS = {
    "densratio-ulsif": densratio("uLSIF"),
    "densratio-kliep": densratio("KLIEP"),
    "skada-kde": skada_densities,
    "sklearn-logistic": logistic,
    "sklearn-boosting": boosting,
    "lightgbm": boosted_lightgbm,
}
