//! SMs, their ports and their execution units.

use super::{Setting, Translation};
use warpclock_base::Result;

const MAX_GPCS: f64 = 256.0;
/// The part of a flit that is not data.
const FLIT_HEADER_BYTES: f64 = 8.0;

impl Translation<'_> {
    pub(super) fn cores(&mut self) -> Result<()> {
        let (config, base) = (self.config, self.base);
        let mut sms_per_gpc = f64::from(base.sm.count) / f64::from(base.interconnect.gpcs);
        if let Some(clusters) = config.number("-gpgpu_n_clusters")? {
            let count = clusters * config.number("-gpgpu_n_cores_per_cluster")?.unwrap_or(1.0);
            // Accel-Sim has no GPCs: they keep about the size that they have in the base.
            let gpcs = (count / sms_per_gpc).round().clamp(1.0, MAX_GPCS);
            self.put("-gpgpu_n_clusters", "sm.count", count)?;
            self.put("-gpgpu_n_clusters", "interconnect.gpcs", gpcs)?;
            sms_per_gpc = count / gpcs;
        }
        if let Some(flit) = config.number("-icnt_flit_size")? {
            let data = if flit > 32.0 { flit - FLIT_HEADER_BYTES } else { flit };
            let bytes = data * self.clocks.interconnect / self.clocks.core;
            for (port, bytes) in [("sm", bytes), ("gpc", bytes * sms_per_gpc.ceil())] {
                self.put("-icnt_flit_size", &format!("interconnect.{port}_read_bytes"), bytes)?;
                self.put("-icnt_flit_size", &format!("interconnect.{port}_write_bytes"), bytes)?;
            }
        }
        if let Some(setting) = config.get("-gpgpu_shader_core_pipeline") {
            let threads = setting.list::<u32>(':', 1, "threads:32")?[0];
            self.put("-gpgpu_shader_core_pipeline", "sm.max_warps", threads / 32)?;
        }
        let kernels = match config.number("-gpgpu_concurrent_kernel_sm")? {
            None | Some(0.0) => 1.0,
            Some(_) => config.number("-gpgpu_max_concurrent_kernel")?.unwrap_or(32.0).min(128.0),
        };
        self.put("-gpgpu_max_concurrent_kernel", "launch.resident_kernels", kernels)?;
        self.copy("-gpgpu_shader_cta", "sm.max_blocks")?;
        self.copy("-gpgpu_shader_registers", "sm.registers")?;
        match config.get("-gpgpu_scheduler").map(Setting::text).transpose()? {
            Some("lrr" | "rrr") => self.put("-gpgpu_scheduler", "sm.scheduler", "round-robin")?,
            Some("gto" | "old") => self.put("-gpgpu_scheduler", "sm.scheduler", "oldest")?,
            _ => config.forget("-gpgpu_scheduler"),
        }
        if let Some(cycles) = config.number("-gpgpu_kernel_launch_latency")? {
            self.put("-gpgpu_kernel_launch_latency", "launch.kernel_ns", self.nanoseconds(cycles))?;
        }
        match self.cache("-gpgpu_cache:il1")? {
            Some(cache) => {
                self.put("-gpgpu_cache:il1", "fetch.cache_kib", (cache.bytes / 1024.0).ceil().max(1.0))
            }
            None => Ok(()),
        }
    }

    /// Fixed latencies come from the trace's control bits, so most units give only their interval.
    pub(super) fn pipes(&mut self) -> Result<()> {
        let fp64_sharers = if self.config.flag("-is_dp_pipeline_shared_for_subcores")? { 4.0 } else { 1.0 };
        let units: [(_, &[&str], &[&str], _); 5] = [
            (
                "-trace_opcode_latency_initiation_int",
                &[],
                &["pipes.alu_interval", "pipes.multiply_interval"],
                1.0,
            ),
            ("-trace_opcode_latency_initiation_sp", &[], &["pipes.fp32_interval"], 1.0),
            (
                "-trace_opcode_latency_initiation_dp",
                &["pipes.fp64_latency"],
                &["pipes.fp64_interval"],
                fp64_sharers,
            ),
            (
                "-trace_opcode_latency_initiation_sfu",
                &["pipes.special_latency"],
                &["pipes.special_interval"],
                1.0,
            ),
            ("-trace_opcode_latency_initiation_spec_op_2", &["l1.texture_latency"], &[], 1.0),
        ];
        for (option, latencies, intervals, sharers) in units {
            let Some(setting) = self.config.get(option) else { continue };
            let pair = setting.list::<u32>(',', 2, "latency,interval")?;
            latencies.iter().try_for_each(|key| self.put(option, key, pair[0]))?;
            intervals
                .iter()
                .try_for_each(|key| self.put(option, key, f64::from(pair[1].max(1)) * sharers))?;
        }
        Ok(())
    }
}
