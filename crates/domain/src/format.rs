crate::words! {
    Format as "format" {
        Text = "text",
        Json = "json",
        Markdown = "md",
        Csv = "csv",
        Html = "html",
        Latex = "latex",
    }
}
