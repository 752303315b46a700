//! The loop that executes a warp's instructions, and its control flow.

use super::Context;
use super::context::Private;
use super::paths::{Path, Paths, Wait};
use crate::device::fault::{FaultKind, Stop};
use crate::device::ops::{Barrier, Branch, Control, Step, Target, WarpSync};
use crate::device::registers::{Input, Output, Registers, active, ballot, first};
use crate::device::sass::{INSTRUCTION_BYTES, Instruction};

/// A turn ends at the first backward branch after this many instructions.
const TURN: u64 = 4096;

pub(super) struct Warp {
    pub registers: Registers,
    pub private: Private,
    pub paths: Paths,
}

/// What becomes of the running path after an instruction.
enum Flow {
    Continues,
    /// It has been parked, or has no lanes left. Another takes over.
    Switches,
    /// The same, and the warp's turn is over.
    Pauses,
}

pub(super) struct Turn<'a, 'b> {
    context: &'b mut Context<'a>,
    paths: &'b mut Paths,
    path: Path,
    /// The instruction count at which it should end.
    end: u64,
}

impl<'a, 'b> Turn<'a, 'b> {
    /// Runs a warp until it has to wait, polls, has had its share or has exited.
    pub fn take(context: &'b mut Context<'a>, paths: &'b mut Paths) -> Result<(), Stop> {
        let mut turn = Self { end: context.log.instructions + TURN, context, paths, path: Path::new(0, 0) };
        while let Some(path) = turn.paths.take(turn.context.registers.live) {
            turn.path = path;
            match turn.run() {
                Ok(Flow::Pauses) => break,
                Ok(_) => {}
                Err(Stop::Wait) => {
                    let path = Path { next: turn.context.index, ..turn.path };
                    turn.paths.park(path);
                    break;
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }

    fn run(&mut self) -> Result<Flow, Stop> {
        let (function, records) = (self.context.kernel.launch.function, self.context.log.recorder.is_some());
        loop {
            let (index, context) = (self.path.next, &mut *self.context);
            let Some(instruction) = function.instructions.get(index) else {
                return Err(Stop::fault(
                    FaultKind::IllegalInstruction,
                    first(self.path.lanes),
                    "it left the kernel's code",
                ));
            };
            let mut mask = self.path.lanes & instruction.guard.mask(context.registers);
            (context.index, self.path.next) = (index, index + 1);
            if records {
                context.site = Some(
                    function
                        .site(index, instruction)
                        .map_err(|cause| Stop::fault(FaultKind::Trace, 0, cause))?,
                );
            }
            let mut flow = Flow::Continues;
            match &instruction.step {
                _ if mask == 0 => {}
                Step::Compute(step) | Step::Exchange(step, _) => step(context.registers, mask),
                Step::Effect(step) => step(context, mask)?,
                Step::Control(Control::Barrier(barrier)) => match self.gather(mask) {
                    Some(all) => (mask, flow) = (all, self.arrive(barrier, all)),
                    None => return Ok(Flow::Switches),
                },
                Step::Control(control) => flow = self.control(control, mask)?,
            }
            self.context.record(|trace, site| trace.plain(site, mask));
            self.context.log.instructions += 1;
            self.context.private.clock += 1;
            if !matches!(flow, Flow::Continues) {
                return Ok(flow);
            }
        }
    }

    fn control(&mut self, control: &Control, mask: u32) -> Result<Flow, Stop> {
        let (registers, paths) = (&mut *self.context.registers, &mut *self.paths);
        match *control {
            Control::Branch(ref branch) => return Ok(self.branch(branch, mask)),
            Control::Jump(ref target) => return self.jump(target, mask),
            Control::WarpSync(ref sync) => return Ok(self.synchronise(sync, mask)),
            Control::Exit(condition) => {
                let leaving = mask & condition.mask(registers);
                (registers.live, self.path.lanes) = (registers.live & !leaving, self.path.lanes & !leaving);
                if !paths.parked.is_empty() {
                    (0..16).for_each(|barrier| paths.settle(barrier, registers.live));
                    self.meet();
                }
                if self.path.lanes == 0 {
                    return Ok(Flow::Switches);
                }
            }
            Control::Enlist(barrier, condition) => {
                paths.barriers[barrier] |= mask & condition.mask(registers)
            }
            Control::Leave(barrier, condition) => {
                paths.barriers[barrier] &= !(mask & condition.mask(registers));
                paths.settle(barrier, registers.live);
            }
            Control::Reconverge { barrier, .. } if paths.barriers[barrier] & mask == 0 => {}
            Control::Reconverge { barrier, .. } if paths.barriers[barrier] & registers.live & !mask == 0 => {
                paths.barriers[barrier] = 0
            }
            Control::Reconverge { barrier, firm } => {
                paths.park(Path { lanes: self.path.lanes & !mask, ..self.path });
                paths.park(Path {
                    lanes: mask,
                    wait: Wait::Convergence { barrier: barrier as u8, firm },
                    ..self.path
                });
                paths.settle(barrier, registers.live);
                return Ok(Flow::Switches);
            }
            Control::Save { barrier, to, clears } => {
                to.write(registers, mask, [paths.barriers[barrier]; 32]);
                paths.barriers[barrier] *= u32::from(!clears);
            }
            Control::Restore(barrier, from) => paths.barriers[barrier] = from.at(registers, first(mask)),
            Control::Yield => self.context.private.yielded = true,
            Control::Barrier(_) | Control::Unsupported => return Err(self.unsupported(mask)),
        }
        Ok(Flow::Continues)
    }

    #[cold]
    fn unsupported(&self, mask: u32) -> Stop {
        let line = self.context.kernel.launch.function.line(self.context.index);
        let (opcode, text) = line.map_or(("", ""), |line| (line.parts().1, &line.text));
        let cause = format!(
            "the instruction {opcode} is not supported (in `{text}`); change the code that compiles to it, or import a trace from a real GPU"
        );
        Stop::fault(FaultKind::Unsupported, first(mask), cause)
    }

    fn branch(&mut self, branch: &Branch, mask: u32) -> Flow {
        let (registers, lanes) = (&*self.context.registers, self.path.lanes);
        let mut taken = mask & branch.condition.mask(registers);
        if let Some((members, wanted)) = branch.converged {
            taken *= u32::from((members.at(registers, first(lanes)) & registers.live == lanes) == wanted);
        }
        if branch.together && taken != 0 {
            taken = lanes;
        }
        let target = (branch.target / INSTRUCTION_BYTES) as usize;
        // The side with fewer lanes goes first, and of equals the one that falls through, as in the H100's traces.
        if taken == 0 {
            return Flow::Continues;
        }
        let (mut now, mut later) = (Path::new(target, taken), Path::new(self.path.next, lanes & !taken));
        if later.lanes != 0 && later.lanes.count_ones() <= taken.count_ones() {
            (now, later) = (later, now);
        }
        self.paths.park(later);
        self.path = now;
        if now.next > self.context.index { Flow::Continues } else { self.loop_back() }
    }

    /// The end of a loop's round is where a warp lets others run, and a path the warp's other paths.
    fn loop_back(&mut self) -> Flow {
        let private = &mut *self.context.private;
        let (polled, yielded) = (std::mem::take(&mut private.polled), std::mem::take(&mut private.yielded));
        if !polled && self.context.log.instructions < self.end {
            return Flow::Continues;
        }
        self.context.commons.polled |= polled;
        // Paths share the uniform registers, and only code that yields expects another to change them.
        if yielded || self.context.commons.is_stuck() {
            self.paths.give_way(self.path)
        } else {
            self.paths.park(self.path)
        }
        Flow::Pauses
    }

    fn jump(&mut self, target: &Target, mask: u32) -> Result<Flow, Stop> {
        let (addresses, system) =
            (target.register.read(self.context.registers), &self.context.kernel.device.system);
        let mut left = mask & target.condition.mask(self.context.registers);
        let mut staying = Path { lanes: self.path.lanes & !left, ..self.path };
        while left != 0 {
            let address = addresses[31 - left.leading_zeros() as usize];
            let lanes = left & ballot(|lane| addresses[lane] == address);
            left &= !lanes;
            let address = self.context.kernel.launch.function.entry(address).unwrap_or(address);
            match target.frame.zip(system.name_at(address)) {
                Some((frame, name)) => {
                    system.call(name, frame, self.context, lanes)?;
                    staying.lanes |= lanes;
                }
                None => {
                    let pc = address & !0xffff_ffff | u64::from((address as u32).wrapping_add(target.offset));
                    self.paths.park(Path::new((pc / u64::from(INSTRUCTION_BYTES)) as usize, lanes));
                }
            }
        }
        self.paths.park(staying);
        Ok(if self.context.log.instructions < self.end + TURN { Flow::Switches } else { Flow::Pauses })
    }

    fn synchronise(&mut self, sync: &WarpSync, mask: u32) -> Flow {
        let (members, live) = (sync.members.read(self.context.registers), self.context.registers.live);
        let all = active(mask).fold(0, |all, lane| all | members[lane]);
        if !sync.exclusive && all & live & !mask == 0 {
            return Flow::Continues;
        }
        self.paths.park(Path { lanes: self.path.lanes & !mask, ..self.path });
        let mut left = mask;
        while left != 0 {
            let own = members[first(left)];
            let lanes = left & ballot(|lane| members[lane] == own);
            self.paths.park(Path { lanes, wait: Wait::Members(own), ..self.path });
            left &= !lanes;
        }
        self.meet();
        Flow::Switches
    }

    /// Completes what `WARPSYNC`s it can. Paths about to exchange values set them aside.
    fn meet(&mut self) {
        let (code, registers) =
            (&self.context.kernel.launch.function.instructions, &mut *self.context.registers);
        self.paths.release_members(registers.live, |path| {
            if let Some(Instruction { step: Step::Exchange(_, offer), .. }) = code.get(path.next) {
                offer(registers, path.lanes);
            }
        });
    }

    /// A warp arrives at a barrier as one. Returns its lanes if they have all come; until then they wait
    /// before the instruction.
    fn gather(&mut self, mask: u32) -> Option<u32> {
        let all = mask | self.paths.lanes(|path| path.wait == Wait::Warp);
        self.paths.park(Path { lanes: self.path.lanes & !mask, ..self.path });
        self.paths.park(Path { next: self.context.index, lanes: mask, wait: Wait::Warp });
        (all == self.context.registers.live).then(|| {
            self.paths.release(|path| path.wait == Wait::Warp, 1);
            all
        })
    }

    fn arrive(&mut self, barrier: &Barrier, mask: u32) -> Flow {
        let (context, lane) = (&mut *self.context, first(self.path.lanes));
        let (id, threads) =
            (barrier.id.at(context.registers, lane) & 15, barrier.threads.at(context.registers, lane));
        let threads = (if barrier.packed { threads >> 4 } else { threads }) & 0xfff;
        let votes =
            barrier.reduction.map(|(kind, condition)| (kind, mask & condition.mask(context.registers), mask));
        let warp = context.private.number;
        context.block_mut().barriers.arrive(warp, id as usize, threads, barrier.waits, votes);
        context.record(|trace, site| trace.barrier(site, mask, id, threads));
        if barrier.waits { Flow::Pauses } else { Flow::Switches }
    }
}
