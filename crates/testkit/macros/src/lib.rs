//! The `needs` attribute. The test runner can only skip a test that was compiled as ignored.

use std::env;
use std::path::Path;
use std::process::Command;

use proc_macro::{TokenStream, TokenTree};

/// Marks a test as ignored if something that it needs is missing when it is compiled.
///
/// Each argument is a program on `PATH`, `"shared"` for the shared folder, or `"root"` for that user.
/// With `CI` set only a lack of root is excused, and a test that lacks anything else fails.
#[proc_macro_attribute]
pub fn needs(needs: TokenStream, test: TokenStream) -> TokenStream {
    let names = needs.into_iter().filter(|token| matches!(token, TokenTree::Literal(_)));
    let missing: Vec<_> = names
        .map(|name| name.to_string().replace('"', ""))
        .filter(|name| !is_present(name) && (name == "root" || env::var_os("CI").is_none()))
        .collect();
    // Reading the variables here has Cargo compile the test again when one of them changes.
    let mut head = r#"const _: [Option<&str>; 3] =
        [option_env!("CI"), option_env!("PATH"), option_env!("MEMSWEEP_SHARED")];"#
        .to_owned();
    if !missing.is_empty() {
        head = format!("{head} #[ignore = {:?}]", format!("needs {}", missing.join(", ")));
    }
    head.parse::<TokenStream>().expect("valid Rust").into_iter().chain(test).collect()
}

fn is_present(name: &str) -> bool {
    if name == "root" {
        return Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    }
    if name == "shared" {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
        return root.join(env::var_os("MEMSWEEP_SHARED").unwrap_or("../shared".into())).is_dir();
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(name).is_file())
}
