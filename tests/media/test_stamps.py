import ctypes
import sys
from types import SimpleNamespace

from cliptrace.files import inputs


def test_the_stamp_on_posix_is_the_one_that_indexes_hold():
    status = SimpleNamespace(st_size=1, st_mtime_ns=2, st_ctime_ns=3)
    assert inputs.stamp_of(status, "a") == "1:2:3"


def test_on_windows_the_stamp_follows_the_time_of_change_and_not_of_creation(tmp_path, monkeypatch):
    times = iter([7, 7, 8, 0, 0])

    def ask(handle, kind, info, size):
        assert (kind, size) == (0, 40)
        info[3] = next(times)
        return 1

    kernel = SimpleNamespace(GetFileInformationByHandleEx=ask)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(get_osfhandle=int))
    monkeypatch.setattr(inputs, "sys", SimpleNamespace(platform="win32"))
    (path := tmp_path / "a.wav").touch()
    stamps = [inputs.find(path)[0].stamp for _ in range(5)]
    assert stamps[0] == stamps[1]
    assert len(set(stamps)) == 4
