//! What the caches of an SM do, and the options that turn a part off or make it perfect.

use super::Translation;
use warpclock_base::Result;

const L1: &str = "-gpgpu_cache:dl1";
/// Options with the one value at which they say what the model does anyway.
const AGREED: [(&str, f64); 14] = [
    ("-gpgpu_sub_core_model", 1.0),
    ("-gpgpu_num_sched_per_core", 4.0),
    ("-gpgpu_max_insn_issue_per_warp", 1.0),
    ("-gpgpu_tensor_core_avail", 1.0),
    ("-gpgpu_flush_l1_cache", 1.0),
    ("-gpgpu_shmem_num_banks", 32.0),
    ("-gpgpu_shmem_limited_broadcast", 0.0),
    ("-gpgpu_shmem_warp_parts", 1.0),
    ("-gpgpu_cache:dl2_texture_only", 0.0),
    ("-gpgpu_perf_sim_memcpy", 1.0),
    ("-gpgpu_dram_scheduler", 1.0),
    ("-gpgpu_max_cycle", 0.0),
    ("-gpgpu_max_insn", 0.0),
    ("-gpgpu_max_cta", 0.0),
];

impl Translation<'_> {
    pub(super) fn switches(&mut self) -> Result<()> {
        let config = self.config;
        AGREED.iter().for_each(|&(option, value)| config.accept(option, value));
        self.switch("-gpgpu_gmem_skip_l1d", "l1.bypass")?;
        self.switch("-gpgpu_perfect_inst_const_cache", "fetch.perfect")?;
        // Its SMs' requests are answered at once.
        self.switch("-gpgpu_perfect_mem", "l2.perfect")?;
        self.switch("-gpgpu_perfect_mem", "interconnect.perfect")?;
        // A fork has a switch for each of the two caches.
        if config.has("-perfect_instruction_cache") && config.flag("-perfect_instruction_cache")? {
            self.put("-perfect_instruction_cache", "fetch.perfect", true)?;
        }
        config.accept("-perfect_constant_cache", f64::from(config.flag("-perfect_instruction_cache")?));
        if config.has("-gpgpu_lrc_enabled") {
            let merged =
                config.number("-gpgpu_lrc_max_merged")?.unwrap_or(self.base.interconnect.merged_reads.into());
            let merged = if config.flag("-gpgpu_lrc_enabled")? { merged.max(1.0) } else { 1.0 };
            self.put("-gpgpu_lrc_max_merged", "interconnect.merged_reads", merged)?;
        }
        self.l1_policies()
    }

    fn switch(&mut self, option: &'static str, key: &str) -> Result<()> {
        let is_on = self.config.flag(option)?;
        if self.config.has(option) { self.put(option, key, is_on) } else { Ok(()) }
    }

    /// The rest of `kind:sets:line:ways,replacement:write:allocation:write allocation:index,table:MSHRs:…`.
    fn l1_policies(&mut self) -> Result<()> {
        let Some(cache) = self.cache(L1)? else { return Ok(()) };
        if cache.bytes == 0.0 {
            return self.put(L1, "l1.bypass", true);
        }
        self.put(L1, "l1.line_bytes", cache.line_bytes)?;
        self.put(L1, "l1.sectored", cache.is_sectored)?;
        self.put(L1, "l1.ways", self.ways(L1, &cache))?;
        let policy = match (cache.policy(1), cache.policy(3)) {
            (Some('B'), _) => Some("write-back"),
            (Some('T'), Some('N')) => Some("write-around"),
            (Some('T'), _) => Some("write-through"),
            (Some('E' | 'L'), _) => Some("write-evict"),
            _ => None,
        };
        policy.map_or(Ok(()), |policy| self.put(L1, "l1.write_policy", policy))?;
        cache.mshrs.map_or(Ok(()), |entries| self.put(L1, "l1.outstanding", entries))
    }
}
