//! An `nvdisasm` listing, decoded for execution.

#![no_main]

use warpclock::execute::device::Function;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(function) = Function::decode(text, "k", &mut |name| name.len() as u64) {
        function.unsupported().for_each(drop);
    }
});
