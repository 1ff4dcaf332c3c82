//! Redis as it is rented: in cluster mode, and with few rights.

use memsweep_testkit::{Redis, Simulator, needs};

use super::harness::{Cluster, lane};
use crate::project::{BM25, Project, SAMPLE};

/// Two limits, so that each call has two keys in one script.
fn limited(url: &str) -> Project {
    let rest = format!("rpm = 60000\ntpm = 90000000\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    Project::with_sweep(url, &rest)
}

#[needs("python3", "redis-server")]
#[test]
fn in_cluster_mode_any_node_leads_to_the_one_that_has_the_keys() {
    let (sim, [named, other]) = (Simulator::start(""), [(); 2].map(|()| Redis::cluster_node()));
    let slot: u32 = named.say("CLUSTER KEYSLOT memsweep")[1..].parse().unwrap();
    other.say(&format!("CLUSTER ADDSLOTS {slot}"));
    named.say(&format!("CLUSTER ADDSLOTSRANGE 0 {} {} 16383", slot - 1, slot + 1));
    named.meet(&other);

    let mut cluster = Cluster::new(limited(&sim.url));
    cluster.env.push(("MEMSWEEP_REDIS", named.url()));
    cluster.start_coordinator("");
    cluster.add_worker("");
    cluster.run("run s.toml").exits(0);
    cluster.run("doctor").exits(0);
    let ran = cluster.run(&format!("doctor --redis {}/1", named.url())).exits(1);
    assert!(ran.stdout.contains("only database 0"), "{}", ran.stdout);
}

#[needs("python3", "redis-server")]
#[test]
fn a_missing_right_is_named_by_doctor_and_by_status_and_the_sweep_goes_on_once_it_is_given() {
    let sim = Simulator::start("");
    let cluster = Cluster::with_workers(limited(&sim.url), 1);
    cluster.redis.say("ACL SETUSER memsweep -time");
    assert!(cluster.run("doctor").exits(1).stdout.contains("FAULT  redis"));
    cluster.run("run s.toml --detach").exits(0);
    cluster.until("word of it", |status| {
        lane(status, &sim.url)["waits_for"].to_string().contains("Redis refuses")
    });
    assert_eq!(sim.count("calls"), 0);
    cluster.redis.say("ACL SETUSER memsweep +@all -@dangerous");
    cluster.run("watch s").exits(0);
    cluster.run("doctor").exits(0);
}

#[needs("redis-server")]
#[test]
fn a_password_that_is_not_encoded_is_told_so_and_never_shown() {
    let project = Project::new();
    for (password, encoded) in
        [("77/qq", "77%2Fqq"), ("77#qq", "77%23qq"), ("77%41qq", "77%2541qq")]
    {
        let redis = Redis::start(&["--requirepass", password]);
        let doctor = |password| {
            project.run(&format!("doctor --redis redis://default:{password}@{}", redis.address()))
        };
        let said = doctor(password).exits(1).stdout;
        assert!(said.contains("encoded as %25") && !said.contains("qq"), "{said}");
        doctor(encoded).exits(0);
    }
}
