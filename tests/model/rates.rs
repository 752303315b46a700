//! Arithmetic: each preset against its published rates, the counts by pipe, and opcodes with their own timing.

use warpclock::gpu::Gpu;
use warpclock::results::KernelResult;
use warpclock::trace::synthetic::{Synthetic, Warp};
use warpclock::{Options, Simulator};

use crate::bench::*;
use crate::code::*;
use crate::common::assert_near;

fn launch(gpu: &Gpu, shape: Synthetic, code: impl FnMut(&mut Warp)) -> KernelResult {
    let options = Options { threads: Some(1), ..Options::default() };
    Simulator::new(gpu, &options).unwrap().launch(shape.build(code).unwrap()).unwrap()
}

/// The whole card's tera-operations a second at `mhz`, on independent instructions that take these opcodes in turn.
fn rate(preset: &str, mhz: f64, opcodes: &str) -> f64 {
    let mut gpu = Gpu::preset(preset).unwrap();
    let (sms, opcodes) = (f64::from(gpu.sm.count), Vec::from_iter(opcodes.split(' ')));
    // In turn, no warp is left to finish alone.
    gpu.set_all([("sm.count", "1"), ("l2.size_mib", "1"), ("sm.scheduler", "round-robin")]).unwrap();
    let [short, long] = [4, 12].map(|rounds| {
        launch(&gpu, Synthetic::new("k").architecture(gpu.architecture).warps(16).registers(96), |warp| {
            warp.repeat(rounds, |warp, _| {
                for (sum, opcode) in (16..80).step_by(8).cycle().zip(opcodes.iter().cycle()).take(32) {
                    warp.op(&format!("{opcode} R{sum}, R5, 0x3, R{sum}"));
                }
            });
        })
    });
    let operations = |run: &KernelResult| run.pipes.values().map(|pipe| pipe.operations).sum::<u64>();
    (operations(&long) - operations(&short)) as f64 / (long.cycles - short.cycles) as f64 * sms * mhz / 1e6
}

