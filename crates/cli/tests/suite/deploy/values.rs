//! What the chart's values make of its manifests.

use std::collections::BTreeMap;

use memsweep_testkit::needs;
use serde_json::{Value, json};

use super::release::manifests;
use super::{each, in_repository, text, tool};
use crate::project::{Project, finish};

struct Rendered(Vec<Value>);

impl Rendered {
    fn new(values: &Value) -> Self {
        Self(manifests(&Project::new(), "CHART", values))
    }

    /// The object whose name begins so, after the release's.
    fn get(&self, kind: &str, name: &str) -> &Value {
        let is_named = |object: &Value| {
            text(&object["metadata"]["name"]).starts_with(&format!("memsweep{name}"))
        };
        let found = self.0.iter().find(|object| object["kind"] == kind && is_named(object));
        found.unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// Each pod or pod template, by component.
    fn pods(&self) -> BTreeMap<String, &Value> {
        let pods = self.0.iter().filter_map(|object| {
            if object["kind"] == "Pod" { Some(object) } else { object.pointer("/spec/template") }
        });
        let component =
            |pod: &Value| text(&pod["metadata"]["labels"]["app.kubernetes.io/component"]);
        pods.map(|pod| (component(pod), pod)).collect()
    }

    /// Who may reach a port of the coordinator: one list of peers for each rule, and null for anyone.
    fn peers(&self, port: &str) -> Vec<&Value> {
        let rules = each(&self.get("NetworkPolicy", "-coordinator")["spec"]["ingress"]);
        rules.filter(|rule| rule["ports"][0]["port"] == port).map(|rule| &rule["from"]).collect()
    }
}

fn named<'a>(list: &'a Value, name: &str) -> Vec<&'a Value> {
    each(list).filter(|item| item["name"] == name).collect()
}

fn variable(pod: &Value, name: &str) -> Vec<String> {
    let found = named(&pod["spec"]["containers"][0]["env"], name);
    found.iter().map(|variable| text(&variable["value"])).collect()
}

fn selects(selector: &Value, object: &Value) -> bool {
    let mut labels = selector.as_object().unwrap().iter();
    labels.all(|(label, value)| object["metadata"]["labels"][label] == *value)
}

#[needs("helm", "xz")]
#[test]
fn the_released_values_render_with_or_without_the_newer_defaults() {
    let project = Project::new();
    let archive = in_repository("crates/cli/tests/suite/released/d1ce084.tar.xz");
    finish(tool(&project, "tar xf").arg(archive).arg("--wildcards").arg("*expected/values.yaml"))
        .exits(0);
    let mut values: Value = serde_norway::from_str(&project.read("expected/values.yaml")).unwrap();
    values["auth"]["existingSecret"] = json!("auth");
    values["sweep"]["file"] = json!("name = 'weekly'");
    // As `helm upgrade --reuse-values` has it.
    finish(&mut tool(&project, "cp -r CHART reused")).exits(0);
    project.write("reused/values.yaml", project.read("expected/values.yaml"));

    let with_defaults = Rendered(manifests(&project, "CHART", &values));
    assert_eq!(manifests(&project, "reused", &values), with_defaults.0);
    assert_eq!(with_defaults.pods().len(), 5);
    for pod in with_defaults.pods().values() {
        assert_eq!(pod["spec"]["securityContext"]["fsGroup"], 10001);
    }
}

#[needs("helm")]
#[test]
fn shared_values_reach_every_pod_and_a_parts_own_reach_only_its() {
    let rendered = Rendered::new(&json!({
        "podLabels": {"team": "all", "app.kubernetes.io/name": "would-break-selectors"},
        "podAnnotations": {"mesh": "on"},
        "podSecurityContext": {"runAsUser": null, "runAsGroup": null, "fsGroup": null},
        "serviceAccount": {"name": "theirs"},
        "caBundle": {"existingSecret": "ca", "key": "root.pem"},
        "extraVolumes": [{"name": "shared", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "shared", "mountPath": "/shared"}],
        "workers": {"default": {
            "podLabels": {"team": "pool"},
            "extraVolumes": [{"name": "own", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "own", "mountPath": "/own"}],
            "env": {"SSL_CERT_DIR": "/own"},
        }},
        "sweep": {"file": "name = 'weekly'"},
    }));
    assert!(rendered.0.iter().all(|object| object["kind"] != "ServiceAccount"));
    assert_eq!(rendered.pods().len(), 5);
    for (part, pod) in rendered.pods() {
        let (metadata, spec, is_worker) = (&pod["metadata"], &pod["spec"], part == "worker");
        assert_eq!(metadata["labels"]["team"], if is_worker { "pool" } else { "all" });
        assert_eq!(metadata["labels"]["app.kubernetes.io/name"], "memsweep");
        assert_eq!(metadata["annotations"]["mesh"], "on");
        assert_eq!(spec["serviceAccountName"], "theirs");
        let context = &spec["securityContext"];
        assert_eq!(context["runAsNonRoot"], true);
        assert_eq!(["runAsUser", "runAsGroup", "fsGroup"].map(|id| context.get(id)), [None; 3]);
        for list in [&spec["volumes"], &spec["containers"][0]["volumeMounts"]] {
            assert_eq!(named(list, "shared").len(), usize::from(part != "redis"), "{part}");
            assert_eq!(named(list, "own").len(), usize::from(is_worker), "{part}");
        }
        if part != "redis" {
            let source = &named(&spec["volumes"], "trust")[0]["projected"]["sources"][0];
            let item = json!({"key": "root.pem", "path": "bundle.pem"});
            assert_eq!(source["secret"], json!({"name": "ca", "items": [item]}));
            assert_eq!(variable(pod, "SSL_CERT_FILE"), ["/etc/memsweep/trust/bundle.pem"]);
            let folder = if is_worker { "/own" } else { "/etc/ssl/certs" };
            assert_eq!(variable(pod, "SSL_CERT_DIR"), [folder]);
        }
    }
}

