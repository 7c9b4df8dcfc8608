"""Search for hyperparameters on a Dask cluster, through joblib's backend.

Each fit is small and independent, so a search spreads over as many machines as there are. This
starts two worker processes on this machine, unless it is given a scheduler's address.
"""

import argparse

import joblib
from dask.distributed import Client, LocalCluster
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

import tinygrad_nn as tn

GRID = {
    "hidden_layer_sizes": [(32,), (64, 32)],
    "activation": ["relu", "tanh", "gelu"],
    "alpha": [1e-4, 1e-1],
}


def search(grid=GRID, samples=None):
    """Cross-validate every setting, wherever joblib's active backend runs things."""
    x, y = load_digits(return_X_y=True)
    net = tn.MLPClassifier(learning_rate_init=0.01, tol=1e-3, random_state=0)
    return GridSearchCV(net, grid, cv=3, error_score="raise").fit(x[:samples] / 16, y[:samples])


def local_cluster():
    """Two worker processes, which only this machine can reach."""
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main(cluster, **settings):
    """The same search on `cluster`, or on the scheduler at that address."""
    with Client(cluster), joblib.parallel_config(backend="dask", n_jobs=-1):
        found = search(**settings)
    print(f"best of {len(found.cv_results_['params'])}: {found.best_params_}")
    print(f"cross-validated accuracy {found.best_score_:.1%}")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", nargs="?", help="its workers need tinygrad_nn installed")
    if address := parser.parse_args().scheduler:
        main(address)
    else:
        with local_cluster() as cluster:
            main(cluster)
