"""Periods of whole days follow the local clock, and those of months and years the calendar."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import smoothaccessor as sa
from smoothaccessor.containers.binding import bind


def cycle_on(times, period, time_unit="D"):
    binding = bind(sa.Spline(period=period), [times], time_unit)
    return pickle.loads(pickle.dumps(binding.smoother.period)), binding.encode([times])


def assert_same_phase(cycle, x, labels):
    """Rows with the same label lie whole turns apart, and each label has a phase of its own."""
    turns = pd.Series(cycle.uniform(x) / cycle.length)
    apart = turns - turns.groupby(np.asarray(labels)).transform("first")
    assert_allclose(apart, apart.round(), rtol=0, atol=1e-10)
    assert ((turns - turns[0] + 1e-9) % 1).round(7).nunique() == len(set(labels))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("time_unit", ["D", "7min"])
def test_days_follow_the_local_clock(zone, time_unit):
    times = pd.date_range("2020-02-01", "2022-02-01", freq="30min", tz="UTC").tz_convert(zone)
    times = times[np.random.default_rng(0).permutation(len(times))]
    cycle, x = cycle_on(times, "7D", time_unit)
    local = (times.tz_localize(None) - times.min().tz_convert(None)) / pd.Timedelta(1, "D") * cycle.length / 7
    assert_allclose(cycle.uniform(x), local, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_date_has_one_phase_in_every_year(zone):
    times = pd.date_range("1896", "1906", freq="12h").tz_localize(zone)
    cycle, x = cycle_on(times, "1Y")
    assert_same_phase(cycle, x, times.strftime("%m%d%H"))
    is_usual = ~np.isin(times.strftime("%m%d"), ["0228", "0229"])[:-1]
    assert_allclose(np.diff(cycle.uniform(x))[is_usual], 0.5)


@pytest.mark.parametrize(("period", "months"), [("1M", 1), ("1Q", 3), ("6M", 6), ("2Y", 24)])
def test_months_start_at_the_same_phases(period, months):
    times = pd.date_range("1995", periods=200, freq="MS")
    assert_same_phase(*cycle_on(times, period), np.arange(200) % months)
    cycle, x = cycle_on(pd.date_range("2019", "2022", freq="5h"), period)
    assert (np.diff(cycle.uniform(x)) > 0).all()


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap", "julian", "standard"])
def test_other_calendars(calendar):
    days = xr.date_range("1497", periods=3000, calendar=calendar, use_cftime=True)
    assert_same_phase(*cycle_on(days, "1Y"), days.strftime("%m%d"))
    months = xr.date_range("1570", periods=300, freq="MS", calendar=calendar, use_cftime=True)
    assert_same_phase(*cycle_on(months, "1Q"), np.arange(300) % 3)


def test_other_periods_need_no_clock():
    days = pd.date_range("2020", periods=9)
    for times, period in [
        (days, "1D"),
        (days.tz_localize("UTC"), "1D"),
        (days.tz_localize("Europe/Paris"), "25h"),
        (days - days[0], "1Y"),
    ]:
        assert cycle_on(times, period)[0].clock is None


def test_a_predictor_has_the_cycles_that_a_user_would_name():
    times = pd.date_range("2020", periods=400, tz="Europe/Paris")
    binding = bind(sa.Spline(), [times], "h")
    for own in binding.predictors[0].calendar:
        named, x = cycle_on(times, own.label, "h")
        assert own.length == named.length
        assert_array_equal(own.uniform(x), named.uniform(x))
