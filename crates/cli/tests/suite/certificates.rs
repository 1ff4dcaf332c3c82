//! A provider, a coordinator and a Redis with private certificates.

use std::net::TcpStream;

use memsweep_testkit::{Process, Redis, eventually, free_port, needs};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

/// Writes `ca.pem`, which could also be shown as a server's own, and `leaf.pem`, which it has signed.
fn write_certificates(project: &Project) {
    let for_loopback = || CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let (mut params, [ca_key, leaf_key]) =
        (for_loopback(), [(); 2].map(|()| KeyPair::generate().unwrap()));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "a private CA");
    project.write("ca.key", ca_key.serialize_pem());
    project.write("leaf.key", leaf_key.serialize_pem());
    let ca = CertifiedIssuer::self_signed(params, ca_key).unwrap();
    project.write("ca.pem", ca.pem());
    project.write("leaf.pem", for_loopback().signed_by(&leaf_key, &ca).unwrap().pem());
}

/// On macOS the keychain decides, and `SSL_CERT_FILE` is not read.
#[cfg(target_os = "linux")]
#[needs("nginx")]
#[test]
fn a_providers_certificate_that_is_refused_gets_the_hint_that_mends_it() {
    let (server, project) = (stand_in::start(), Project::new());
    write_certificates(&project);
    let [signed, own] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let servers = [(&signed, "leaf"), (&own, "ca")].map(|(address, name)| {
        let tls = format!("ssl_certificate {name}.pem; ssl_certificate_key {name}.key;");
        format!(
            "server {{ listen {address} ssl; {tls} location / {{ proxy_pass {}; }} }}",
            server.url
        )
    });
    let _nginx = Process::nginx(&project.path(""), &servers.concat());
    eventually("nginx", || TcpStream::connect(&own).ok());
    let trusted = [("SSL_CERT_FILE", "ca.pem")];
    let sweep_at = |address| {
        project.sweep(
            "",
            &format!("https://{address}"),
            &format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
        );
    };

    sweep_at(&signed);
    assert!(
        project
            .run("doctor s.toml")
            .exits(1)
            .stdout
            .contains("hint: its certificate is not trusted here; set SSL_CERT_FILE")
    );
    assert!(project.run("run s.toml --limit 1").exits(3).stdout.contains("SSL_CERT_FILE"));
    project.run_with(&trusted, "run s.toml").exits(0);
    sweep_at(&own);
    assert!(project.run_with(&trusted, "doctor s.toml").exits(1).stdout.contains("CA:FALSE"));
}

#[needs("redis-server")]
#[test]
fn the_hints_for_a_coordinator_and_for_redis_name_their_own_flags() {
    let mut cluster = Cluster::new(Project::new());
    write_certificates(&cluster.project);
    let (port, [pem, key]) = (
        free_port().to_string(),
        ["leaf.pem", "leaf.key"].map(|it| cluster.project.path(it).display().to_string()),
    );
    let _redis = Redis::start(&[
        "--tls-port",
        &port,
        "--tls-cert-file",
        &pem,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ]);
    let doctor = format!("doctor --redis rediss://127.0.0.1:{port}");
    assert!(cluster.project.run(&doctor).exits(1).stdout.contains("give --redis-ca"));
    cluster.project.run(&format!("{doctor} --redis-ca ca.pem")).exits(0);

    cluster.env.push(("MEMSWEEP_COORDINATOR", format!("https://{}", cluster.address)));
    cluster.start_coordinator("--tls-cert leaf.pem --tls-key leaf.key");
    cluster.run("status --tls-ca ca.pem").exits(0);
    assert!(cluster.run("status").exits(1).stderr.contains("give --tls-ca"));
    cluster.start_coordinator("--tls-cert ca.pem --tls-key ca.key");
    assert!(cluster.run("status --tls-ca ca.pem").exits(1).stderr.contains("CA:FALSE"));
}