#[needs("helm")]
#[test]
fn publishing_the_coordinator_leaves_its_metrics_inside() {
    let closed = Rendered::new(&json!({}));
    assert!(closed.peers("grpc")[0].is_array() && closed.peers("probes").is_empty());

    let mut values = json!({
        "service": {"type": "LoadBalancer"},
        "ingress": {"enabled": true, "hosts": [{"host": "memsweep.example.org"}]},
    });
    let open = Rendered::new(&values);
    assert!(open.peers("grpc")[0].is_null() && open.peers("probes").is_empty());
    let service = &open.get("Service", "-coordinator")["spec"];
    assert_eq!(service["type"], "LoadBalancer");
    assert!(each(&service["ports"]).map(|port| &port["targetPort"]).eq(["grpc"]));
    assert!(open.get("Service", "-metrics")["spec"]["type"].is_null());
    let path = &open.get("Ingress", "")["spec"]["rules"][0]["http"]["paths"][0];
    let backend = json!({"name": "memsweep-coordinator", "port": {"name": "grpc"}});
    assert_eq!(path["backend"]["service"], backend);

    values["tls"] = json!({"existingSecret": "tls"});
    values["networkPolicy"] = json!({"clients": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]});
    let narrowed = Rendered::new(&values);
    assert_eq!(narrowed.peers("grpc")[0][1], values["networkPolicy"]["clients"][0]);
    for (rendered, protocol) in [(open, "GRPC"), (narrowed, "GRPCS")] {
        let annotations = &rendered.get("Ingress", "")["metadata"]["annotations"];
        assert_eq!(annotations["nginx.ingress.kubernetes.io/backend-protocol"], protocol);
    }
}

#[needs("helm")]
#[test]
fn a_service_monitor_leads_prometheus_alone_to_the_metrics() {
    let rendered = Rendered::new(&json!({
        "metrics": {"serviceMonitor": {"enabled": true, "labels": {"release": "stack"}}},
        "networkPolicy": {"prometheusNamespace": "watchers"},
    }));
    let monitor = rendered.get("ServiceMonitor", "");
    assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
    let services = rendered.0.iter().filter(|object| object["kind"] == "Service");
    let services: Vec<_> =
        services.filter(|one| selects(&monitor["spec"]["selector"]["matchLabels"], one)).collect();
    let [service] = services[..] else { panic!("{services:?}") };
    assert!(selects(&service["spec"]["selector"], rendered.pods()["coordinator"]));
    let port = named(&service["spec"]["ports"], &text(&monitor["spec"]["endpoints"][0]["port"]));
    assert_eq!(port[0]["targetPort"], "probes");
    let namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": "watchers"}});
    assert_eq!(rendered.peers("probes"), [&json!([{"namespaceSelector": namespace}])]);
}

#[needs("helm")]
#[test]
fn an_edit_replaces_only_the_pods_that_need_it() {
    let render = |ceilings: &str, code: &str| {
        Rendered::new(&json!({
            "coordinator": {"ceilings": ceilings},
            "workers": {"default": {"sweepFiles": true}},
            "sweep": {"file": "name = 'weekly'", "files": {"notes.py": code}},
        }))
    };
    let before = render("", "a = 1");
    let ceilings = "[ceilings]\nmonthly_budget_usd = 9\nowners.ana.budget_usd = 1";
    let raised = render(ceilings, "a = 1");
    assert_eq!(raised.get("ConfigMap", "-coordinator")["data"]["coordinator.toml"], ceilings);
    assert_eq!(raised.pods(), before.pods());
    assert_eq!(raised.get("Job", ""), before.get("Job", ""));

    let edited = render("", "a = 2");
    assert_eq!(edited.pods()["coordinator"], before.pods()["coordinator"]);
    assert_ne!(edited.pods()["worker"], before.pods()["worker"]);
    assert_ne!(edited.get("Job", "")["metadata"], before.get("Job", "")["metadata"]);
}

#[needs("helm")]
#[test]
fn the_job_and_the_test_have_the_sweeps_image_and_owner() {
    for (owner, expected) in [("", "memsweep"), ("ana", "ana")] {
        let sweep = json!({"file": "name = 'weekly'", "image": {"tag": "python"}, "owner": owner});
        let rendered = Rendered::new(&json!({"sweep": sweep}));
        for pod in ["sweep", "test"].map(|part| rendered.pods()[part]) {
            assert_eq!(pod["spec"]["containers"][0]["image"], "memsweep:python");
            assert_eq!(variable(pod, "MEMSWEEP_OWNER"), [expected]);
        }
    }
}
