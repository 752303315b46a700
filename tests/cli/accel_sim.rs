//! Accel-Sim's configurations, command line and statistics, and the faults that its users have met.

use serde_json::json;
use warpclock::gpu::Gpu;

use crate::common::trace::{GLOBAL, Kernel, load, streaming};
use crate::common::{Scratch, assert_contains, assert_near};
use crate::gpus::described;
use crate::run::column;

pub const CONFIG: &str = r#"# A small Volta
-gpgpu_compute_capability_major 7 -gpgpu_compute_capability_minor 0
-gpgpu_n_clusters 10
-gpgpu_n_cores_per_cluster 2   # 20 SMs
-gpgpu_n_mem 8
-gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_clock_domains 1000.0:1000.0:500.0:800.5
-gpgpu_shader_core_pipeline 1024:32
-gpgpu_scheduler lrr
-gpgpu_kernel_launch_latency 5000
-gpgpu_adaptive_cache_config
-gpgpu_unified_l1d_size 128
-gpgpu_shmem_option 0,8,32,96
-gpgpu_shmem_size 98304
-gpgpu_cache:dl2 S:32:128:24,L:B:m:L:P,A:192:4,32:0,32
-gpgpu_l2_rop_latency 160
-dram_latency 100
-gpgpu_dram_buswidth 16
-gpgpu_dram_timing_opt "nbk=16:CCD=1:RRD=3:RCD=12:RAS=28:
                        RP=12:RC=40:CL=0"
-gpgpu_num_reg_banks 16
-gpgpu_L1_banks 4
-gpgpu_num_sched_per_core 4
-gpgpu_ptx_sim_mode 0
"#;

fn configured(kernels: &[Kernel]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("small/gpgpusim.config", CONFIG);
    scratch.write("small/trace.config", "-trace_opcode_latency_initiation_dp 10,8");
    scratch.trace("traces", kernels);
    scratch
}

fn translated(scratch: &Scratch) -> Gpu {
    described(scratch, "--config small/gpgpusim.config --config small/trace.config")
}

/// The values of a statistic, one for each kernel.
fn statistic(log: &str, name: &str) -> Vec<u64> {
    let lines = log.lines().filter_map(|line| line.split_once(" = ").filter(|parts| parts.0.trim() == name));
    lines.map(|parts| parts.1.parse().unwrap()).collect()
}

#[test]
fn options_become_keys() {
    let gpu = translated(&configured(&[]));
    assert_eq!((gpu.name.as_str(), gpu.architecture, gpu.validated), ("small", 70, false));
    assert_eq!((gpu.sm.count, gpu.sm.max_warps, &*gpu.sm.scheduler), (20, 32, "round-robin"));
    assert_eq!((gpu.l1.size_kib, gpu.l1.carveouts_kib), (128, vec![0, 8, 32, 96]));
    assert_eq!((gpu.l2.size_mib, gpu.l2.slices, gpu.l2.ways), (1.5, 16, 24));
    assert_eq!(gpu.interconnect.latency + 2 * gpu.l2.latency, 160);
    assert_eq!(
        (gpu.dram.bandwidth_gb_s, gpu.dram.latency_ns, gpu.launch.kernel_ns),
        (204.928, 100.0, 5000.0)
    );
    assert_eq!((gpu.pipes.fp64_latency, gpu.pipes.fp64_interval), (10, 8.0));
}

#[test]
fn one_note_lists_the_options_without_effect() {
    let (_, notes) = configured(&[]).run("gpus --config small", 0);
    assert_eq!(notes.lines().count(), 1);
    assert!(notes.ends_with("no effect: -gpgpu_L1_banks -gpgpu_num_reg_banks\n"), "{notes}");
}

