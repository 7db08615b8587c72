import os

FULL = bool(os.environ.get("LOCKSTEP_TEST_FULL"))


def pytest_collection_modifyitems(config, items):
    """Leaves the tests that are marked `full` to `./run test --full`."""
    if FULL:
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
    items[:] = [item for item in items if not item.get_closest_marker("full")]
