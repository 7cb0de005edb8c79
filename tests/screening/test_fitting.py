import numpy as np
import pandas as pd
import pytest

from deltaks.errors import InputError
from deltaks.screening import Regressor, assign, describe, estimator, fit, screen
from deltaks.screening.estimators import MODELS, OWN_DESCRIPTORS, TeacherStudent, export
from deltaks.screening.evaluation import grouped_folds, score
from deltaks.screening.learning import portable, storage


@pytest.mark.parametrize("name", [name for name in MODELS if name != "median"])
def test_every_model_learns_and_survives_a_file(name, measured, tmp_path):
    x, y = describe(assign(measured.formula), OWN_DESCRIPTORS.get(name, "site")), measured.y.to_numpy()
    test = np.arange(len(y)) % 5 == 0
    pipeline = estimator(name, **({"epochs": 40} if "epochs" in MODELS[name].build().get_params() else {}))
    predicted = pipeline.fit(x[~test], y[~test]).predict(x[test])
    assert score(y[test], predicted)["r2"] > 0.7
    scaling, stored = export(name, pipeline)
    storage.write(tmp_path / "m", "test", stored.header, stored.arrays)
    restored = portable.Stored(*storage.read(tmp_path / "m", "test"))
    np.testing.assert_allclose(restored.predict(scaling(x[test])), predicted, atol=1e-5)


def test_pseudo_labels_teach_the_student(measured):
    x = describe(assign(measured.formula), "site").assign(structure=measured.y)
    labels = measured.y.where(np.arange(len(x)) % 12 == 0)
    pair = TeacherStudent(estimator("lasso"), estimator("extra-trees"), ["structure"], list(x)[:-1]).fit(
        x, labels
    )
    assert score(measured.y, pair.predict(x.drop(columns="structure")))["mae"] < 0.02


def test_groups_and_compositions_stay_in_one_fold():
    keys = assign(["CsPbI3", "I6Pb2Cs2", "CsSnI3", "CsGeI3", "BaTiO3", "SrTiO3"]).keys()
    folds = grouped_folds([keys, ["a", "b", "b", None, None, "c"]], 4)
    assert len(set(folds[:3])) == 1 and len(set(folds)) == 4


def test_fit_save_and_screen(measured, tmp_path):
    table = measured.astype(object)
    table.loc[0, "y"], table.loc[1, "formula"], table.loc[2, "y"] = "", "BaTi03", "about 3"
    result = fit(table, "Y", ["lasso", "kernel-ridge"], features=["heat"], compare=["ong"])
    assert result.models.model.iloc[-1] == "median" and result.models.mae[0] < 0.02
    assert [bool(cause) for cause in result.rows.left_out[:4]] == [True, True, True, False]
    assert result.columns.pruned.str.startswith("follows").any()
    result.model.save(tmp_path / "m.safetensors")
    new = pd.DataFrame({"formula": [measured.formula[0], "Cs2AgLaCl6"], "heat": measured.heat[0]})
    screened = screen(new, [tmp_path / "m.safetensors"])
    assert screened.y_predicted[0] == pytest.approx(measured.y[0], abs=0.05)
    assert np.isnan(screened.y_predicted[1]) and "never saw La" in screened.note[1]
    with pytest.raises(InputError, match="heat"):
        screen(new[["formula"]], [result.model])


def test_outliers_are_reported_and_kept(measured):
    rows = fit(measured.assign(y=measured.y.mask(measured.index == 7, 99)), "y", ["svr"], compare=()).rows
    assert rows.index[rows.outlier].tolist() == [7] and rows.left_out[7] == ""


def test_files_that_are_no_model_are_refused(tmp_path, monkeypatch):
    (tmp_path / "junk").write_bytes(b"\x80\x04junk")
    with pytest.raises(InputError, match="not a model"):
        Regressor.load(tmp_path / "junk")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 99)
        storage.write(tmp_path / "later", "regressor", {}, {"a": np.zeros(1)})
    with pytest.raises(InputError, match="newer"):
        Regressor.load(tmp_path / "later")


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_a_feature_may_have_any_name(measured, model):
    result = fit(
        measured.rename(columns={"heat": "a [Å], <x>: y"}),
        "y",
        [model],
        features=["a [Å], <x>: y"],
        folds=2,
        compare=(),
    )
    assert "a [Å], <x>: y" in result.model.columns and result.models.model[0] == model
