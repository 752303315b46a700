//! A host program's file, as it is read before it runs. Nothing is run.

#![no_main]

use warpclock::execute::Program;
use warpclock_fuzz::write;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = Program { path: write("program", data), ..Program::default() }.architecture();
});
