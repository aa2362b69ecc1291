import signal


def pytest_addoption(parser):
    text = "run every clause on every broken subject of the gallery, and not on a sample"
    parser.addoption("--whole-gallery", action="store_true", help=text)


def pytest_configure():
    # A job that a shell starts in the background ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
