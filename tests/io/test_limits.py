"""Each limit in docs/limits.md, at its real value, in a process with little memory."""

import gzip
import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autopilot.clients import kubernetes
from autopilot.model import config
from autopilot.model.errors import AutopilotError
from tests.support import capped
from tests.support.proxy import proxy

MIB, GIB = 2**20, 2**30
IMPORTS = """
from autopilot.clients import duck
from autopilot.clients.kubernetes import Kubernetes
from autopilot.clients.prometheus import Prometheus
from autopilot.gitops import clones, documents, folders, manifests
from autopilot.horizontal import manifests as hpas
from autopilot.model import config, git, inventory, mapping
from autopilot.sources import files, loads, manifest_files

def annotate(value):
    key = inventory.ContainerKey("default", "shop", "Deployment", "cart", "app")
    policy = config.load().policy_columns(key, {"autopilot/max-memory": value})
    raise config.InputError(policy["policy_error"])

# Each thread's stack and buffers count, so the cap would otherwise depend on the machine's cores.
duck.connect = lambda connect=duck.connect: connect().execute("SET threads = 2")
"""
USAGE = "files.UsageFile(path, 'default', mapping.UsageColumns())"
HEADER = b"timestamp,workload,cpu_cores,memory_bytes\n"


@pytest.fixture(scope="module")
def refused():
    with capped.process(IMPORTS, room_bytes=768 * MIB) as evaluate:
        with pytest.raises(MemoryError):
            evaluate(f"bytearray({GIB})")

        def check(expression, says, **names):
            with pytest.raises(AutopilotError, match=re.escape(says)):
                evaluate(expression, **names)

        yield check


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


def sparse(path, n_bytes, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(n_bytes)
    return path


def packed(piece, n_mib):
    """A gzip file may be several, end to end."""
    return gzip.compress(piece * (MIB // len(piece))) * n_mib


@pytest.mark.parametrize(
    ("reading", "n_bytes", "says"),
    [
        (USAGE, 8 * GIB + 1, "is over 8 GiB"),
        ("loads.read(path)", 8 * GIB + 1, "is over 8 GiB"),
        (USAGE, 2 * GIB, "a line of over 1 MiB"),
        ("config.load(path)", 2 * GIB, "is over 1 MiB"),
        ("manifest_files.read(path)", 2 * GIB, "is over 8 MiB"),
        ("folders.Folder(path.parent, '').read(path.name)", 2 * GIB, "is over 128 MiB"),
    ],
)
def test_a_large_file(refused, path, reading, n_bytes, says):
    refused(reading, says, path=sparse(path, n_bytes, HEADER))


def test_a_config_that_never_ends(refused):
    refused("config.load(path)", "is over 1 MiB", path=Path("/dev/zero"))


def test_a_large_file_on_a_branch(refused, tmp_path):
    def git(*words, stdin=None):
        done = subprocess.run(["git", *words], cwd=tmp_path, input=stdin, capture_output=True, check=True)
        return done.stdout.decode().strip()

    git("init")
    blob = git("hash-object", "-w", sparse(tmp_path / "values.yaml", 128 * MIB + 1))
    tree = git("mktree", stdin=f"100644 blob {blob}\tvalues.yaml\n".encode())
    reading = "clones.Tree(clones.Clone(path, git.GitSettings(folder=path)), tree).read('values.yaml')"
    refused(reading, "is over 128 MiB", path=tmp_path, tree=tree)


def test_gzip_that_unpacks_to_gibibytes(refused, path):
    path.write_bytes(gzip.compress(HEADER) + packed(b"2026-03-02T00:00:00Z,cart,1,1\n", 4096))
    refused(USAGE, "over 250 times its size", path=path)


def repeat(path, group, times, **options):
    with pq.ParquetWriter(path, group.schema, compression="zstd", **options) as writer:
        for _ in range(times):
            writer.write_table(group, row_group_size=len(group))


def test_parquet_that_unpacks_to_far_more(refused, path):
    repeat(path, pa.table({"workload": ["x" * MIB]}), 100, use_dictionary=False, write_statistics=False)
    refused(USAGE, "over 250 times its size", path=path)


@pytest.mark.parametrize(
    ("n_groups", "says"), [(70, "over 250 times its size"), (1001, "over 1,000,000,000 rows")]
)
def test_parquet_with_endless_equal_rows(refused, path, n_groups, says):
    # Writing them all would take long, so the footer names one group many times.
    footers = []
    group = pa.table({"workload": pa.nulls(1_000_000, pa.int8())})
    pq.write_table(group, path, metadata_collector=footers)
    pq.write_metadata(group.schema, path, footers * n_groups)
    refused(USAGE, says, path=path)


def test_too_many_series_in_a_file(refused, path):
    columns = "DATE '2026-03-02' AS timestamp, range::INTEGER AS workload, 1 AS cpu_cores, 1 AS memory_bytes"
    duckdb.sql(f"SELECT {columns} FROM range(5_000_001)").write_parquet(str(path))
    refused(USAGE, "over 5,000,000 series", path=path)


def aliases(first, form):
    """Each line repeats the one before it ten times."""
    lines = [f"a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * 10) for n in range(12)]
    return "\n".join([f"a0: &a0 {first}", *lines])


DEEP, REPEATS = "nested over 100 levels deep", "aliases repeat over 250,000 values"
YAML = {
    "brackets": ("a: " + "[" * 200, DEEP),
    "indents": ("".join(f"{' ' * n}a:\n" for n in range(101)), DEEP),
    "a chain of aliases": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
        DEEP,
    ),
    "aliases of aliases": (aliases("x", "[%s]"), REPEATS),
    "merges of merges": (aliases("{k: v}", "{<<: [%s]}"), REPEATS),
    "aliases of a long text": (f"a: &a {'x' * 20_000}\nb: [{'*a,' * 1300}]", REPEATS),
    "a loop": ("a: &a {<<: *a}", REPEATS),
}


@pytest.mark.parametrize("shape", YAML)
@pytest.mark.parametrize(
    "reading",
    ["config.load(path)", "manifest_files.read(path)", "documents.Document(text)", "manifests.load(text)"],
)
def test_yaml(refused, path, reading, shape):
    text, says = YAML[shape]
    path.write_text(text)
    refused(reading, says, path=path, text=text)


def test_yaml_within_the_limits_loads(path):
    path.write_text("defaults: &usual {mode: approve}\nrules: [{<<: *usual, match: {workload: cart}}]")
    assert config.load(path).rules[0].mode == "approve"


def test_a_deep_annotation_on_an_hpa(refused):
    metadata = {"name": "web", "annotations": {"autoscaling.alpha.kubernetes.io/metrics": "[" * 200_000}}
    body = {"apiVersion": "autoscaling/v1", "metadata": metadata, "spec": {}}
    refused("hpas.read(body)", "web cannot be read: it is nested too deeply", body=body)


@pytest.mark.parametrize("value", [YAML["aliases of aliases"][0], "[" * 200_000, "1e999999999Gi"], ids=len)
def test_an_owners_annotation_is_never_read_as_yaml(refused, value):
    refused("annotate(value)", "is not a quantity", value=value)


@contextmanager
def answering(intercept, *headers):
    """Gives a cluster whose API server and Prometheus both answer so."""
    with proxy(None, intercept, reply_headers=headers) as server:
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url}}],
        }
        yield config.ClusterSettings(kubeconfig_text=json.dumps(kubeconfig), prometheus={"url": server.url})


