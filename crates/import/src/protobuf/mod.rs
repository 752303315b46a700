//! The protobuf traces of the MICRO 2025 simulator and GCStack+: a file that lists the launches, a file
//! for each block, and the static code, with its control bits, as JSON.

mod blocks;
mod code;
mod parser;
mod wire;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use prost::Message;
use rustc_hash::FxHashMap;

use super::input::open_file;
use super::list::List;
use super::outside::Format;
use super::pipeline::{self, Job, Target};
use warpclock_base::{Error, Result};
use warpclock_trace::build::{Findings, Header, Sites, Topic};
use warpclock_trace::{Command, Kernel, Launch, limits};

mod schema {
    include!(concat!(env!("OUT_DIR"), "/dynamic_trace.rs"));
}

/// The file that stands for the whole trace, and the static code's place beside it.
pub(super) const PROGRAM_FILE: &str = "dynamic_trace.pb";
const CODE_FILE: &str = "extra_info/enhanced_execution_info.json";

pub(super) struct Protobuf {
    path: PathBuf,
    /// Each launch, with the folder of its blocks.
    launches: Vec<(Header, PathBuf)>,
    other_devices: bool,
    code: OnceLock<Result<code::Code>>,
}

fn header(launch: &schema::Launch, architecture: u32) -> std::result::Result<Header, String> {
    let shape = |size: Option<schema::Size>| size.map_or([0; 3], |size| [size.x, size.y, size.z]);
    // The tracer numbers the variants of a function.
    let name = launch.name.rsplit_once("___").filter(|(_, variant)| variant.parse::<u32>().is_ok());
    let header = Header {
        launch: Launch {
            name: name.map_or(&*launch.name, |(name, _)| name).into(),
            grid: shape(launch.grid),
            block: shape(launch.block),
            cluster: [1; 3],
            shared_bytes: launch.shared_bytes,
            registers: launch.registers,
            architecture,
            id: launch.id as u64,
            ..Launch::default()
        },
        shared_base: launch.shared_base,
        local_base: launch.local_base,
    };
    header.launch.check().map_err(|cause| format!("kernel {}: {cause}", launch.id))?;
    Ok(header)
}

fn read_program(path: &Path) -> Result<schema::Program> {
    let (mut file, size) = open_file(path)?;
    if size > limits::CHUNK_BYTES as u64 {
        return Err(Error::file(
            path,
            format_args!("it is over the limit of {} MiB", limits::CHUNK_BYTES >> 20),
        ));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|error| Error::file(path, error))?;
    schema::Program::decode(&bytes[..]).map_err(|error| Error::file(path, error))
}

impl Protobuf {
    pub fn open(path: &Path) -> Result<(List, Self)> {
        let program = read_program(path)?;
        let launches_any = |device: &schema::Device| device.streams.values().any(|s| !s.launches.is_empty());
        let mut devices = program.devices.iter().filter(|(_, device)| launches_any(device));
        let (mut list, mut launches) = (List::default(), Vec::new());
        let first = devices.next();
        for (device, (number, stream)) in
            first.iter().flat_map(|(id, device)| device.streams.iter().map(move |s| (id, s)))
        {
            let mut by_id = FxHashMap::from_iter(stream.launches.iter().map(|launch| (launch.id, launch)));
            for event in &stream.events {
                if let Some(name) = event.strip_prefix("kernel-") {
                    let launch = name.split('.').next().and_then(|id| by_id.remove(&id.parse().ok()?));
                    let launch = launch
                        .ok_or_else(|| Error::file(path, format_args!("{event:?} is not described")))?;
                    let folder = format!("threadblocks/device_{device}/stream_{number}/kernel_{}", launch.id);
                    let header =
                        header(launch, program.architecture).map_err(|cause| Error::file(path, cause))?;
                    list.commands.push(Command::Launch(launches.len()));
                    launches.push((header, path.with_file_name(folder)));
                } else {
                    list.other(event.trim()).map_err(|cause| Error::file(path, cause))?;
                }
            }
        }
        if launches.is_empty() {
            return Err(Error::file(
                path,
                format_args!("it launches no kernels; is it a trace's {PROGRAM_FILE}?"),
            ));
        }
        let other_devices = devices.next().is_some();
        Ok((list, Self { path: path.into(), launches, other_devices, code: OnceLock::new() }))
    }
}

impl Format for Protobuf {
    fn launch(&self, index: usize) -> Result<Launch> {
        Ok(self.launches[index].0.launch.clone())
    }

    fn weight(&self, index: usize) -> Option<u64> {
        let launch = &self.launches.get(index)?.0.launch;
        Some(launch.grid_blocks().min(u32::MAX.into()) * u64::from(launch.warps_per_block()))
    }

    fn import(&self, index: usize, job: &Job) -> Result<(Kernel, Findings)> {
        let (header, folder) = &self.launches[index];
        let code = self.code.get_or_init(|| code::read(&self.path.with_file_name(CODE_FILE)));
        let code = code.as_ref().map_err(Error::clone)?;
        let (files, sites) = (blocks::BlockFiles::open(folder)?, Sites::default());
        let bytes = files.bytes();
        let target = Target { header: header.clone(), path: folder, line: None, sites: &sites };
        let (kernel, mut findings) = pipeline::run(target, files, job, bytes, || {
            let mut parser = parser::Parser::new(code, &sites);
            move |parcel: &super::parcel::Parcel, recorder: &mut _| {
                parcel.unpack(recorder, |bytes, recorder| parser::parse(&mut parser, bytes, recorder))
            }
        })?;
        if self.other_devices {
            findings.raise(Topic::SeveralDevices, || PROGRAM_FILE.into());
        }
        Ok((kernel, findings))
    }

    fn files(&self) -> Vec<PathBuf> {
        let blocks =
            self.launches.iter().flat_map(|(_, folder)| folder.read_dir().into_iter().flatten().flatten());
        blocks.map(|entry| entry.path()).chain([self.path.with_file_name(CODE_FILE)]).collect()
    }
}