#[test]
fn switches_cache_policies_and_units_become_keys() {
    let scratch = Scratch::new();
    scratch.write(
        "c",
        "-gpgpu_gmem_skip_L1D 1 -gpgpu_perfect_mem 1 -gpgpu_perfect_inst_const_cache 1 -gpgpu_lrc_enabled 0 \
         -gpgpu_cache:dl1 N:4:256:64,F:T:m:N:L,A:96:8,16:0,32 -gpgpu_num_sfu_units 8 -gpgpu_num_sched_per_core 2 \
         -trace_opcode_latency_initiation_sp 9,2 -trace_opcode_latency_initiation_spec_op_3 24,16",
    );
    let gpu = described(&scratch, "--config c");
    assert!(
        gpu.l1.bypass && gpu.l2.perfect && gpu.interconnect.perfect && gpu.fetch.perfect && !gpu.l1.sectored
    );
    assert_eq!(
        (gpu.l1.line_bytes, gpu.l1.ways, gpu.l1.outstanding, gpu.interconnect.merged_reads),
        (256, 32, 96, 1)
    );
    assert_eq!((gpu.pipes.fixed_latency, gpu.pipes.special_interval), (9, 4.0));
    assert_eq!(gpu.l1.write_policy, warpclock::gpu::L1WritePolicy::Around);
    let product = gpu.timing("HMMA.1688.F32", warpclock::trace::isa::Op::Mma { macs: 1024 });
    assert_eq!((product.latency, product.interval), (Some(24), 16.0));
    let notes = scratch.run("gpus --config c", 0).1;
    assert_contains(&notes, &["no effect: -gpgpu_num_sched_per_core\n", "32 ways in place of 64", "FIFO"]);
}

#[test]
fn local_accesses_are_not_logged_as_global() {
    let spill = "ffffffff 0 STL 2 R1 R4 4 1 0xfff72c 0 0";
    let log = configured(&[Kernel::new("spill", 1, 1, |_, _| vec![spill.into()])]).ok("-config small");
    let writes = |space| statistic(&log, &format!("L2_cache_stats_breakdown[{space}_ACC_W][TOTAL_ACCESS]"));
    assert_eq!([writes("GLOBAL"), writes("LOCAL")], [[0], [4]]);
}

#[test]
fn the_power_report_has_the_lines_that_its_script_counts() {
    let scratch = configured(&[streaming("add", 4)]);
    scratch.ok("-config small -power_simulation_enabled 0");
    assert!(!scratch.path("accelwattch_power_report.log").exists());
    scratch.ok("-config small -power_simulation_enabled 1");
    let report = scratch.read("accelwattch_power_report.log");
    let lines = Vec::from_iter(report.lines());
    let watts = |line: &&str| line.split_once(" = ").unwrap().1.parse::<f64>().unwrap();
    assert!(lines[0] == "kernel_name = add" && lines[4].starts_with("kernel_avg_power = "), "{report}");
    assert_near("the components", lines[5..38].iter().map(watts).sum(), watts(&lines[4]), 0.001);
}

#[test]
fn the_last_setting_wins_and_set_comes_after_all() {
    let scratch = configured(&[]);
    scratch.write("small/more.config", "-config gpgpusim.config -gpgpu_n_clusters 3 -gpgpu_n_mem 2");
    let gpu = described(&scratch, "--set l2.slices=6 --config small/more.config");
    assert_eq!((gpu.sm.count, gpu.l2.slices), (6, 6));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let scratch = configured(&[]);
    let expected = translated(&scratch);
    scratch.write(
        "small/gpgpusim.config",
        format!("\u{feff}{}", CONFIG.replace('\n', "\r\n").replace(' ', "\t")),
    );
    assert_eq!(translated(&scratch), expected);
}

