"""The stored names of what several estimators hold."""

ANY_FIT = {"penalty": "penalty_", "validation_rmse": "validation_rmse_", "result": "result_"}
INPUTS = {
    "feature_names": "feature_names_in_",
    "n_features": "n_features_in_",
    "column_labels": "column_labels_",
}
MATRIX_FIT = ANY_FIT | INPUTS | {"max_rank": "max_rank_"}
