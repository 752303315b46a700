//! `warpclock gpus`

use std::path::PathBuf;

use crate::Result;
use crate::gpu::Gpu;
use crate::report::text::write_table;

use super::args::GpuArgs;
use super::output::Destination;

/// The generation that `--set` changes when no GPU is named.
const DEFAULT_ARCHITECTURE: u32 = 90;

#[derive(clap::Args)]
pub struct Args {
    /// A preset or a description file, to print as TOML with every key
    #[arg(conflicts_with = "gpu")]
    name: Option<PathBuf>,
    /// Print the preset's own file, which gives the source of each figure
    #[arg(long, requires = "name", conflicts_with = "GpuArgs")]
    sources: bool,
    #[command(flatten)]
    gpu: GpuArgs,
}

pub fn run(mut args: Args) -> Result<()> {
    args.gpu.gpu = args.name.or(args.gpu.gpu);
    let text = match &args.gpu.gpu {
        Some(name) if args.sources => Gpu::preset_source(&name.to_string_lossy())?.into(),
        _ if args.gpu.inputs().next().is_none() && args.gpu.set.is_empty() => return list(),
        _ => args.gpu.describe(DEFAULT_ARCHITECTURE)?.to_toml(),
    };
    Destination::Stdout.write(|out| out.write_all(text.as_bytes()))
}

fn list() -> Result<()> {
    let gpus: Vec<_> = Gpu::preset_names().map(Gpu::preset).collect::<Result<_>>()?;
    let titles =
        ["<name", "sm", "SMs", "MHz", "L1 KiB", "L2 MiB", "DRAM GB/s", "<error in cycles", "<description"];
    let rows = gpus.into_iter().map(|gpu| {
        let error =
            Gpu::preset_error(&gpu.name).map(|error| format!("{:.1}% on {}", error.percent, error.basis));
        vec![
            gpu.name,
            gpu.architecture.to_string(),
            gpu.sm.count.to_string(),
            gpu.sm.clock_mhz.to_string(),
            gpu.l1.size_kib.to_string(),
            gpu.l2.size_mib.to_string(),
            gpu.dram.bandwidth_gb_s.to_string(),
            error.unwrap_or_else(|| "not measured".into()),
            gpu.description,
        ]
    });
    Destination::Stdout.write(|out| write_table(out, &titles, rows))
}
