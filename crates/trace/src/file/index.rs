//! The parts of the index as protobuf records, and back.

use super::wct::{self, Transfer};
use crate::{Command, Launch, Order, Schedule, Summary, limits};

pub(super) fn encode_setup(launch: &Launch) -> wct::Setup {
    let Launch { shared_bytes, registers, architecture, stream, cooperative, sm_count, .. } = *launch;
    let (name, [grid, block, cluster]) =
        (launch.name.clone(), [launch.grid, launch.block, launch.cluster].map(Vec::from));
    wct::Setup {
        name,
        grid,
        block,
        cluster,
        shared_bytes,
        registers,
        architecture,
        stream,
        cooperative,
        sm_count,
    }
}

/// The launch without its counts.
pub(super) fn decode_setup(setup: &wct::Setup) -> Result<Launch, String> {
    let wct::Setup { shared_bytes, registers, architecture, stream, cooperative, sm_count, .. } = *setup;
    let shape = |sizes: &[u32]| <[u32; 3]>::try_from(sizes).map_err(|_| "a shape is cut short");
    let launch = Launch {
        name: setup.name.clone(),
        grid: shape(&setup.grid)?,
        block: shape(&setup.block)?,
        cluster: shape(&setup.cluster)?,
        shared_bytes,
        registers,
        architecture,
        stream,
        cooperative,
        sm_count,
        ..Launch::default()
    };
    launch.check().map(|()| launch)
}

/// Copies a summary between the library's type and the record's.
macro_rules! summary {
    ($from:ident => $to:path) => {{
        let (code, longest_warp, accesses, lines) =
            ($from.code, $from.longest_warp, $from.accesses, $from.lines);
        let (sectors, wavefronts) = ($from.sectors, $from.wavefronts);
        let (lines_touched, lines_written) = ($from.lines_touched, $from.lines_written);
        let (kernel, footprint) = ($from.kernel, $from.footprint);
        $to {
            kernel,
            footprint,
            code,
            longest_warp,
            accesses,
            lines,
            sectors,
            wavefronts,
            lines_touched,
            lines_written,
        }
    }};
}

pub(super) fn encode_summary(summary: Summary) -> wct::Summary {
    summary!(summary => wct::Summary)
}

pub(super) fn decode_summary(summary: wct::Summary) -> Summary {
    summary!(summary => Summary)
}

pub(super) fn encode_commands(schedule: &Schedule) -> Vec<wct::Command> {
    let encode = |(position, command): (u32, &Command)| {
        let (transfer, from, address, bytes) = match *command {
            Command::Launch(_) => (Transfer::default(), 0, 0, 0),
            Command::Copy { address, bytes } => (Transfer::ToDevice, 0, address, bytes),
            Command::CopyBack { address, bytes } => (Transfer::ToHost, 0, address, bytes),
            Command::CopyWithin { from, to, bytes } => (Transfer::Within, from, to, bytes),
            Command::Fill { address, bytes } => (Transfer::Fill, 0, address, bytes),
            Command::Unsimulated => (Transfer::Unsimulated, 0, 0, 0),
        };
        let Order { stream, after, programmatic } = schedule.order(position as usize);
        let (launch, transfer) = (command.launch().is_some(), transfer.into());
        let after = after.iter().map(|earlier| position - earlier).collect();
        let programmatic = programmatic.map_or(0, |earlier| position - earlier);
        wct::Command { launch, address, bytes, transfer, from, stream, after, programmatic }
    };
    (0..).zip(schedule.commands()).map(encode).collect()
}

/// Takes the commands out of the index. In version 1 each waits for the one before it.
pub(super) fn take_schedule(index: &mut wct::Index, version: u32) -> Option<Schedule> {
    let (mut schedule, mut launches) = (Schedule::default(), 0..);
    schedule.lacks_events = !index.has_events;
    for (position, stored) in (0u32..).zip(std::mem::take(&mut index.commands)) {
        let wct::Command { address, bytes, from, stream, .. } = stored;
        address.max(from).checked_add(bytes)?;
        let command = match Transfer::try_from(stored.transfer).ok()? {
            _ if stored.launch => Command::Launch(launches.next()?),
            Transfer::ToDevice => Command::Copy { address, bytes },
            Transfer::ToHost => Command::CopyBack { address, bytes },
            Transfer::Within => Command::CopyWithin { from, to: address, bytes },
            Transfer::Fill => Command::Fill { address, bytes },
            Transfer::Unsimulated => Command::Unsimulated,
        };
        let earlier = |distance: u32| position.checked_sub(distance).filter(|_| distance > 0);
        let after = match version {
            1 => Vec::from_iter(earlier(1)),
            _ => stored.after.into_iter().map(earlier).collect::<Option<_>>()?,
        };
        let programmatic = earlier(stored.programmatic).filter(|at| after.contains(at));
        schedule.append(command, Order { stream, after: &after, programmatic });
    }
    (launches.start == index.kernels.len() && schedule.commands().len() <= limits::COMMANDS)
        .then_some(schedule)
}
