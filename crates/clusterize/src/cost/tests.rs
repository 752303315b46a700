//! The model against twelve launches that were timed on an H100: four programs, each as written and in two
//! hand-written cluster versions.

use std::path::Path;

use super::model::{Block, Phase, Work};
use super::{Machine, Profile, Scheme};
use crate::analysis::{self, Kernel};
use crate::patterns::{self, Pattern};
use crate::sizes::{NOMINAL_SIZE, Sizes};
use crate::source::{File, Source};
use crate::syntax::Program;
use warpclock_gpu::Gpu;

/// A program, its microseconds as written, and those by cluster size.
type Timings = (&'static str, f64, [(u32, f64); 2]);

const MEASURED: [Timings; 4] = [
    ("hist_large", 134.34, [(2, 70.21), (8, 118.72)]),
    ("hist_private", 19.33, [(2, 17.31), (4, 16.58)]),
    ("dot", 29.82, [(2, 31.46), (8, 38.30)]),
    ("matmul", 36.16, [(2, 44.54), (4, 57.92)]),
];

/// The model's times for a program as written and for its hand-written version with clusters of `size`.
fn modelled(name: &str, size: u32, machine: &Machine) -> (f64, f64) {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/clusterize/programs/{name}.cu"));
    let source = Source::new(File::read(&path).unwrap(), &[], &[]);
    let tree = Program::parse(&source).unwrap();
    let program = Program::new(&source, &tree);
    let call = analysis::calls(&program.host(), machine.gpu.sm.count).remove(0);
    let kernel = Kernel::new(&program, 0, &call);
    let shape = Sizes::of(&kernel, &call, None, machine).shape(NOMINAL_SIZE);
    let mut profile = |shape: &_| Profile::sample(&kernel, &call, shape, machine.gpu.l2.slices);
    let original = profile(&shape).work(&shape);
    let clustered = if name == "matmul" {
        // Each block fetches one tile of A in `size` and reads the others' after one barrier.
        let (tiles, others) = (16.0, f64::from(size - 1) / f64::from(size));
        let mut phases = original.phases.clone();
        phases.push(Phase { cluster_barriers: tiles / f64::from(size) + 1.0, ..Phase::default() });
        phases[0].remote_bytes = tiles * 4096.0 * others;
        phases.iter_mut().for_each(|phase| phase.read_sectors *= 1.0 - others / 2.0);
        Work { block: Block { cluster: size, ..original.block }, phases, ..original.clone() }
    } else {
        let (candidates, _) = patterns::find(&kernel, &call);
        let candidate =
            candidates.iter().rfind(|it| name == "hist_large" || it.pattern == Pattern::Merge).unwrap();
        let scheme = Scheme::all(
            candidate,
            size,
            name == "hist_large",
            name == "hist_large",
            machine.gpu.most_shared_bytes(),
        )
        .remove(0);
        let mut work = scheme.work(candidate, machine, &shape, &mut profile).unwrap();
        // This one ends with a full barrier, where the generated code has a light one.
        for phase in work.phases.iter_mut().filter(|_| name == "hist_private") {
            phase.cluster_barriers += std::mem::take(&mut phase.light_barriers);
        }
        work
    };
    (machine.microseconds(&original).unwrap(), machine.microseconds(&clustered).unwrap())
}

#[test]
fn the_model_reproduces_the_measured_times_and_gains() {
    let gpu = Gpu::preset("h100-sxm").unwrap();
    let (machine, mut errors) = (Machine::new(&gpu), Vec::new());
    for (name, plain, versions) in MEASURED {
        for (at, (size, measured)) in versions.into_iter().enumerate() {
            let (original, clustered) = modelled(name, size, &machine);
            let (gain, real) = (original / clustered, plain / measured);
            println!(
                "{name}: {original:.1} us for {plain}; clusters of {size}: {clustered:.1} us for {measured}; gain {gain:.2} for {real:.2}"
            );
            assert!((gain / real - 1.0).abs() < 0.15, "{name}");
            errors.extend(
                [clustered / measured, original / plain].iter().take(2 - at).map(|ratio| (ratio - 1.0).abs()),
            );
        }
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    println!("mean error {:.1}%", mean * 100.0);
    assert!(mean < 0.1 && errors.iter().all(|&error| error < 0.2), "{errors:?}");
}

#[test]
fn resident_clusters_are_those_that_the_card_reports() {
    let gpu = Gpu::preset("h100-sxm").unwrap();
    let clusters = [2, 4, 8].map(|cluster| {
        let block = Block { threads: 1024, shared_bytes: 120 << 10, registers: 32, cluster };
        Machine::new(&gpu).resident(block).unwrap().0 / f64::from(cluster)
    });
    assert_eq!(clusters, [66.0, 30.0, 15.0]);
}