#[test]
fn a_wrong_option_is_named_with_its_line() {
    let scratch = configured(&[]);
    for (text, message) in [
        ("-gpgpu_n_clusters many", "-gpgpu_n_clusters must be a whole number"),
        ("-gpgpu_n_clusters", "-gpgpu_n_clusters needs a value"),
        ("-gpgpu_n_clusters 0", "`sm.count` must be from 1"),
        ("-gpgpu_n_cluster 4", "did you mean -gpgpu_n_clusters?"),
        ("-gpgpu_clock_domains 1000:1000", "core:interconnect:L2:DRAM"),
        ("-gpgpu_cache:dl2 S:0:128:16", "kind:sets:line:ways"),
        ("-gpgpu_dram_timing_opt \"nbk=16", "never closed"),
        ("gpgpu_n_mem 4", "expected an option"),
    ] {
        scratch.write("bad.config", format!("# wrong\n{text}\n"));
        scratch.refuses("gpus --config bad.config", &["bad.config:2:", message]);
    }
    scratch.write("loop.config", "-config loop.config");
    scratch.refuses("gpus --config loop.config", &["include itself"]);
}

#[test]
fn its_command_line_prints_its_statistics() {
    let scratch = configured(&[streaming("_Z3addPf", 4), streaming("second", 2)]);
    let log = scratch.ok("-trace traces/kernelslist.g -config small/gpgpusim.config -gpgpu_n_clusters 1");
    let result =
        scratch.json("run traces --config small/gpgpusim.config --set sm.count=2 --set interconnect.gpcs=1");
    assert!(
        log.starts_with("Accel-Sim [build ") && log.ends_with("GPGPU-Sim: *** exit detected ***\n"),
        "{log}"
    );
    assert_contains(&log, &["\nkernel_name = _Z3addPf\n", " GB/Sec\n", " (inst/sec)\n"]);
    assert_eq!(json!(statistic(&log, "gpu_sim_cycle")), column(&result, "/cycles"));
    assert_eq!(statistic(&log, "gpu_tot_sim_cycle")[1], result["cycles"]);
    assert_eq!(statistic(&log, "gpu_tot_sim_insn"), [32 * 32, 48 * 32]);
    assert_eq!(statistic(&log, "gpgpu_n_tot_w_icount"), [32, 48]);
    assert_eq!(statistic(&log, "L2_cache_stats_breakdown[GLOBAL_ACC_R][HIT]"), [0, 16]);
    assert_eq!(statistic(&scratch.ok("-config small -gpgpu_flush_l2_cache 1"), "total dram reads"), [32, 48]);
}

/// accel-sim-framework issue 542.
#[test]
fn concurrent_kernels_each_run_once_in_order() {
    let scratch = configured(&[1, 2, 3, 4].map(|blocks| streaming("k", blocks)));
    let log = scratch.ok("-config small -gpgpu_concurrent_kernel_sm 1");
    assert_eq!(statistic(&log, "kernel_launch_uid"), [1, 2, 3, 4]);
    assert_eq!(statistic(&log, "gpgpu_n_tot_w_icount"), [8, 24, 48, 80]);
}

/// accel-sim-framework issue 107.
#[test]
fn copies_and_other_commands_may_stand_between_kernels() {
    let scratch = configured(&[streaming("k", 1), streaming("k", 2)]);
    scratch.write(
        "traces/kernelslist.g",
        "kernel-1.traceg\nMemcpyHtoD,0x1000,64\ncudaMalloc,0x2000,64\nkernel-2.traceg\n",
    );
    assert_eq!(
        statistic(&scratch.ok("-config small -gpgpu_concurrent_kernel_sm 1"), "gpgpu_n_tot_w_icount"),
        [8, 24]
    );
}

/// accel-sim-framework issues 144, 281 and 481.
#[test]
fn a_trace_newer_than_the_configuration_runs_with_one_note() {
    let mut kernel = Kernel::new("k", 1, 1, |_, _| vec!["ffffffff 0 UMOV 0 0 0".into()]);
    kernel.architecture = 75;
    let (log, notes) = configured(&[kernel.clone(), kernel]).run("-config small", 0);
    assert_eq!(statistic(&log, "gpgpu_n_tot_w_icount"), [2, 4]);
    assert_eq!(
        (log.matches("the trace is sm_75 code and small is sm_70").count(), &*notes),
        (1, ""),
        "{log}"
    );
}

