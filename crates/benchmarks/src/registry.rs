use memsweep_domain::{BadInput, input};

use crate::benchmark::Benchmark;
use crate::{atlas, beam, custom, locomo, longmemeval, memora, personamem, subtlememory};

pub fn all() -> &'static [&'static dyn Benchmark] {
    &[
        &memora::Memora,
        &atlas::Atlas,
        &subtlememory::SubtleMemory,
        &locomo::Locomo,
        &longmemeval::LongMemEval,
        &beam::Beam,
        &personamem::PersonaMem,
        &custom::Custom,
    ]
}

/// The benchmark that a user named, in any letter case.
pub fn find(name: &str) -> Result<&'static dyn Benchmark, BadInput> {
    input::pick("benchmark", name, all(), |benchmark| benchmark.about().name).copied()
}