ASKING = ["Prometheus(cluster).samples('up', range(1))", "Kubernetes(cluster).list_all('/api/v1/pods')"]


@pytest.mark.parametrize("asking", ASKING)
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_large_reply(refused, asking, is_packed):
    reply = (200, packed(b" ", 4096)) if is_packed else (200, b"", 256 * MIB + 1)
    with answering(lambda _: reply, *[("Content-Encoding", "gzip")] * is_packed) as cluster:
        refused(asking, "sent a reply of over 256 MiB", cluster=cluster)


@pytest.mark.parametrize("asking", ASKING)
def test_a_deep_reply(refused, asking):
    with answering(lambda _: (200, b'{"data":' + b"[" * MIB)) as cluster:
        refused(asking, "complete answer", cluster=cluster)


@pytest.mark.parametrize(
    ("asking", "series", "envelope"),
    [
        ("samples('up', range(1))", b'{"metric":{},"values":[]}', b'{"result":[%s]}'),
        ("series(['up'], range(1))", b"{}", b"[%s]"),
        ("label_values('pod', ['up'], range(1))", b'"web"', b"[%s]"),
    ],
)
def test_too_many_series_in_a_reply(refused, asking, series, envelope):
    body = b'{"status":"success","data":%s}' % (envelope % b",".join([series] * 500_002))
    with answering(lambda _: (200, body)) as cluster:
        refused(f"Prometheus(cluster).{asking}", "over 500,000 series", cluster=cluster)


def test_a_list_that_never_ends(refused):
    page = json.dumps({"metadata": {"continue": "more"}, "items": [{}] * 100_000}).encode()
    with answering(lambda _: (200, page)) as cluster:
        refused(ASKING[1], "over 1,000,000 objects at /api/v1/pods", cluster=cluster)


def test_a_reply_that_is_cut_short_is_asked_for_again_unless_to_a_write():
    replies = [(200, b"{", 2), (200, b"{}"), (200, b"{", 2), (200, b"{}")]
    with answering(lambda _: replies.pop(0)) as cluster:
        client = kubernetes.Kubernetes(cluster)
        assert client.get("/api") == {}
        with pytest.raises(AutopilotError, match="No complete answer"):
            client.create("/api", {})
    assert len(replies) == 1
