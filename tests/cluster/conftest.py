import pytest


@pytest.fixture(scope="module")
def client():
    """Of two worker processes."""
    from spectrank.cluster.clients import local_cluster

    with local_cluster(2) as client:
        yield client