#[test]
fn each_preset_reaches_its_published_rates() {
    const PACKED: &str = "HFMA2 HFMA2.MMA";
    const F16: &str = "HMMA.16816.F16";
    const F32: &str = "HMMA.16816.F32";
    const TF32: &str = "HMMA.1688.F32.TF32";
    const I8: &str = "IMMA.16832.S8.S8";
    const I4: &str = "IMMA.16864.S4.S4";
    const FP8: &str = "QMMA.16832.F16.E4M3.E4M3";
    const GROUP: &str = "HGMMA.64x256x16.F32";
    type Rate = (&'static str, f64);
    // Dense rates, with the clock at which NVIDIA gives them.
    #[rustfmt::skip]
    let published: &[(&str, f64, &[Rate])] = &[
        ("v100", 1530.0, &[("FFMA", 15.7), ("DFMA", 7.8), ("HFMA2", 31.3), ("HMMA.884.F32.F32.STEP0", 125.0)]),
        ("rtx2060", 1680.0, &[("FFMA", 6.5), ("DFMA", 0.2), ("HFMA2", 12.9), ("HMMA.1688.F16", 51.6), ("HMMA.1688.F32", 25.8),
            ("IMMA.8816.S8.S8", 103.2), ("IMMA.8832.S4.S4", 206.4)]),
        ("a100", 1410.0, &[("FFMA", 19.5), ("DFMA", 9.7), (PACKED, 78.0), (F32, 312.0), (TF32, 156.0), (I8, 624.0), (I4, 1248.0),
            ("BMMA.168256.AND.POPC", 4992.0), ("DMMA.884", 19.5)]),
        ("rtx3070", 1725.0, &[("FFMA", 20.3), ("DFMA", 0.317), (PACKED, 20.3), (F16, 81.3), (F32, 40.6), (TF32, 20.3), (I8, 162.6),
            (I4, 325.2), ("DMMA.884", 0.317)]),
        ("rtx4090", 2520.0, &[("FFMA", 82.6), ("DFMA", 1.29), (PACKED, 82.6), (F16, 330.3), (F32, 165.2), (TF32, 82.6), (FP8, 660.6),
            ("QMMA.16832.F32.E4M3.E4M3", 330.3), (I8, 660.6), (I4, 1321.2), ("DMMA.884", 1.29)]),
        ("h100-sxm", 1980.0, &[("FFMA", 66.9), ("DFMA", 33.5), (PACKED, 133.8), ("DMMA.16x8x16", 66.9)]),
        ("h100-sxm", 1830.0, &[(GROUP, 989.4), ("HGMMA.64x256x8.F32.TF32", 494.7), ("QGMMA.64x256x32.F32.E4M3.E4M3", 1978.9),
            ("IGMMA.64x256x32.S8.S8", 1978.9)]),
        ("h100-pcie", 1755.0, &[("FFMA", 51.2), ("DFMA", 25.6), (PACKED, 102.4), ("DMMA.16x8x16", 51.2)]),
        ("h100-pcie", 1620.0, &[(GROUP, 756.0)]),
        ("h200", 1980.0, &[("FFMA", 66.9), ("DFMA", 33.5), ("DMMA.16x8x16", 66.9)]),
        ("h200", 1830.0, &[(GROUP, 989.4)]),
        ("b200", 1965.0, &[("FFMA", 75.0), ("DFMA", 37.0), ("DMMA.16x8x16", 37.0)]),
        ("b200", 1850.0, &[("UTCHMMA", 2250.0), ("UTCQMMA", 4500.0), ("UTCOMMA", 9000.0)]),
        ("rtx5070", 2512.0, &[("FFMA", 30.9), (PACKED, 30.9), (F16, 123.5), (F32, 61.7), (TF32, 30.9), (FP8, 246.9), (I8, 246.9),
            ("OMMA.SF.16864.F32.E2M1.E2M1", 493.9)]),
    ];
    assert!(Gpu::preset_names().all(|name| published.iter().any(|row| row.0 == name)));
    for &(preset, mhz, rates) in published {
        for &(opcodes, tera) in rates {
            assert_near(&format!("{opcodes} on {preset}"), rate(preset, mhz, opcodes), tera, 0.06);
        }
    }
}

#[test]
fn a_product_in_tensor_memory_has_the_shape_of_its_descriptor() {
    let product = |opcode: &str, moves: &[&str]| {
        let run = launch(&gpu(""), Synthetic::new("k").architecture(100), |warp| {
            moves.iter().for_each(|sass| warp.op(sass));
            warp.op(&format!("{opcode} gdesc[UR8], gdesc[UR10], tmem[UR6], tmem[UR4], idesc[UR5], UPT"));
        });
        (run.pipes["tensor"].operations / 2, run.pipes["tensor"].busy_cycles / 4.0)
    };
    assert_eq!(product("UTCHMMA", &["UMOV UR5, 0x8400010"]), (128 * 256 * 16, 256.0));
    assert_eq!(product("UTCQMMA", &["MOV R2, 0x8100010", "R2UR UR5, R2"]), (128 * 64 * 32, 64.0));
    // Half of the rows, of TF32, take as long as all of them.
    assert_eq!(product("UTCHMMA", &["UMOV UR5, 0x4100910"]), (64 * 64 * 8, 64.0));
    assert_eq!(product("UTCHMMA.2CTA", &["UMOV UR5, 0x10400010"]), (128 * 256 * 16, 256.0));
    let unknown = product("UTCHMMA", &["UMOV UR5, 0x8400010", "ULOP3.LUT UR5, UR5, UR7, URZ, 0xfc, !UPT"]);
    assert_eq!(unknown, (128 * 128 * 16, 128.0));
}

#[test]
fn a_gemm_has_twice_m_n_k_operations() {
    let (m, n, k) = (64, 32, 128);
    let on_tensor_cores = launch(&gpu(""), Synthetic::new("gemm").blocks(m / 16).warps(n / 8), |warp| {
        warp.repeat(k / 16, |warp, _| warp.op("HMMA.16816.F32 R16, R4, R8, R16"));
    });
    let by_thread = launch(&gpu(""), Synthetic::new("gemm").blocks(m).warps(n / 16), |warp| {
        warp.lanes(0xffff).repeat(k, |warp, _| warp.op("FFMA R16, R4, R9, R16"));
    });
    let (tensor, fp32, products) =
        (on_tensor_cores.pipes["tensor"], by_thread.pipes["fp32"], u64::from(m * n) * k);
    assert_eq!((tensor.operations, fp32.operations), (2 * products, 2 * products));
    assert_eq!((tensor.instructions, fp32.instructions), (products / 2048, products / 16));
    assert_eq!(tensor.busy_cycles, products as f64 / 256.0);
    let counted: u64 = by_thread.pipes.values().map(|pipe| pipe.instructions).sum();
    assert_eq!(counted, by_thread.warp_instructions);
}

#[test]
fn a_fractional_rate_is_kept() {
    let long = |changes| Launch::new(1, 1, |_, _| vec![arithmetic("IADD3"); 1001]).time(changes);
    assert_eq!(["pipes.alu_interval=1.25", "pipes.alu_interval=2.75"].map(long), [1250, 2750]);
}

#[test]
fn an_opcode_can_have_a_pipe_an_interval_and_a_latency_of_its_own() {
    let own = "opcode.MUFU.TANH.pipe=tanh opcode.MUFU.TANH.interval=3 opcode.mufu.tanh.latency=50";
    assert_eq!(
        [each(1, own, |_| arithmetic("MUFU.TANH")), each(1, own, |_| arithmetic("MUFU.RCP"))],
        [3.0, 8.0]
    );
    assert_eq!(each(1, own, |_| arithmetic("MUFU.TANH").chained()), 50.0);
    assert_eq!(each(1, own, |index| arithmetic(["MUFU.TANH", "MUFU.RCP"][index as usize % 2])), 4.0);
    assert_eq!(Launch::block(&[&[arithmetic("MUFU.TANH")]]).run(own).pipes["tanh"].instructions, 1);

    assert_eq!(each(1, "opcode.FFMA.latency=9", |_| arithmetic("FFMA").stall(4)), 9.0);
    assert_eq!(each(1, "opcode.FFMA.pipe=alu", |_| arithmetic("FFMA")), 2.0);
    assert_eq!(each(1, "opcode.LDS.interval=5", |_| access("LDS", 0x400)), 5.0);
    assert_eq!(each(1, "opcode.LDS.latency=70", |_| access("LDS", 0x400).chained()), 70.0);
}

#[test]
fn a_latency_holds_only_what_needs_the_result_and_round_a_loop() {
    let cycles = |latency: u32, chains: u64| {
        let loop_of = |rounds| {
            launch(&gpu(&format!("pipes.fixed_latency={latency}")), Synthetic::new("k"), |warp| {
                warp.repeat(rounds, |warp, _| {
                    (0..chains).for_each(|chain| warp.op(&format!("FADD R{chain}, R{chain}, 1")))
                });
            })
        };
        (loop_of(20).cycles - loop_of(10).cycles) / 10
    };
    // A round also has a taken branch, of 5 cycles.
    assert_eq!([cycles(40, 4), cycles(40, 8), cycles(6, 8)], [45, 45, 13]);
}
