"""Any smoother as a scikit-learn regressor."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from .accessors.methods import Smooth
from .containers.groups import as_list
from .options import check_names
from .smoothers.base import Smoother
from .smoothers.mars.mars import Mars
from .smoothers.settings import suggestion

_PREFIX = "smoother__"


class SmoothRegressor(RegressorMixin, BaseEstimator):
    """A smoother with scikit-learn's `fit` and `predict`, for pipelines and searches.

    Unlike the accessor, it predicts beyond the range of the data, as scikit-learn expects. A DataFrame keeps
    its dtypes, so times and factors work as they do there.

    Parameters
    ----------
    smoother
        By default `Mars()`. Its settings are the parameters `smoother__<name>`.
    by
        A column of X, or a list of them, by name or position. Each group gets a fit of its own to the other
        columns, and a group that `fit` did not see gives NaN.

    Attributes
    ----------
    model_
        The fitted `Model`.

    See Also
    --------
    smoothaccessor.Model : What `model_` can tell.

    Examples
    --------
    >>> from smoothaccessor.sklearn import SmoothRegressor
    >>> regressor = SmoothRegressor(sa.Polynomial()).set_params(smoother__degree=2)
    >>> regressor.fit([[0], [1], [2], [3]], [0, 1, 4, 9]).predict([[5]]).round(6).tolist()
    [25.0]
    """

    def __init__(self, smoother: Smoother | None = None, by: Any = None) -> None:
        self.smoother = smoother
        self.by = by

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the smoother.

        Parameters
        ----------
        X
            An array or DataFrame, with a column for each predictor and each key of `by`.
        y
            A finite number for each row.
        weights
            Precisions. There is no `sample_weight`, which would have to count repeated rows.

        Returns
        -------
        SmoothRegressor
            This one.

        See Also
        --------
        predict

        Examples
        --------
        >>> SmoothRegressor(sa.Polynomial()).fit([[0], [1], [2]], [1, 3, 4]).model_.summary()["n"].tolist()
        [3]
        """
        predictors = self._predictors(X, reset=True)
        if y is None:
            raise ValueError("SmoothRegressor requires y to be passed, but the target y is None.")
        target = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), warn=True)
        if len(target) != len(predictors):
            raise ValueError(
                f"X has {len(predictors)} rows, but y has {len(target)}. Give one y for each row."
            )
        keys = [] if self.by is None else [self._column(predictors, key) for key in as_list(self.by)]
        y_name = "y"
        while y_name in predictors:
            y_name += "_"
        self.model_ = Smooth(predictors.assign(**{y_name: target})).fit(
            self._smoother,
            y_name,
            x=[name for name in predictors if name not in keys],
            by=keys or None,
            weights=None if weights is None else np.asarray(weights),
        )
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Evaluate the fit, beyond the range of the data too.

        Parameters
        ----------
        X
            With the columns that `fit` had.

        Returns
        -------
        ndarray
            A value for each row.

        See Also
        --------
        fit

        Examples
        --------
        >>> SmoothRegressor(sa.Polynomial()).fit([[0], [1], [2]], [1, 3, 5]).predict([[4]]).round(6).tolist()
        [9.0]
        """
        check_is_fitted(self)
        return self.model_.predict(self._predictors(X, reset=False), extrapolate=True).to_numpy(copy=True)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        settings = fields(self._smoother) if deep and isinstance(self._smoother, Smoother) else ()
        return {"smoother": self.smoother, "by": self.by} | {
            _PREFIX + each.name: getattr(self._smoother, each.name) for each in settings
        }

    def set_params(self, **params: Any) -> Self:
        self.smoother = params.pop("smoother", self.smoother)
        self.by = params.pop("by", self.by)
        current = self.get_params()
        check_names(params, current, "SmoothRegressor")
        if changes := {
            name.removeprefix(_PREFIX): value for name, value in params.items() if value is not current[name]
        }:
            self.smoother = replace(self._smoother, **changes)
        return self

    @property
    def _smoother(self) -> Smoother:
        return Mars() if self.smoother is None else self.smoother

    @staticmethod
    def _column(predictors: pd.DataFrame, key: Any) -> str:
        names = list(predictors)
        if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
            return names[key]
        if key not in names:
            raise KeyError(f"by names {key!r}, but X has the columns {names}.{suggestion(key, names)}")
        return key

    def _predictors(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X.reset_index(drop=True)
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64))
        names = getattr(self, "feature_names_in_", [f"x{number}" for number in range(self.n_features_in_)])
        return frame.set_axis(names, axis=1)
