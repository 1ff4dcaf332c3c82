//! What a system gets of its own user's machine, so that it finds their GPUs and downloads no model again.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

const SETTINGS: [&str; 14] = [
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "CUDA_VISIBLE_DEVICES",
    "HF_ENDPOINT",
    "HF_HUB_OFFLINE",
    "HIP_VISIBLE_DEVICES",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_ENABLE_MPS_FALLBACK",
    "ROCR_VISIBLE_DEVICES",
    "TOKENIZERS_PARALLELISM",
    "TRANSFORMERS_OFFLINE",
];
const CACHES: [&str; 9] = [
    "FASTEMBED_CACHE_PATH",
    "HF_DATASETS_CACHE",
    "HF_HOME",
    "HF_HUB_CACHE",
    "NLTK_DATA",
    "SENTENCE_TRANSFORMERS_HOME",
    "TIKTOKEN_CACHE_DIR",
    "TORCH_HOME",
    "TRANSFORMERS_CACHE",
];

pub(super) fn variables() -> impl Iterator<Item = (&'static str, OsString)> {
    let settings = SETTINGS.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    settings.chain(caches().map(|(name, folder)| (name, folder.into())))
}

/// Each is absolute, since a child works in another folder.
pub(super) fn caches() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let folder = |name| env::var_os(name).map(PathBuf::from).or_else(|| usual_place(name));
    CACHES
        .into_iter()
        .filter_map(move |name| Some((name, std::path::absolute(folder(name)?).ok()?)))
}

/// Where a library would look if the child's private home did not hide it.
fn usual_place(name: &str) -> Option<PathBuf> {
    let cache = || {
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(Some(env::home_dir()?.join(".cache")))
    };
    match name {
        "HF_HOME" => Some(cache()?.join("huggingface")),
        "TORCH_HOME" => Some(cache()?.join("torch")),
        "NLTK_DATA" => Some(env::home_dir()?.join("nltk_data")),
        _ => None,
    }
}
