import gc
import itertools
import os
from contextlib import ExitStack, contextmanager

import google.auth
import pytest
from hypothesis import settings

from tests.support import bigquery as bigquery_stand_in
from tests.support import browser, kubernetes, prometheus, s3, warehouses
from tests.support.delivery import Scene
from tests.support.processes import ROOT, MissingServerError, free_port, program
from tests.support.product import Autopilot

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@contextmanager
def _needing_a_server():
    try:
        yield
    except MissingServerError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


@pytest.fixture(autouse=True, scope="session")
def _away_from_real_settings(tmp_path_factory):
    """No test may find the developer's own cluster, config or warehouse."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AUTOPILOT_CONFIG", "AUTOPILOT_WAREHOUSE", "KUBERNETES_SERVICE_HOST"):
            patch.delenv(name, raising=False)
        for name in [name for name in os.environ if name.startswith("AIRFLOW_CONN_")]:
            patch.delenv(name)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_METADATA_ENDPOINT", f"http://127.0.0.1:{free_port()}")
        patch.setenv("KUBECONFIG", str(tmp_path_factory.mktemp("home") / "no-kubeconfig"))
        yield


@pytest.fixture(autouse=True, scope="session")
def _away_from_google(tmp_path_factory):
    """The search for default credentials would end at a cloud's metadata server."""

    def refuse(*_, **__):
        raise google.auth.exceptions.DefaultCredentialsError("tests have no default credentials")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(google.auth, "default", refuse)
        # In a child process, a missing file ends the search at its first step.
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path_factory.mktemp("google") / "no-key"))
        yield


@pytest.fixture(autouse=True, scope="session")
def _without_repeated_work(tmp_path_factory):
    # Each full collection would walk all that the imports have made.
    gc.freeze()
    with warehouses.copied_from_one(tmp_path_factory.mktemp("empty-tables")):
        yield


def _uses_bigquery(item):
    """As a fixture, or as the parameter of a fixture that then asks for it."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return "bigquery" in [*item.fixturenames, *(p for p in parameters if isinstance(p, str))]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker. So do all the files that need ZetaSQL, which is slow to start."""
    # The DAGs' tests fill a worker by themselves.
    analysed = {item.path for item in items if _uses_bigquery(item) and item.path.stem != "test_dags"}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("zetasql" if item.path in analysed else item.path.stem))
    # The longest groups start first and the shortest last, so that the workers end together.
    items.sort(
        key=lambda item: (
            item.path.stem != "test_dags",
            item.path not in analysed,
            item.path.parent.name == "core",
        )
    )


@pytest.fixture(scope="session")
def bigquery(tmp_path_factory):
    with _needing_a_server(), bigquery_stand_in.serving(tmp_path_factory.mktemp("bigquery")) as running:
        yield running
        running.check_dialect()


@pytest.fixture(autouse=True)
def _in_bigquerys_dialect(request):
    stand_in = request.getfixturevalue("bigquery") if _uses_bigquery(request.node) else None
    yield
    if stand_in:
        stand_in.check_dialect()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with _needing_a_server(), kubernetes.serving(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


@pytest.fixture(scope="session")
def s3_settings(tmp_path_factory):
    with _needing_a_server(), s3.serving(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    """For one module only: Playwright keeps an event loop running, which would trip other tests' asyncio."""
    with _needing_a_server(), browser.launched() as running:
        yield running


@pytest.fixture
def namespace(cluster):
    yield (name := cluster.namespace())
    # Their controller would go on visiting each of them every second.
    cluster.api.send("DELETE", f"/apis/autoscaling/v2/namespaces/{name}/horizontalpodautoscalers")


@pytest.fixture
def serve(tmp_path):
    """Starts a Prometheus that holds a history, and gives its URL."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def start(history, *flags):
            folder = tmp_path / f"prometheus-{next(numbers)}"
            with _needing_a_server():
                prometheus.backfill(folder, history)
                return stack.enter_context(prometheus.serving(folder, *flags))

        yield start


@pytest.fixture(scope="session")
def installed():
    """Skips a test whose programs are missing."""

    def require(*names):
        with _needing_a_server():
            list(map(program, names))

    return require


@pytest.fixture(scope="session")
def renderers():
    with _needing_a_server():
        program("helm"), program("kustomize")


@pytest.fixture
def autopilot(tmp_path):
    return Autopilot(tmp_path)


@pytest.fixture
def plan_live(autopilot, cluster, namespace):
    """Runs on the test's namespace, with no more rights than deploy/read-role.yaml gives."""

    def run(url, *arguments):
        return autopilot.run(
            "--prometheus", url, "--kubeconfig", cluster.kubeconfig("reader"), "-n", namespace, *arguments
        )

    return run


@pytest.fixture
def fleet(cluster, namespace, serve, autopilot):
    return Scene(cluster, namespace, serve, autopilot)


@pytest.fixture(scope="session")
def traces():
    folder = ROOT.parent / "shared" / "traces"
    if not folder.is_dir():
        pytest.skip("the public traces are not in ../shared/traces")
    return folder
