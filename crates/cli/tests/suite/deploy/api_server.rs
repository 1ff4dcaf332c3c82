//! The chart against a real control plane on loopback. It has no nodes, so pods stay pending.

use memsweep_testkit::{Process, eventually, free_port, needs};
use serde_json::{Value, json};

use super::{each, run, text, tool};
use crate::project::Project;

/// Starts one, with a namespace that enforces `restricted`, and writes the project's `kubeconfig`.
fn control_plane(project: &Project) -> [Process; 3] {
    let [etcd, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let port = free_port();
    let key = rcgen::KeyPair::generate().unwrap();
    project.write("accounts.key", key.serialize_pem());
    project.write("accounts.pub", key.public_key_pem());
    project.write("tokens.csv", "a-token,admin,admin,system:masters");
    let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "tls/apiserver.crt"});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": "a-token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "lab"}}],
        "current-context": "test",
    });
    project.write("kubeconfig", config.to_string());

    let start =
        |line: &str| Process::start(&mut tool(project, line), &project.path("log")).unwrap();
    let etcd_process = start(&format!(
        "etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer} \
         --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
    ));
    let mut api = start(&format!(
        "kube-apiserver --etcd-servers {etcd} --bind-address 127.0.0.1 --secure-port {port} \
         --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir tls \
         --token-auth-file tokens.csv --service-cluster-ip-range 10.0.0.0/24 \
         --service-account-issuer test --service-account-key-file accounts.pub \
         --service-account-signing-key-file accounts.key"
    ));
    eventually("the API server", || {
        assert!(api.0.try_wait().unwrap().is_none(), "{}", project.read("log"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        (run(project, "kubectl get --raw /readyz").code == 0).then_some(())
    });
    let controllers = start(
        "kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
         --controllers deployment,replicaset,statefulset,job,serviceaccount,garbagecollector",
    );
    run(project, "kubectl create namespace lab").exits(0);
    run(project, "kubectl label namespace lab pod-security.kubernetes.io/enforce=restricted")
        .exits(0);
    [controllers, api, etcd_process]
}

fn all(project: &Project, kinds: &str) -> Vec<Value> {
    let list = run(project, &format!("kubectl get {kinds} --output json")).exits(0).json();
    each(&list["items"]).cloned().collect()
}

/// Waits until the pods are these: by pool, or else by component.
fn until_pods_are(project: &Project, expected: &[&str]) {
    eventually(&format!("pods for {expected:?}"), || {
        let refused = all(project, "events --field-selector reason=FailedCreate");
        let refused = refused.iter().find(|event| text(&event["message"]).contains("PodSecurity"));
        assert_eq!(refused, None);
        let part = |pod: &Value| {
            let labels = &pod["metadata"]["labels"];
            text(labels.get("memsweep/pool").unwrap_or(&labels["app.kubernetes.io/component"]))
        };
        let mut parts: Vec<_> = all(project, "pods").iter().map(part).collect();
        parts.sort();
        parts.dedup();
        (parts == expected).then_some(())
    });
}

/// Ends the Job's pod as a kubelet would report an exit with 3, and waits for the Job to fail.
fn fail_the_job(project: &Project) {
    let name = text(&all(project, "jobs")[0]["metadata"]["name"]);
    let pod = eventually("its pod", || all(project, &format!("pods -l job-name={name}")).pop());
    let container = json!({"name": "run", "state": {"terminated": {"exitCode": 3}}});
    let status = json!({"status": {"phase": "Failed", "containerStatuses": [container]}});
    let pod = text(&pod["metadata"]["name"]);
    run(project, &format!("kubectl patch pod {pod} --subresource status --patch {status}"))
        .exits(0);
    run(project, &format!("kubectl wait job {name} --for condition=Failed")).exits(0);
}

#[needs("etcd", "helm", "kube-apiserver", "kube-controller-manager", "kubectl")]
#[test]
fn install_upgrade_and_uninstall_where_restricted_is_enforced() {
    let project = Project::new();
    let _plane = control_plane(&project);
    project.write("sweep.toml", "# Text stays text: {{ .Values }} $(HOME) \"\\\n---\n");
    let sweep = "--set-file sweep.file=sweep.toml";
    run(&project, &format!("helm install memsweep CHART {sweep}")).exits(0);
    until_pods_are(&project, &["coordinator", "default", "redis", "sweep"]);
    let files = all(&project, "configmaps --selector app.kubernetes.io/component=sweep");
    assert_eq!(files[0]["data"]["sweep.toml"], project.read("sweep.toml"));
    let unrestricted = run(&project, "kubectl run plain --image plain").exits(1);
    assert!(unrestricted.stderr.contains("PodSecurity"), "{}", unrestricted.stderr);
    project.write("test.yaml", run(&project, "helm get hooks memsweep").exits(0).stdout);
    run(&project, "kubectl create --dry-run=server --filename test.yaml").exits(0);

    for name in ["2024", "a.b", &"long".repeat(13)] {
        let odd = run(&project, &format!("helm template {name} CHART {sweep}")).exits(0).stdout;
        project.write("odd.yaml", odd);
        run(&project, "kubectl create --dry-run=server --filename odd.yaml").exits(0);
    }

    let kept = || all(&project, "secrets,jobs --selector app.kubernetes.io/name=memsweep");
    let identities = |objects: Vec<Value>| {
        let identity = |object: &Value| json!([object["metadata"]["uid"], object["data"]]);
        objects.iter().map(identity).collect::<Vec<_>>()
    };
    let before = identities(kept());
    assert_eq!(before.len(), 2);
    let pools = "--set workers.default.replicas=0,workers.models.secrets={keys}";
    run(&project, &format!("helm upgrade memsweep CHART {sweep} {pools}")).exits(0);
    until_pods_are(&project, &["coordinator", "models", "redis", "sweep"]);
    assert_eq!(identities(kept()), before, "the token stays, and the sweep is not submitted again");

    let upgrade = || {
        run(&project, "helm upgrade memsweep CHART --reuse-values").exits(0);
        identities(all(&project, "jobs"))
    };
    let mut jobs = upgrade();
    for _ in 0..2 {
        fail_the_job(&project);
        let failed = std::mem::replace(&mut jobs, upgrade());
        assert!(jobs.len() == 1 && jobs != failed, "a Job that has failed is replaced");
        assert_eq!(upgrade(), jobs, "and its replacement is kept");
    }
    let delay = run(&project, "kubectl get configmap memsweep-sweep-delay --output json").json();
    assert_eq!(delay["data"]["seconds"], "90");

    let everything = json!({
        "podAnnotations": {"example.org/team": "memory"},
        "podLabels": {"team": "memory"},
        "podSecurityContext": {"runAsUser": 1_000_680_000, "runAsGroup": null, "fsGroup": null},
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "serviceAccount": {"create": true, "annotations": {"example.org/role": "sweeps"}},
        "caBundle": {"existingConfigMap": "ca"},
        "service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]},
        "ingress": {
            "enabled": true,
            "className": "nginx",
            "hosts": [{"host": "memsweep.example.org"}],
            "tls": [{"secretName": "ingress", "hosts": ["memsweep.example.org"]}],
        },
        "metrics": {"enabled": true},
        "image": {"tag": "next", "pullSecrets": ["registry"]},
        "auth": {"existingSecret": "auth"},
        "coordinator": {"store": "restored", "scheduling": {"nodeSelector": {"disk": "ssd"}}},
        "workers": {"default": {"enabled": false}, "python": {
            "image": {"tag": "runtimes"}, "env": {"HOME": "/tmp/home"}, "maxUnavailable": "50%",
            "sweepFiles": true,
        }},
        "redis": {"existingSecret": "redis", "caKey": "ca.crt"},
        "tls": {"existingSecret": "tls"},
        "telemetry": {"endpoint": "http://127.0.0.1:1", "env": {"OTEL_METRICS_EXPORTER": "none"}},
        "networkPolicy": {
            "clients": [{"podSelector": {"matchLabels": {"role": "notebook"}}}],
            "workerEgress": [{"ports": [{"port": 443}]}],
        },
        "sweep": {"files": {"prompt.txt": "Answer."}, "dataClaim": "datasets"},
    });
    project.write("values.json", everything.to_string());
    run(&project, &format!("helm upgrade memsweep CHART {sweep} --values values.json")).exits(0);
    until_pods_are(&project, &["coordinator", "python", "sweep"]);

    run(&project, "helm uninstall memsweep").exits(0);
    until_pods_are(&project, &[]);
    assert_eq!(all(&project, "persistentvolumeclaims").len(), 1, "the store outlives the release");
}
