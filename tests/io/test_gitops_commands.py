"""`autopilot gitops`, on plans that `autopilot run` made."""

import pandas as pd
import yaml

from autopilot.model import quantities
from tests.support import fleets, manifests
from tests.support.gitops import contents, rendered, resources, sizes, workload, write
from tests.support.prometheus import MIB, History

GIB = 2**30


def test_advice_from_a_usage_file_becomes_ranked_patches(renderers, autopilot, tmp_path):
    times = pd.date_range("2026-03-10", periods=8 * 288, freq="5min", tz="UTC")
    cores = {"api": 2, "big": 16, "cart|<b>": 4}
    usage = {"timestamp": times, "cpu_cores": 0.2, "memory_bytes": 500 * MIB, "memory_request_bytes": GIB}
    frames = [
        pd.DataFrame(usage | {"workload": name, "container": "app", "cpu_request_cores": n})
        for name, n in cores.items()
    ]
    result = autopilot.run("--usage", fleets.write(tmp_path / "usage.parquet", pd.concat(frames)))
    out, stored = tmp_path / "out", contents(autopilot.location)
    objects = [workload("Deployment", name, containers={"app": sizes(n, "1Gi")}) for name, n in cores.items()]
    write(
        out,
        {
            "all.yaml": objects,
            "kustomization.yaml": "resources: [all.yaml]\ncomponents: [new/default/default]",
        },
    )

    assert (
        "nothing to patch" in autopilot("gitops patches", "latest", "--out", out / "new", "--no-advice").out
    )
    assert autopilot("gitops patches", "latest", "--out", out / "new").exit_code == 0
    for (_, name), body in rendered("kustomize", "build", out).items():
        shown = quantities.parse(resources(body)["app"]["requests"]["cpu"])
        assert shown == result.row(name)["planned"]["cpu_request_cores"] < cores[name]
    summary = (out / "new/autopilot-summary.md").read_text()
    assert summary.index("/big") < summary.index(r"/cart\|\<b\>") < summary.index("/api")
    written = contents(out)
    assert autopilot("gitops patches", "latest", "--out", out / "new").exit_code == 0
    assert contents(out) == written
    assert contents(autopilot.location) == stored
    assert "Cannot write" in autopilot("gitops patches", "latest", "--out", out / "all.yaml").err


def test_patches_and_rules_for_a_live_plan(
    renderers, cluster, namespace, serve, plan_live, autopilot, tmp_path
):
    history, objects = History(scrape_seconds=120), []
    modes = {
        "cart": manifests.APPROVE,
        "advised": {},
        "in-git": manifests.APPROVE | {"autopilot/delivery": "git"},
    }
    for name, annotations in modes.items():
        containers = [manifests.container(cpu="1", memory="208Mi")]
        body = manifests.workload(namespace, name, containers=containers, annotations=annotations)
        hpa = manifests.hpa(body, [manifests.utilisation(40)], max_replicas=10, minReplicas=2)
        objects += [body, hpa] * (name != "in-git")
        cluster.roll_out(cluster.create(body))
        if name != "in-git":
            cluster.create(hpa)
        history.workload(namespace, name, n=2, cpu=0.1, memory=200 * MIB)
    result = plan_live(serve(history))
    out = tmp_path / "out"
    write(out, {"all.yaml": objects, "kustomization.yaml": "resources: [all.yaml]\n"})

    def state(name):
        built = rendered("kustomize", "build", out)
        (metric,) = built["HorizontalPodAutoscaler", name]["spec"]["metrics"]
        cpu = resources(built["Deployment", name])["app"]["requests"]["cpu"]
        return cpu, metric["resource"]["target"]["averageUtilization"]

    first = autopilot("gitops patches", result.plan_id, "--out", out)
    assert first.exit_code == 1 and "builds no Deployment in-git" in first.err
    assert "--after-rollout" in first.err
    assert state("cart") == state("advised") == ("500m", 40)
    autopilot("gitops patches", result.plan_id, "--out", out, "--after-rollout")
    assert state("cart") == state("advised") == ("500m", 80)

    scaling = ["/spec/minReplicas", "/spec/maxReplicas", "/spec/metrics/0/resource/target/averageUtilization"]
    text = autopilot("gitops ignore-rules", "--for", "argocd").out
    application = yaml.safe_load(text)["spec"]
    assert "gitops_ignores_sizes: true" in text
    assert application["syncPolicy"] == {"syncOptions": ["RespectIgnoreDifferences=true"]}
    sized, scaled = application["ignoreDifferences"]
    assert [sized[key] for key in ("group", "kind", "namespace", "name")] == [
        "apps",
        "Deployment",
        namespace,
        "cart",
    ]
    assert (
        '.spec.template.spec.containers[]? | select(.name == "app") | .resources'
        in sized["jqPathExpressions"]
    )
    assert (scaled["group"], scaled["jsonPointers"]) == ("autoscaling", scaling)

    kustomization, release = yaml.safe_load_all(autopilot("gitops ignore-rules", "--for", "flux").out)
    assert release["spec"]["driftDetection"] == kustomization["spec"]
    assert [(rule["target"]["name"], rule["paths"]) for rule in kustomization["spec"]["ignore"]] == [
        ("cart", ["/spec/template/spec/containers/0/resources"]),
        ("cart", scaling),
    ]


def test_delivery_by_git_edits_the_file_and_not_the_cluster_and_a_rollback_restores_it(fleet, autopilot):
    start = "# mine\ncart:\n  resources:\n    requests: {cpu: 1, memory: 1Gi}\n    limits: {memory: 2Gi}\n"
    write(autopilot.folder / "repo", {"values.yaml": start})
    values = autopilot.folder / "repo" / "values.yaml"
    fleet.add("cart", policy={"delivery": "git"})
    fleet.add("patched")
    target = {"values": "values.yaml", "resources": "{workload}.resources"}
    fleet.start(git={"folder": "repo", "targets": [target]})
    plan_id = autopilot.run().plan_id
    assert values.read_text() == start

    applied = fleet.apply(plan_id)
    assert (applied.exit_code, fleet.changed()) == (0, ["patched"]), applied.err
    assert yaml.safe_load(values.read_text())["cart"]["resources"] == fleet.resources("patched")
    undone = autopilot("rollback", plan_id, "--yes")
    assert (undone.exit_code, fleet.changed(), values.read_text()) == (0, [], start), undone.err
