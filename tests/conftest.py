import signal
from collections import Counter


def pytest_addoption(parser):
    text = "take every subject of the gallery where the tests otherwise take a sample"
    parser.addoption("--whole-gallery", action="store_true", help=text)


def pytest_configure(config):
    text = "sampled(n): without --whole-gallery, only one in n of the test's cases runs"
    config.addinivalue_line("markers", text)
    # A job that a shell starts in the background ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--whole-gallery") or config.getoption("keyword"):
        return
    seen, kept, left = Counter(), [], []
    for item in items:
        mark, test = item.get_closest_marker("sampled"), item.nodeid.partition("[")[0]
        (left if mark and seen[test] % mark.args[0] else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left)
    items[:] = kept