#[test]
fn its_scripts_find_one_version_in_the_program_and_the_same_in_the_log() {
    let program = std::fs::read(env!("CARGO_BIN_EXE_warpclock")).unwrap();
    let strings =
        program.split(|byte| !byte.is_ascii_graphic()).filter_map(|word| std::str::from_utf8(word).ok());
    let versions: Vec<_> = strings.filter(|word| word.contains("accelsim-commit")).collect();
    let log = configured(&[streaming("k", 1)]).ok("-config small");
    assert_eq!(
        [log.lines().next().unwrap()],
        *Vec::from_iter(versions.iter().map(|it| format!("Accel-Sim [build {it}]")))
    );
}

#[test]
fn later_versions_and_forks_have_the_bandwidth_that_they_mean() {
    let scratch = configured(&[]);
    for (options, gb_s) in [
        ("-gpgpu_simple_dram_model 1 -gpgpu_dram_buswidth 2", 8.0 * 32.0 * 0.8005),
        ("-gpgpu_simple_dram_model 1 -gpgpu_simple_dram_clock_multiplier 2", 8.0 * 64.0 * 0.8005),
        ("-gpgpu_simple_dram_model 0 -gpgpu_dram_buswidth 2", 8.0 * 4.0 * 0.8005),
        ("-gpgpu_clock_domains 1000:1000:500:900:1200:70", 8.0 * 32.0 * 0.9),
        ("-gpgpu_cache:dl2 64:128:8,L:B:m:W:L,A:32:4,4:0,32 -gpgpu_n_mems 3", 8.0 * 32.0 * 0.8005),
    ] {
        scratch.write("fork.config", options);
        let gpu = described(&scratch, "--config small --config fork.config");
        assert_near(options, gpu.dram.bandwidth_gb_s, gb_s, 1e-9);
    }
}

/// gpgpu-sim_distribution issue 214; accel-sim-framework issues 184 and 318. The lines fill half of the
/// L2, so a mapping that left out many slices or sets would lose some of them between the kernels.
#[test]
fn any_count_of_sets_or_channels_spreads_the_lines() {
    for (channels, sets, lines) in [(1, 128, 2048), (144, 1, 2304), (7, 11, 1232)] {
        let mut reader =
            Kernel::new("k", 1, 1, |_, _| (0..lines).map(|line| load(4, 2, GLOBAL + 128 * line)).collect());
        reader.period = 16;
        let options =
            format!("-gpgpu_n_mem {channels} -gpgpu_cache:dl2 S:{sets}:128:16,L:B:m:L:P,A:192:4,32:0,32");
        let log = configured(&[reader.clone(), reader]).ok(&format!("-config small {options}"));
        let reads = statistic(&log, "total dram reads");
        assert_eq!(reads[0], 4 * lines);
        assert!(reads[1] - reads[0] <= reads[0] / 20, "{options}: {reads:?}");
    }
}

/// accel-sim-framework issue 309.
#[test]
fn shared_memory_sizes_that_disagree_are_refused_before_simulating() {
    let mut kernel = streaming("k", 1);
    kernel.shared_bytes = 144 * 1024;
    let scratch = configured(&[kernel]);
    let larger = "-config small -gpgpu_shmem_size 147456";
    scratch.refuses(larger, &["-gpgpu_shmem_option ends at 96 KB", "-gpgpu_shmem_size"]);
    let larger = format!("{larger} -gpgpu_shmem_option 0,144");
    scratch.refuses(&larger, &["-gpgpu_shmem_option", "-gpgpu_unified_l1d_size"]);
    assert_eq!(
        statistic(&scratch.ok(&format!("{larger} -gpgpu_unified_l1d_size 192")), "gpgpu_n_tot_w_icount"),
        [8]
    );
}

/// The same report's cycle count had wrapped around at 32 bits.
#[test]
fn cycles_are_counted_past_32_bits() {
    let scratch = configured(&vec![streaming("k", 1); 5]);
    let result = scratch.json("run traces --set launch.kernel_ns=1e7 --set launch.kernel_mhz=1e5");
    assert!(result["cycles"].as_u64().unwrap() > 5_000_000_000, "{}", result["cycles"]);
}
