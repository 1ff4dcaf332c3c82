crate::words! {
    /// How a report is written.
    Format as "format" {
        /// For a terminal.
        Text = "text",
        /// For programs.
        Json = "json",
        /// For a README or a pull request.
        Markdown = "md",
        /// For a spreadsheet.
        Csv = "csv",
        /// For a browser: one file that works offline.
        Html = "html",
        /// For a paper.
        Latex = "latex",
    }
}
