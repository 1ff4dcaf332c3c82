use memsweep_domain::Key;
use memsweep_planner::graph::LOCAL_LANE;
use memsweep_store::Blob;

use super::*;
use crate::submission::Prepared;
use crate::submission::tests::{commit, prepare, submission};

const TERM: Duration = Duration::from_secs(30);

/// Sweeps of the same three jobs, each of which depends on the one before.
fn running(sweeps: &[&str]) -> (Ledger, Scheduler) {
    let (ledger, mut scheduler) = (Ledger::scratch().unwrap(), Scheduler::new(TERM));
    for name in sweeps {
        let submission = submission(&ledger, name);
        let prepared = prepare(&ledger, &submission);
        let revision = commit(&ledger, &submission, &prepared).unwrap();
        let Prepared { tasks, graph, states, costs, .. } = prepared;
        scheduler.start(revision.id, Run::new(1, tasks, graph, &states, costs, &[]));
    }
    (ledger, scheduler)
}

/// Claims every ticket on offer, and gives the leases.
fn claim_all(ledger: &Ledger, scheduler: &mut Scheduler, now: Instant) -> Vec<u64> {
    let queues: Vec<_> = scheduler.queues().map(|(queue, ..)| queue).collect();
    let offers: Vec<_> = queues.iter().flat_map(|queue| scheduler.fill_queue(queue, 0)).collect();
    let claim = |offer: Offer| match scheduler
        .claim(ledger, "w".into(), offer.ticket, None, now)
        .unwrap()
    {
        Claim::Leased(job) => Some(job.0.lease),
        Claim::Followed(_) | Claim::Parked(_) | Claim::Stale => None,
    };
    offers.into_iter().filter_map(claim).collect()
}

#[test]
fn a_job_that_two_sweeps_want_runs_once_and_readies_what_follows_in_both() {
    let (ledger, mut scheduler) = running(&["a", "b"]);
    let [lease] = claim_all(&ledger, &mut scheduler, Instant::now())[..] else { panic!() };
    let memory = ledger.put_blob(&Blob::pack(b"memory")).unwrap();
    let built = Ending::Output(Output::Memory(memory), Duration::ZERO);
    scheduler.end_lease(&ledger, lease, built).unwrap();
    assert_eq!(claim_all(&ledger, &mut scheduler, Instant::now()).len(), 1, "the search");
    let counts = [JobState::Done, JobState::Ready, JobState::Taken, JobState::Waiting];
    assert_eq!(counts.map(|state| scheduler.count(LOCAL_LANE, state)), [2, 1, 1, 2]);
}

#[test]
fn a_job_whose_leases_keep_expiring_is_parked_in_the_end() {
    let ((ledger, mut scheduler), now) = (running(&["a"]), Instant::now());
    for attempt in 1..=MAX_ATTEMPTS {
        let leases = claim_all(&ledger, &mut scheduler, now);
        assert!(scheduler.renew(leases.clone(), now + TERM).is_empty());
        assert!(scheduler.expired_leases(now + 2 * TERM, TERM).is_empty());
        assert_eq!(scheduler.expired_leases(now + 3 * TERM, Duration::ZERO), leases);
        let parked = scheduler.end_lease(&ledger, leases[0], Ending::Expired).unwrap();
        assert_eq!(parked.is_some(), attempt == MAX_ATTEMPTS);
        assert_eq!(scheduler.renew(leases.clone(), now), leases);
    }
    assert!(scheduler.runs().values().all(Run::is_over));
}

#[test]
fn a_job_that_fails_is_parked_and_one_that_is_given_back_is_not() {
    let failed = Ending::Failure(Failure::new(Reason::Rejected, ""));
    let is_parked = [failed, Ending::Released].map(|ending| {
        let (ledger, mut scheduler) = running(&["a"]);
        let lease = claim_all(&ledger, &mut scheduler, Instant::now())[0];
        scheduler.end_lease(&ledger, lease, ending).unwrap().is_some()
    });
    assert_eq!(is_parked, [true, false]);
}

#[test]
fn a_ticket_that_its_lane_has_lost_is_offered_again() {
    let (_, mut scheduler) = running(&["a"]);
    let queue = &scheduler.queues().next().unwrap().0.clone();
    let ticket = scheduler.fill_queue(queue, 0)[0].ticket;
    assert!(!scheduler.requeue_lost(queue, &[ticket].into()));
    assert!(scheduler.fill_queue(queue, 0).is_empty());
    assert!(scheduler.requeue_lost(queue, &HashSet::new()));
    assert_eq!(scheduler.fill_queue(queue, 0)[0].ticket, ticket);
}

#[test]
fn a_job_whose_blob_has_been_deleted_runs_again() {
    let (ledger, mut scheduler) = running(&["a"]);
    let lease = claim_all(&ledger, &mut scheduler, Instant::now())[0];
    let job = scheduler.leases().next().unwrap().job;
    let built = Ending::Output(Output::Memory(Key([0; 32])), Duration::ZERO);
    assert_eq!(scheduler.end_lease(&ledger, lease, built).unwrap(), None);
    claim_all(&ledger, &mut scheduler, Instant::now());
    assert!(scheduler.leases().map(|lease| lease.job).eq([job]));
}

#[test]
fn a_claim_that_is_sent_again_gets_the_same_lease_and_another_gets_none() {
    let (ledger, mut scheduler) = running(&["a"]);
    let queue = scheduler.queues().next().unwrap().0;
    let ticket = scheduler.fill_queue(&queue, 0)[0].ticket;
    let [first, again, other] = [1, 1, 2].map(|nonce| {
        match scheduler.claim(&ledger, "w".into(), ticket, Some(nonce), Instant::now()).unwrap() {
            Claim::Leased(job) => Some(job.0),
            Claim::Followed(_) | Claim::Parked(_) | Claim::Stale => None,
        }
    });
    assert!(first.is_some() && first == again && other.is_none());
}
