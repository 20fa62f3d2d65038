import importlib.util

import pytest

if not (importlib.util.find_spec("av") and importlib.util.find_spec("cv2")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    from tests.recordings import make_recording

    made = make_recording(tmp_path_factory.mktemp("recording") / "video.mp4", seconds=150, seed=3)
    made.write_log()
    (made.path.parent / "README.md").write_text("Tidy up")
    return made


@pytest.fixture(scope="session")
def scanned(recording):
    from data_prep.video.reader import Video
    from data_prep.video.scan import scan

    return scan(Video(recording.path))
