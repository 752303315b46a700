//! A fat binary, and the images in it.

#![no_main]

use warpclock::execute::binary::{Cubin, FatBinary};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for image in FatBinary::parse(data).iter().flat_map(|fat| &fat.images) {
        let _ = image.content().and_then(|content| Cubin::parse(&content));
    }
});
