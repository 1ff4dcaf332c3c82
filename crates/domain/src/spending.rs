crate::words! {
    /// What spending can be grouped by.
    SpendKey as "key" {
        Sweep = "sweep",
        Owner = "owner",
        /// All of a sweep's tags together, so that a dollar is in one row.
        Tag = "tag",
        /// The name that a sweep gives it.
        Provider = "provider",
        /// A provider's address and the name of its key, whatever sweeps call it.
        Account = "account",
        Model = "model",
        Day = "day",
        Month = "month",
    }
}
