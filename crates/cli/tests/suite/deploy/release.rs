//! A rendered chart, with what a kubelet would make of it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memsweep_testkit::{Process, free_port};
use serde_json::{Value, json};

use super::host::{Container, Network, get};
use super::{each, run, text};
use crate::project::{Project, finish};

/// A rendered release, with the Secrets that its user would have made.
pub(super) struct Release<'a> {
    project: &'a Project,
    objects: Vec<Value>,
    /// By the name of the workload: its containers, and each as the manifest has it.
    pub(super) pods: BTreeMap<String, Vec<(Container, Value)>>,
    network: Network,
}

impl<'a> Release<'a> {
    pub(super) fn render(project: &'a Project, values: &Value, secrets: Vec<Value>) -> Self {
        let objects = [manifests(project, "CHART", values), secrets].concat();
        let mut release = Self { project, objects, pods: BTreeMap::new(), network: Network::new() };
        for object in release.objects.clone() {
            let pod = if object["kind"] == "Pod" { &object } else { &object["spec"]["template"] };
            let specs =
                each(&pod["spec"]["initContainers"]).chain(each(&pod["spec"]["containers"]));
            for spec in specs {
                let name = text(&object["metadata"]["name"]);
                let container = release.container(&name, &object, pod, spec);
                release.expose(pod, spec, &container);
                release.pods.entry(name).or_default().push((container, spec.clone()));
            }
        }
        release
    }

    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    /// What a Secret or a `ConfigMap` holds.
    fn data(&self, kind: &'static str, name: &Value) -> BTreeMap<String, String> {
        let object = self.of_kind(kind).find(|object| object["metadata"]["name"] == *name);
        let data =
            object.unwrap_or_else(|| panic!("no {kind} is named {name}"))["data"].as_object();
        let decoded = |value| match kind {
            "Secret" => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
            _ => text(value),
        };
        data.unwrap().iter().map(|(key, value)| (key.clone(), decoded(value))).collect()
    }

    fn container(&self, name: &str, workload: &Value, pod: &Value, spec: &Value) -> Container {
        let secrets = each(&spec["envFrom"]).map(|from| &from["secretRef"]["name"]);
        let mut env: Vec<_> = secrets.flat_map(|name| self.data("Secret", name)).collect();
        for variable in each(&spec["env"]) {
            let stored = |(kind, field)| {
                let from = variable["valueFrom"].get(field)?;
                Some(self.data(kind, &from["name"])[&text(&from["key"])].clone())
            };
            let sources = [("Secret", "secretKeyRef"), ("ConfigMap", "configMapKeyRef")];
            let value = sources.into_iter().find_map(stored);
            let value = value.unwrap_or_else(|| expanded(&variable["value"], &env));
            env.push((text(&variable["name"]), value));
        }
        let entrypoint = json!(["memsweep"]);
        let words = each(spec.get("command").unwrap_or(&entrypoint)).chain(each(&spec["args"]));
        let claims =
            each(&workload["spec"]["volumeClaimTemplates"]).map(|claim| &claim["metadata"]);
        let volumes: Vec<_> = each(&pod["spec"]["volumes"]).chain(claims).collect();
        let mount = |mount: &Value| {
            let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let folder = format!("{name}/{}", text(&mount["name"]));
            std::fs::create_dir_all(self.project.path(&folder)).unwrap();
            for (file, content) in self.files(volume) {
                self.project.write(&format!("{folder}/{file}"), content);
            }
            let is_dataset = volume["persistentVolumeClaim"]["claimName"] == "datasets";
            (text(&mount["mountPath"]), self.project.path(if is_dataset { "" } else { &folder }))
        };
        std::fs::create_dir_all(self.project.path(name)).unwrap();
        Container {
            command: words.map(|word| expanded(word, &env)).collect(),
            ports: each(&spec["ports"])
                .map(|port| (text(&port["containerPort"]), free_port()))
                .collect(),
            mounts: each(&spec["volumeMounts"]).map(mount).collect(),
            folder: self.project.path(name),
            env,
        }
    }

    fn files(&self, volume: &Value) -> BTreeMap<String, String> {
        if let Some(name) = volume.pointer("/configMap/name") {
            return self.data("ConfigMap", name);
        }
        if let Some(name) = volume.pointer("/secret/secretName") {
            return self.data("Secret", name);
        }
        let mut files = BTreeMap::new();
        for secret in each(&volume["projected"]["sources"]).map(|source| &source["secret"]) {
            let data = self.data("Secret", &secret["name"]);
            let file = |item: &Value| (text(&item["path"]), data[&text(&item["key"])].clone());
            files.extend(each(&secret["items"]).map(file));
        }
        files
    }

