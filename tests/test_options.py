"""No option is ignored, and "no copies" is said only of what was compared."""

import pytest

from cliptrace import BatchError, MediaError, UsageError
from cliptrace.monitor import Monitor


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, "default runs on the CPU only"),
        ({"device": "cuda", "method": "value-position"}, "CPU only"),
        ({"fusion": "max"}, "for method words, not default"),
        ({"fusion_weights": (0, 1, 1)}, "for method words, not default"),
        ({"fusion_weights": (0, 1, 1), "method": "words"}, "for fusion logistic, not average"),
    ],
)
def test_an_option_of_another_method_is_refused(stocked, originals, options, message):
    with pytest.raises(UsageError, match=message):
        stocked.search(originals, **options)


def test_a_file_without_the_medium_is_not_called_clean(stocked, originals):
    with pytest.raises(BatchError, match=r"song\.wav: it has no picture, so nothing could be"):
        stocked.search(originals / "song.wav", media="video")
    outcomes = stocked.search_each(originals, media="audio")
    assert [outcome.status for outcome in outcomes] == ["searched", "skipped", "searched"]


def test_an_index_without_the_medium_says_so(fresh, originals):
    fresh.add(originals / "mute.mkv")
    with pytest.raises(BatchError, match="no reference has sound"):
        fresh.search(originals / "song.wav")
    assert fresh.search(originals / "film.mkv") == []


def test_a_monitor_with_nothing_to_compare_sums_up_and_fails(fresh, originals):
    fresh.add(originals / "mute.mkv")
    events = iter(Monitor(originals / "song.wav", fresh.path))
    assert next(events).airings == 0
    with pytest.raises(MediaError, match="no reference has sound"):
        next(events)
