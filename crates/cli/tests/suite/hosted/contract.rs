//! What must hold for every hosted system, whatever befalls its service or its worker.

use std::time::Duration;

use memsweep_store::Ledger;
use memsweep_testkit::{Fate, MemoryService, eventually, needs};

use super::{ONE_WORLD, assert_searched, histories, label, sweep_of, warned, write_sweep};
use crate::cluster::harness::Cluster;

/// Those that have no idempotency key, and no way to find a write.
const CANNOT_SETTLE: &str = "evermemos evermemos-own memobase memos memos-own mirix-server";

fn wait_for_writes(services: &[MemoryService], writes: usize) {
    eventually("writes", || {
        services.iter().all(|service| service.writes() >= writes).then_some(())
    });
}

#[test]
fn late_indexing_is_waited_for_and_no_history_sees_another() {
    let services = MemoryService::start_all();
    for service in &services {
        service.lag(Duration::from_millis(120));
    }
    let project = sweep_of(&services, ["", "", ""]);
    let report = project.run("run s.toml --format json").exits(0).json();
    for service in &services {
        assert_searched(service, &histories(&project));
    }
    // The second is "Warning: on ...", since the services' contexts differ in size.
    assert_eq!(warned(&report, "Warning"), "mem0-own on");
    assert_eq!(warned(&report, "gives the reader"), "on");
    assert_eq!(warned(&report, "cannot be told when"), "mem0-own");

    let requests: usize = services.iter().map(|service| service.server.requests().len()).sum();
    assert_eq!(report["cost"]["calls"], requests);
    project.run("run s.toml").exits(0);
    assert_eq!(project.report("s")["cost"]["calls"], requests);
}

#[test]
fn indexing_that_never_ends_leaves_questions_unscored_and_a_later_run_carries_on() {
    let mut services = MemoryService::start_all();
    // The others index before they reply, where never ending is a time-out.
    services.retain(|service| {
        !["mem0-own", "memos-own", "mirix-server"].contains(&label(service).as_str())
    });
    for service in &services {
        service.lag(Duration::from_hours(1));
    }
    let project = sweep_of(&services, [ONE_WORLD, "index_timeout = '300ms'", ""]);
    project.run("run s.toml").exits(3);
    assert!(project.export("s").iter().all(|row| row["reason"] == "not_indexed"));
    for service in &services {
        assert_searched(service, &[]);
    }

    services.iter().for_each(MemoryService::catch_up);
    write_sweep(&project, &services, [ONE_WORLD, "", ""]);
    project.run("run s.toml").exits(0);
    for service in &services {
        assert_searched(service, &histories(&project)[..1]);
        assert_eq!(service.namespaces().len(), 1);
    }
}

#[test]
fn a_write_that_is_stored_and_then_times_out_is_in_the_searched_memory_once() {
    let services = MemoryService::start_all();
    for service in &services {
        service.fate(3, Fate::StoredAndHeld);
    }
    let project = sweep_of(&services, [ONE_WORLD, "timeout = '5s'\npricing = 'free'", ""]);
    let report = project.run("run s.toml --format json").exits(0).json();
    for service in &services {
        assert_searched(service, &histories(&project)[..1]);
    }
    assert_eq!(warned(&report, "had to be rebuilt"), CANNOT_SETTLE);
    assert!(report["notes"].to_string().contains(
        "memos-own had to be rebuilt for simple benchmark_bakery. The abandoned work took 4 calls"
    ));
}

#[test]
fn a_write_that_is_stored_and_answered_with_502_is_in_the_searched_memory_once() {
    let services = MemoryService::start_all();
    for service in &services {
        service.fate(3, Fate::StoredAndDenied);
    }
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    let report = project.run("run s.toml --format json").exits(0).json();
    for service in &services {
        assert_searched(service, &histories(&project)[..1]);
    }
    assert_eq!(warned(&report, "had to be rebuilt"), CANNOT_SETTLE);
}

#[test]
fn a_write_that_failed_or_may_have_is_not_left_out() {
    let services = MemoryService::start_all();
    for service in &services {
        service.fate(2, Fate::Dropped);
        // Only these can say afterwards that a write has failed.
        if ["mem0", "memos", "zep", "supermemory", "nebula", "hindsight"]
            .contains(&label(service).as_str())
        {
            service.fate(5, Fate::Failed);
        }
    }
    let project = sweep_of(&services, [ONE_WORLD, "index_timeout = '10s'", ""]);
    project.run("run s.toml").exits(0);
    for service in &services {
        assert_searched(service, &histories(&project)[..1]);
    }
}

