crate::words! {
    /// How a revision stands.
    State as "state" {
        /// A coordinator or a local run is at work on it.
        Running = "running",
        /// Every job has a result.
        Finished = "finished",
        /// It ran to its end, and some jobs failed or did not fit the budget.
        Incomplete = "incomplete",
        /// It was stopped by `cancel`, or by Ctrl-C on a local run.
        Cancelled = "cancelled",
        /// Another revision of its sweep took its place while it ran.
        Replaced = "replaced",
        /// Its process was killed, or the operator's new ceilings do not allow it.
        Interrupted = "interrupted",
        /// It came from a bundle, or last ran before states were stored.
        NotRunning = "not running",
    }
}
