//! The stored part of the corpus, against the hardware.

use warpclock::import;
use warpclock::validate::{Export, find_cases};

use crate::common::{Scratch, checkout};

/// Those that a debug build simulates quickly.
const SHORT: u64 = 600_000;
/// Loose bounds on the error in cycles, in percent: they catch a broken mechanism, not a retuned one.
const MEAN_ERROR: f64 = 8.0;
const WORST_ERROR: f64 = 25.0;

#[test]
fn every_stored_workload_opens_and_the_short_ones_match_the_hardware() {
    let folder = checkout("corpus");
    let cases = find_cases(&folder, None).unwrap();
    assert_eq!(cases.len() + 1, std::fs::read_to_string(folder.join("index.csv")).unwrap().lines().count());
    let scratch = Scratch::new();
    for case in cases {
        let (trace, export) = (import::open(&case.trace, &Default::default()).unwrap(), case.export.unwrap());
        let launches = 0..Export::read(&export).unwrap().launches();
        let instructions: u64 =
            launches.map(|index| trace.kernel(index).unwrap().launch.warp_instructions).sum();
        if instructions < SHORT {
            for file in [case.trace, export] {
                scratch.write(file.file_name().unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
            }
        }
    }
    let result = scratch.json("validate . --cold");
    assert!(result["workloads"].as_array().unwrap().len() >= 10);
    let [mean, worst] = ["mean_error", "worst_error"].map(|key| result[key].as_f64().unwrap());
    assert!(mean < MEAN_ERROR && worst < WORST_ERROR, "the mean error is {mean}%, and the worst {worst}%");
}