#[test]
fn rebuilds_are_capped_and_resending_is_flagged() {
    for (on_doubt, code, namespaces) in [("rebuild", 3, 3), ("resend", 0, 1)] {
        let mut services = MemoryService::start_all();
        services.retain(|service| service.system == "mirix-server");
        (1..=3).for_each(|write| services[0].fate(2 * write, Fate::Dropped));
        let project =
            sweep_of(&services, [ONE_WORLD, "", &format!("options.on_doubt = '{on_doubt}'")]);
        let report = project.run("run s.toml --format json").exits(code).json();
        assert_eq!(services[0].namespaces().len(), namespaces);
        assert_eq!(report["unscored"][0]["reason"] == "write_in_doubt", on_doubt == "rebuild");
        assert_eq!(warned(&report, "may hold it twice").is_empty(), on_doubt == "rebuild");
    }
}

#[needs("redis-server")]
#[test]
fn a_worker_frozen_past_its_lease_writes_nothing_on_waking() {
    let services = MemoryService::start_all();
    for service in &services {
        service.fate(3, Fate::StoredAndHeld);
    }
    let mut cluster = Cluster::new(sweep_of(&services, [ONE_WORLD, "", ""]));
    cluster.start_coordinator("--lease 3s");
    cluster.add_worker("--name frozen");
    cluster.run("run s.toml --detach").exits(0);
    wait_for_writes(&services, 3);
    cluster.workers[0].signal("STOP");
    services.iter().for_each(MemoryService::release);
    cluster.add_worker("");
    cluster.run("watch s").exits(0);

    let writes = || services.iter().map(MemoryService::writes).collect::<Vec<_>>();
    let before = writes();
    cluster.workers[0].signal("CONT");
    cluster.until("its late replies", |_| cluster.project.report("s")["cost"]["lost_calls"] == 0);
    cluster.workers[0].signal("TERM");
    assert!(cluster.workers[0].wait().success());
    assert_eq!(writes(), before);
    for service in &services {
        assert_searched(service, &histories(&cluster.project)[..1]);
    }
}

#[needs("redis-server")]
#[test]
fn a_worker_killed_in_mid_history_is_carried_on_from_in_order() {
    let services = MemoryService::start_all();
    for service in &services {
        service.fate(4, Fate::TurnedAway);
    }
    let mut cluster = Cluster::new(sweep_of(&services, [ONE_WORLD, "", ""]));
    cluster.start_coordinator("--lease 3s");
    cluster.add_worker("");
    cluster.run("run s.toml --detach").exits(0);
    wait_for_writes(&services, 4);
    eventually("the refusals to be journaled", || {
        let ledger = Ledger::read(&cluster.project.path(".memsweep")).unwrap();
        let mut journals =
            ledger.namespaces().unwrap().into_iter().map(|n| ledger.journal_of(n.job).unwrap());
        journals.all(|entries| entries.last().unwrap() != "\"sending\"").then_some(())
    });
    cluster.workers.clear();
    cluster.add_worker("");
    cluster.run("watch s").exits(0);
    for service in &services {
        assert_searched(service, &histories(&cluster.project)[..1]);
        assert_eq!(service.namespaces().len(), 1, "{} was rebuilt", label(service));
    }
}

#[test]
fn a_memory_that_has_vanished_is_never_scored_and_is_rebuilt_when_it_is_needed() {
    let services = MemoryService::start_all();
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    project.run("run s.toml").exits(0);
    services.iter().for_each(MemoryService::wipe);
    project.run("run s.toml --name other --top-k 3").exits(3);
    assert!(project.export("other").iter().all(|row| row["reason"] == "memory_vanished"));

    project.run("run s.toml").exits(0);
    assert!(
        services.iter().all(|service| service.namespaces().is_empty()),
        "a finished sweep needs none"
    );
    project.run("run s.toml --name other --top-k 3").exits(0);
    for service in &services {
        assert_searched(service, &histories(&project)[..1]);
    }
}

#[test]
fn a_memory_that_vanishes_between_two_runs_of_its_build_is_begun_again() {
    let services = MemoryService::start_all();
    let price =
        |service| format!("prices.'{0}/add'.request = 1\nprices.{0}.request = 0\n", label(service));
    for service in services.chunks(1) {
        let project = sweep_of(service, [ONE_WORLD, "index_timeout = '5s'", ""]);
        project.write("s.toml", price(&service[0]) + &project.read("s.toml"));
        let report = project.run("run s.toml --run-budget 3 --format json").exits(3).json();
        assert_eq!((service[0].writes(), &report["cost"]["usd"]), (3, &3.0.into()));
        service[0].wipe();
        project.run("run s.toml").exits(0);
        assert_searched(&service[0], &histories(&project)[..1]);
    }
}
