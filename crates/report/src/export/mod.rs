//! Selects rows and files for other tools and for people. It computes no figure.

pub(crate) mod details;
pub(crate) mod logs;
pub(crate) mod reference;
pub(crate) mod rows;
pub(crate) mod spreadsheets;
