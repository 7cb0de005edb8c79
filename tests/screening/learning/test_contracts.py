import pytest
from sklearn.utils.estimator_checks import check_estimator

from deltaks.errors import InputError
from deltaks.screening.learning.gaussian_process import GaussianProcess
from deltaks.screening.learning.kernel_machines import KernelRidgeCV, ScaledSVR
from deltaks.screening.learning.neural import NeuralRegressor
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.preparation import Prepare


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [Prepare(), KernelRidgeCV(), ScaledSVR(), GaussianProcess(), NeuralRegressor(epochs=15)],
    ids=repr,
)
def test_scikit_learn_s_checks(model):
    assert {check["status"] for check in check_estimator(model)} <= {"passed", "skipped"}


def test_an_unknown_form_is_refused_and_not_taken_for_another():
    with pytest.raises(InputError, match="needs a newer deltaks"):
        Stored({"form": "symbolic"}, {}).predict([[0.0]])
