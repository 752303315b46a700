//! The L1, the L2 and DRAM.

use super::{SECTOR_BYTES, Setting, Translation};
use warpclock_base::Result;

/// The order of `-gpgpu_dram_timing_opt` where its values have no names.
const DRAM_TIMINGS: [&str; 14] =
    ["nbk", "CCD", "RRD", "RCD", "RAS", "RP", "RC", "CL", "WL", "CDLR", "WR", "nbkgrp", "CCDL", "RTPL"];
/// Those that are a key's time.
const DRAM_TIMES: [(&str, &str); 6] = [
    ("RRD", "dram.trrd_ns"),
    ("RAS", "dram.tras_ns"),
    ("CL", "dram.tcl_ns"),
    ("CDLR", "dram.twtr_ns"),
    ("WR", "dram.twr_ns"),
    ("RTPL", "dram.trtp_ns"),
];
const MAX_DRAM_QUEUE: f64 = 64.0;

impl Translation<'_> {
    pub(super) fn l1(&mut self) -> Result<()> {
        let config = self.config;
        self.copy("-gpgpu_l1_latency", "l1.latency")?;
        self.copy("-gpgpu_smem_latency", "l1.shared_latency")?;
        let shared_kib = config.number("-gpgpu_shmem_size")?.map(|bytes| (bytes / 1024.0).ceil() as u32);
        if shared_kib.is_some() {
            // Accel-Sim lets blocks have all of it.
            self.put("-gpgpu_shmem_size", "l1.reserved_bytes", 0)?;
        }
        // Without the switch, a few options on top of a preset mean its own, unified L1.
        let is_stated = config.has("-gpgpu_adaptive_cache_config") || config.has("-gpgpu_cache:dl1");
        if config.flag("-gpgpu_adaptive_cache_config")? || !is_stated {
            return self.unified_l1(shared_kib);
        }
        let base = &self.base.l1;
        let largest = base.carveouts_kib.last().copied().unwrap_or(0);
        let cache_kib = self.cache("-gpgpu_cache:dl1")?.map(|cache| (cache.bytes / 1024.0).ceil().max(1.0));
        let shared_kib = shared_kib.unwrap_or(largest);
        self.put("-gpgpu_shmem_size", "l1.carveouts_kib", vec![shared_kib])?;
        let cache_kib = cache_kib.unwrap_or((base.size_kib - largest).into());
        self.put("-gpgpu_cache:dl1", "l1.size_kib", cache_kib + f64::from(shared_kib))
    }

    fn unified_l1(&mut self, shared_kib: Option<u32>) -> Result<()> {
        const OPTION: &str = "-gpgpu_shmem_option";
        let setting = self.config.get(OPTION);
        self.copy("-gpgpu_unified_l1d_size", "l1.size_kib")?;
        let mut carveouts = match (setting, shared_kib) {
            (Some(setting), _) => setting.list::<u32>(',', 1, "sizes in KB, such as 0,8,16,32")?,
            (None, Some(kib)) => self.base.l1.carveouts_kib.iter().copied().chain([kib]).collect(),
            (None, None) => return Ok(()),
        };
        carveouts.sort_unstable();
        carveouts.dedup();
        let fault =
            |cause: String| setting.or(self.config.get("-gpgpu_shmem_size")).map(|at| at.error(&cause));
        let enough =
            carveouts.iter().position(|&kib| Some(kib) >= shared_kib).filter(|_| shared_kib.is_some());
        carveouts.truncate(enough.map_or(usize::MAX, |index| index + 1));
        let largest = carveouts[carveouts.len() - 1];
        let size_kib = self.config.number("-gpgpu_unified_l1d_size")?.unwrap_or(self.base.l1.size_kib.into());
        let error = match shared_kib {
            Some(kib) if kib > largest => {
                fault(format!("ends at {largest} KB, below the {kib} KB of -gpgpu_shmem_size"))
            }
            _ if f64::from(largest) >= size_kib => fault(format!(
                "reaches {largest} KB, which leaves no cache in the {size_kib} KB of -gpgpu_unified_l1d_size"
            )),
            _ => None,
        };
        error.map_or_else(|| self.put(OPTION, "l1.carveouts_kib", carveouts), Err)
    }

    pub(super) fn l2(&mut self) -> Result<()> {
        let config = self.config;
        let mut slices = f64::from(self.base.l2.slices);
        if let Some(channels) = config.number("-gpgpu_n_mem")? {
            slices = channels * config.number("-gpgpu_n_sub_partition_per_mchannel")?.unwrap_or(1.0);
            self.put("-gpgpu_n_mem", "l2.slices", slices)?;
            self.put("-gpgpu_n_mem", "dram.channels", channels)?;
            let partitions = config.number("-gpgpu_n_chiplet_partition")?.unwrap_or(1.0);
            self.put("-gpgpu_n_chiplet_partition", "l2.partitions", partitions.clamp(1.0, 2.0))?;
            if partitions > 2.0 {
                config.forget("-gpgpu_n_chiplet_partition");
            }
        }
        if let Some(cache) = self.cache("-gpgpu_cache:dl2")? {
            // `none` becomes the smallest cache there can be, a line for each slice.
            let mib = (slices * cache.bytes.max(128.0) / 1024.0).ceil().max(2.0) / 1024.0;
            self.put("-gpgpu_cache:dl2", "l2.size_mib", mib)?;
            self.put("-gpgpu_cache:dl2", "l2.ways", self.ways("-gpgpu_cache:dl2", &cache))?;
            cache.port_bytes.map_or(Ok(()), |bytes| self.put("-gpgpu_cache:dl2", "l2.slice_bytes", bytes))?;
            self.l2_policies()?;
        }
        // This option is all that an L2 hit adds to an L1 hit, in core cycles.
        if let Some(cycles) = config.number("-gpgpu_l2_rop_latency")? {
            let travel = (cycles / 2.0).floor().max(4.0);
            let lookup = ((cycles - travel) * self.clocks.l2 / self.clocks.core).round().max(1.0);
            self.put("-gpgpu_l2_rop_latency", "interconnect.latency", travel)?;
            self.put("-gpgpu_l2_rop_latency", "l2.latency", lookup)?;
            self.put("-gpgpu_l2_rop_latency", "l2.latency_spread", 0)?;
        }
        Ok(())
    }

    /// The rest of `kind:sets:line:ways,replacement:write:allocation:write allocation:index,table:MSHRs:…`.
    fn l2_policies(&mut self) -> Result<()> {
        const OPTION: &str = "-gpgpu_cache:dl2";
        let Some(text) = self.config.get(OPTION).map(Setting::text).transpose()? else { return Ok(()) };
        let field =
            |group: usize, index: usize| Some(text.split(',').nth(group)?.split(':').nth(index)?.trim());
        let has_kind = text.starts_with(char::is_alphabetic);
        let number = |field: Option<&str>| field?.parse::<u32>().ok();
        let Some(line_bytes) = number(field(0, 1 + usize::from(has_kind))) else { return Ok(()) };
        self.put(OPTION, "l2.line_bytes", line_bytes)?;
        self.put(OPTION, "l2.sectored", field(0, 0) == Some("S"))?;
        self.put(OPTION, "l2.fetch_bytes", SECTOR_BYTES)?;
        if let Some(policy) = field(1, 1) {
            // Write-evict passes a write on at once too.
            let is_through = matches!(policy, "T" | "E");
            self.put(OPTION, "l2.write_policy", if is_through { "write-through" } else { "write-back" })?;
        }
        field(1, 3).map_or(Ok(()), |policy| self.put(OPTION, "l2.write_allocate", policy != "N"))?;
        number(field(2, 1)).map_or(Ok(()), |entries| self.put(OPTION, "l2.outstanding", entries))
    }

    /// Returns CL in nanoseconds.
    fn dram_timings(&mut self, setting: &Setting, mhz: f64) -> Result<f64> {
        const OPTION: &str = "-gpgpu_dram_timing_opt";
        let needed = |name| {
            dram_timing(setting, name)?.ok_or_else(|| setting.error(&format!("needs a number for {name}")))
        };
        let ns = |cycles: f64| cycles * 1e3 / mhz;
        self.put(OPTION, "dram.trp_ns", ns(needed("RP")?))?;
        self.put(OPTION, "dram.row_miss_ns", ns(needed("RCD")?))?;
        for (name, key) in DRAM_TIMES {
            dram_timing(setting, name)?.map_or(Ok(()), |cycles| self.put(OPTION, key, ns(cycles)))?;
        }
        if let (Some(cycle), Some(open)) = (dram_timing(setting, "RC")?, dram_timing(setting, "RAS")?) {
            self.put(OPTION, "dram.tras_ns", ns(open.max(cycle - needed("RP")?)))?;
        }
        dram_timing(setting, "nbk")?.map_or(Ok(()), |banks| self.put(OPTION, "dram.banks", banks))?;
        self.put(OPTION, "dram.bank_groups", dram_timing(setting, "nbkgrp")?.unwrap_or(1.0))?;
        let within_group = dram_timing(setting, "CCDL")?.zip(dram_timing(setting, "CCD")?);
        self.put(
            OPTION,
            "dram.tccd_l_bursts",
            within_group.map_or(0.0, |(long, short)| long / short.max(1.0)),
        )?;
        // Accel-Sim has no four-activation window, and idles the bus for two clocks before a write.
        self.put(OPTION, "dram.tfaw_ns", 0)?;
        self.put(OPTION, "dram.trtw_ns", ns(2.0))?;
        needed("CL").map(ns)
    }

    pub(super) fn dram(&mut self) -> Result<()> {
        let config = self.config;
        let mut column_ns = 0.0;
        if config.flag("-gpgpu_simple_dram_model")? {
            self.simple_dram()?;
        } else if let Some(mhz) = self.clocks.dram {
            if let Some(channels) = config.number("-gpgpu_n_mem")?
                && let Some(bus_bytes) = config.number("-gpgpu_dram_buswidth")?
            {
                let chips = channels * config.number("-gpgpu_n_mem_per_ctrlr")?.unwrap_or(1.0);
                let transfers = config.number("-dram_data_command_freq_ratio")?.unwrap_or(2.0) * mhz;
                self.put("-gpgpu_dram_buswidth", "dram.bandwidth_gb_s", chips * bus_bytes * transfers / 1e3)?;
            }
            if let Some(setting) = config.get("-gpgpu_dram_timing_opt") {
                column_ns = self.dram_timings(setting, mhz)?;
            }
            if let Some(entries) = config.number("-gpgpu_frfcfs_dram_sched_queue_size")? {
                // 0 means no limit.
                let entries = if entries == 0.0 { MAX_DRAM_QUEUE } else { entries.min(MAX_DRAM_QUEUE) };
                self.put("-gpgpu_frfcfs_dram_sched_queue_size", "dram.queue", entries)?;
            }
        }
        match config.number("-dram_latency")? {
            Some(cycles) => {
                self.put("-dram_latency", "dram.latency_ns", self.nanoseconds(cycles) + column_ns)
            }
            None => Ok(()),
        }
    }

    /// A fixed latency, and one request from each channel in each DRAM clock, whatever the bus and the rows.
    fn simple_dram(&mut self) -> Result<()> {
        const OPTION: &str = "-gpgpu_simple_dram_model";
        let config = self.config;
        let requests = config.number("-gpgpu_simple_dram_clock_multiplier")?.unwrap_or(1.0);
        let bytes = self.cache("-gpgpu_cache:dl2")?.map_or(SECTOR_BYTES, |cache| cache.request_bytes());
        if let Some((mhz, channels)) = self.clocks.dram.zip(config.number("-gpgpu_n_mem")?) {
            self.put(OPTION, "dram.bandwidth_gb_s", channels * requests * bytes * mhz / 1e3)?;
        }
        config.overridden(&["-gpgpu_dram_", "-dram_", "-gpgpu_frfcfs_", "-gpgpu_n_mem_per_ctrlr"]);
        "row_miss_ns row_miss_sectors refresh_ns trp_ns tras_ns trtp_ns twr_ns trrd_ns tfaw_ns tccd_l_bursts \
         trtw_ns twtr_ns tcl_ns"
            .split_whitespace()
            .try_for_each(|key| self.put(OPTION, &format!("dram.{key}"), 0))?;
        ["dram.read_efficiency", "dram.write_efficiency"].iter().try_for_each(|key| self.put(OPTION, key, 1))
    }
}

/// One value of `nbk=16:CCD=2:…`, or of bare numbers in that order, in DRAM cycles.
fn dram_timing(setting: &Setting, name: &str) -> Result<Option<f64>> {
    let mut fields = setting.text()?.split(':').enumerate().map(|(index, field)| {
        field.split_once('=').unwrap_or((DRAM_TIMINGS.get(index).copied().unwrap_or_default(), field))
    });
    let wrong = |_| setting.error(&format!("needs a number for {name}"));
    fields.find(|field| field.0.trim() == name).map(|field| field.1.trim().parse().map_err(wrong)).transpose()
}
