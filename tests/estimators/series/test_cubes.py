"""Arrays and datasets of xarray that have a dimension of time."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from panels import INDICATORS, countries
from series import framed, sensors

import spectrank as sr

GAPPY, WHOLE = sensors(120, 3)
STATIONS = xr.DataArray(framed(GAPPY), dims=["when", "station"], name="heat", attrs={"unit": "K"})
STATIONS = STATIONS.assign_coords(height=("station", [1.0, 5.0, 9.0]))


def test_an_array_of_stations_is_filled_as_its_frame_is():
    expected = STATIONS.copy(data=sr.TimeSeriesImputer().fit_transform(framed(GAPPY)))
    imputer = sr.TimeSeriesImputer()
    xr.testing.assert_identical(imputer.fit_transform(STATIONS), expected)
    xr.testing.assert_identical(imputer.transform(STATIONS.T), expected.T)
    low, high = imputer.transform_interval(STATIONS)
    assert ((low <= expected) & (expected <= high)).all()
    assert imputer.sample(STATIONS, 2)[1].notnull().all()
    assert imputer.applies(STATIONS).dims == STATIONS.dims


def test_a_dataset_and_a_cube_are_filled_as_their_panel_is():
    panel = countries()[0]
    expected = sr.TimeSeriesImputer("year", "country").fit_transform(panel)
    dataset, expected = (x.set_index(["year", "country"]).to_xarray() for x in (panel, expected))
    dataset["area"] = ("country", np.append(np.nan, np.arange(15.0)))
    filled = sr.TimeSeriesImputer().fit_transform(dataset)
    xr.testing.assert_allclose(filled[INDICATORS], expected)
    xr.testing.assert_identical(filled.area, dataset.area)
    cube = sr.TimeSeriesImputer().fit_transform(dataset[INDICATORS].to_dataarray())
    xr.testing.assert_allclose(cube, expected.to_dataarray())


def test_weights_and_masks_are_matched_by_their_labels():
    imputer = sr.TimeSeriesImputer().fit(STATIONS)
    weights = xr.DataArray([1.0, 1.0, 0.0], {"station": ["s2", "s1", "s0"]})
    refilled = imputer.transform(STATIONS, cell_weight=weights)
    hidden = STATIONS.where(STATIONS.station != "s0")
    assert_allclose(refilled, imputer.transform(hidden))
    filled = imputer.transform(STATIONS, where=STATIONS.station == "s1")
    assert filled.isnull().any("when").values.tolist() == [True, False, True]


@pytest.mark.parametrize("wrap", [lambda x: x, xr.DataArray.to_dataset], ids=["array", "dataset"])
def test_absent_times_are_added(wrap):
    filled = sr.TimeSeriesImputer(add_rows=True).fit_transform(
        wrap(STATIONS.drop_isel(when=[7, 8]))
    )
    assert filled.when.equals(STATIONS.when)
    assert not filled.to_dataframe().heat.isna().any()


def test_a_dimension_of_time_is_needed():
    plain = xr.DataArray(GAPPY, dims=["step", "station"])
    with pytest.raises(ValueError, match="none of the dimensions 'step', 'station' is a time"):
        sr.TimeSeriesImputer().fit(plain)
    assert sr.TimeSeriesImputer("step").fit(plain).uses_time_


def test_a_tensor_with_a_time_follows_its_series_through_empty_hours():
    whole = np.stack([1000 + 8 * sensors(200, 3)[1], 0.01 * sensors(200, 3, seed=1)[1]], axis=2)
    rng = np.random.default_rng(0)
    gaps = np.repeat(rng.random((50, 3, 2)) < 0.1, 4, axis=0)
    gaps[[60, 61, 150]] = True
    cube = xr.DataArray(np.where(gaps, np.nan, whole), dims=["time", "site", "variable"])
    imputer = sr.TensorImputer()
    errors = (imputer.fit_transform(cube).values - whole) / whole.std(axis=(0, 1))
    plain = (cube.interpolate_na("time").values - whole) / whole.std(axis=(0, 1))
    assert (np.nanstd(errors, (0, 1), where=gaps) < np.nanstd(plain, (0, 1), where=gaps)).all()
    assert errors[[60, 61, 150]].std() < 1.1 * plain[[60, 61, 150]].std()
    assert imputer.is_determined(cube).all()
    low, high = imputer.transform_interval(cube)
    assert 0.75 < np.mean(((low <= whole) & (whole <= high)).values[gaps]) < 1
