//! SMs, their ports and their execution units.

use super::{Setting, Translation};
use crate::layout::SUB_CORES;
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
            self.put("-gpgpu_kernel_launch_latency", "launch.kernel_mhz", self.clocks.core)?;
        }
        if let Some(cycles) = config.number("-gpgpu_tb_launch_latency")?.filter(|&cycles| cycles > 0.0) {
            self.put("-gpgpu_tb_launch_latency", "launch.block_interval", cycles)?;
        }
        let Some(cache) = self.cache("-gpgpu_cache:il1")? else { return Ok(()) };
        self.put("-gpgpu_cache:il1", "fetch.cache_kib", (cache.bytes / 1024.0).ceil().max(1.0))?;
        if cache.bytes > 0.0 {
            self.put("-gpgpu_cache:il1", "fetch.line_bytes", cache.line_bytes)
        } else {
            Ok(())
        }
    }

    pub(super) fn pipes(&mut self) -> Result<()> {
        const INT: &str = "-trace_opcode_latency_initiation_int";
        const SP: &str = "-trace_opcode_latency_initiation_sp";
        const DP: &str = "-trace_opcode_latency_initiation_dp";
        const SFU: &str = "-trace_opcode_latency_initiation_sfu";
        const TEXTURE: &str = "-trace_opcode_latency_initiation_spec_op_2";
        const TENSOR: &str = "-trace_opcode_latency_initiation_spec_op_3";
        let (config, base) = (self.config, &self.base.pipes);
        let pair =
            |option| config.get(option).map(|it| it.list::<u32>(',', 2, "latency,interval")).transpose();
        let fp64_sharers = if config.flag("-is_dp_pipeline_shared_for_subcores")? { 4.0 } else { 1.0 };
        for (option, count, key, preset, sharers) in [
            (INT, "-gpgpu_num_int_units", "pipes.alu_interval", base.alu_interval, 1.0),
            (INT, "-gpgpu_num_int_units", "pipes.multiply_interval", base.multiply_interval, 1.0),
            (SP, "-gpgpu_num_sp_units", "pipes.fp32_interval", base.fp32_interval, 1.0),
            (DP, "-gpgpu_num_dp_units", "pipes.fp64_interval", base.fp64_interval, fp64_sharers),
            (SFU, "-gpgpu_num_sfu_units", "pipes.special_interval", base.special_interval, 1.0),
        ] {
            let interval = pair(option)?.map_or(preset, |pair| f64::from(pair[1].max(1)) * sharers);
            self.put(option, key, (interval / self.units_in_a_sub_core(count)?).max(1.0))?;
        }
        for (option, key) in
            [(DP, "pipes.fp64_latency"), (SFU, "pipes.special_latency"), (TEXTURE, "l1.texture_latency")]
        {
            pair(option)?.map_or(Ok(()), |pair| self.put(option, key, pair[0]))?;
        }
        // Accel-Sim's own stages add to these, so configurations give less than the hardware's latency.
        let longest = [pair(INT)?, pair(SP)?]
            .into_iter()
            .flatten()
            .map(|pair| pair[0])
            .fold(base.fixed_latency, u32::max);
        self.put(SP, "pipes.fixed_latency", longest)?;
        // It times every product alike, whatever its shape. Its second version gives 0, and goes by the shape.
        let cores = self.units_in_a_sub_core("-gpgpu_num_tensor_core_units")?;
        let Some(pair) = pair(TENSOR)?.filter(|pair| pair[1] > 0) else {
            return self.put(TENSOR, "pipes.mma_macs_per_cycle", base.mma_macs_per_cycle * cores);
        };
        ["HMMA", "IMMA"].iter().try_for_each(|opcode| {
            self.put(TENSOR, &format!("opcode.{opcode}.latency"), pair[0])?;
            self.put(TENSOR, &format!("opcode.{opcode}.interval"), f64::from(pair[1]) / cores)
        })
    }

    /// From an option that counts an SM's. With none, Accel-Sim gives the work to another unit.
    fn units_in_a_sub_core(&self, option: &'static str) -> Result<f64> {
        Ok(self
            .config
            .number(option)?
            .filter(|&units| units > 0.0)
            .map_or(1.0, |units| units / SUB_CORES as f64))
    }
}