    /// Gives a container the addresses of the Services that select its pod.
    fn expose(&mut self, pod: &Value, spec: &Value, container: &Container) {
        for service in self.of_kind("Service").cloned().collect::<Vec<_>>() {
            let mut selector = service["spec"]["selector"].as_object().unwrap().iter();
            if selector.all(|(label, value)| pod["metadata"]["labels"][label] == *value) {
                for port in each(&service["spec"]["ports"]) {
                    let (name, number) = (text(&service["metadata"]["name"]), &port["port"]);
                    let local = port_of(container, spec, &port["targetPort"]);
                    self.network.insert(format!("{name}:{number}"), local);
                    self.network.insert(format!("{name}.default.svc:{number}"), local);
                }
            }
        }
    }

    fn pod(&self, name: &str) -> &[(Container, Value)] {
        let named = |(full, _): &(&String, _)| full.starts_with(&format!("memsweep-{name}"));
        self.pods.iter().find(named).unwrap().1
    }

    pub(super) fn passes(&self, name: &str, probe: &str) -> bool {
        let (container, spec) = &self.pod(name)[0];
        if let Some(http) = spec[probe].get("httpGet") {
            let reply = get(port_of(container, spec, &http["port"]), &text(&http["path"]));
            return reply.is_some_and(|(status, _)| status == 200);
        }
        if let Some(tcp) = spec[probe].get("tcpSocket") {
            return get(port_of(container, spec, &tcp["port"]), "/").is_some();
        }
        let command: Vec<_> = each(&spec[probe]["exec"]["command"]).map(text).collect();
        finish(&mut container.exec(&self.network, &command)).code == 0
    }

    /// Starts a pod, and waits for each of its probes to pass.
    pub(super) fn start(&self, name: &str) -> Process {
        let (container, spec) = &self.pod(name)[0];
        let mut process = container.start(&self.network);
        let startup = spec.get("startupProbe").map(|_| "startupProbe");
        for probe in startup.into_iter().chain(["readinessProbe", "livenessProbe"]) {
            container.until(&mut process, || self.passes(name, probe));
        }
        process
    }

    /// Runs a pod's containers in turn, and gives what the last one printed.
    pub(super) fn complete(&self, name: &str) -> String {
        let run = |(container, _): &(Container, _)| {
            finish(&mut container.exec(&self.network, &container.command)).exits(0).stdout
        };
        self.pod(name).iter().map(run).collect::<Vec<_>>().pop().unwrap()
    }

    /// Starts the last of a pod's containers, and does not wait for it.
    pub(super) fn spawn(&self, name: &str) -> Process {
        self.pod(name).last().unwrap().0.start(&self.network)
    }

    /// The exit codes on which the Job fails, and gets no other pod.
    pub(super) fn final_exit_codes(&self) -> Vec<&Value> {
        let rules = &self.of_kind("Job").next().unwrap()["spec"]["podFailurePolicy"]["rules"];
        each(rules).flat_map(|rule| each(&rule["onExitCodes"]["values"])).collect()
    }

    /// What the page's Service says to a request with one of the release's tokens.
    pub(super) fn ask_ui(&self, path: &str, token: &str) -> (u16, String) {
        let token = &self.data("Secret", &json!("memsweep-auth"))[token];
        get(self.network["memsweep-ui:7072"], &format!("{path}?token={token}")).unwrap()
    }

    /// What KEDA would read for the one pool that it scales.
    pub(super) fn demand(&self) -> u64 {
        let trigger =
            &self.of_kind("ScaledObject").next().unwrap()["spec"]["triggers"][0]["metadata"];
        let url = text(&trigger["url"]);
        let (address, path) = url["http://".len()..].split_once('/').unwrap();
        let (_, body) = get(self.network[address], &format!("/{path}")).unwrap();
        serde_json::from_str::<Value>(&body).unwrap()[text(&trigger["valueLocation"])]
            .as_u64()
            .unwrap()
    }
}

/// The objects of a release named `memsweep`.
pub(super) fn manifests(project: &Project, chart: &str, values: &Value) -> Vec<Value> {
    project.write("values.json", values.to_string());
    let all = run(project, &format!("helm template memsweep {chart} --values values.json"));
    all.exits(0).stdout.split("\n---\n").map(|one| serde_norway::from_str(one).unwrap()).collect()
}

fn port_of(container: &Container, spec: &Value, name: &Value) -> u16 {
    let port = each(&spec["ports"]).find(|port| port["name"] == *name).unwrap();
    container.ports[&text(&port["containerPort"])]
}

/// As a kubelet has it: `$(NAME)` is an earlier variable, and `$$` is `$`.
fn expanded(value: &Value, env: &[(String, String)]) -> String {
    let fill = |part: &str| {
        env.iter()
            .fold(part.to_owned(), |part, (name, value)| part.replace(&format!("$({name})"), value))
    };
    text(value).split("$$").map(fill).collect::<Vec<_>>().join("$")
}

pub(super) fn secret(name: &str, data: &[(&str, &str)]) -> Value {
    let data: BTreeMap<_, _> = data.iter().map(|(k, v)| (*k, BASE64_STANDARD.encode(v))).collect();
    json!({"kind": "Secret", "metadata": {"name": name}, "data": data})
}
