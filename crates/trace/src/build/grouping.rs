//! Checks that a trace's blocks, warps and instructions come in a sensible order, and are all there.

use crate::build::mark::Mark;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
enum State {
    #[default]
    Outside,
    Begun,
    InBlock,
    /// After `warp =`.
    Named,
    /// After `insts =`.
    InWarp {
        announced: u64,
        found: u64,
    },
    Raw,
}

#[derive(Debug, Default)]
pub(super) struct Grouping {
    state: State,
    /// The warps that the current block has had.
    warps: u32,
}

impl Grouping {
    fn expected(&self) -> &'static str {
        match self.state {
            State::Outside => "`#BEGIN_TB`",
            State::Begun => "`thread block = x,y,z`",
            State::InBlock | State::InWarp { .. } => "`warp = n` or `#END_TB`",
            State::Named => "`insts = n`",
            State::Raw => "an instruction, as this is a raw trace",
        }
    }

    /// Counts instruction lines.
    #[inline]
    pub fn count(&mut self, lines: usize) -> Result<(), String> {
        match &mut self.state {
            State::InWarp { found, .. } => *found += lines as u64,
            State::Raw => {}
            _ => return Err(format!("expected {} before the next instruction", self.expected())),
        }
        Ok(())
    }

    fn end_warp(&self) -> Result<(), String> {
        match self.state {
            State::InWarp { announced, found } if announced != found => {
                Err(format!("the warp ends after {found} instructions, but began with `insts = {announced}`"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn check(&mut self, mark: Mark) -> Result<(), String> {
        self.state = match (self.state, mark) {
            (State::Outside | State::Raw, Mark::Switch { .. }) => State::Raw,
            (State::Outside | State::Raw, Mark::Retire(_)) => State::Outside,
            (_, Mark::ReplayStart | Mark::ReplayEnd) => return self.count(1),
            (State::Outside, Mark::BeginBlock) => State::Begun,
            (State::Begun, Mark::Block(_)) => {
                self.warps = 0;
                State::InBlock
            }
            (State::InBlock, Mark::ClusterPosition(_) | Mark::ClusterRank(_)) => State::InBlock,
            (State::InBlock | State::InWarp { .. }, Mark::Warp(warp)) => {
                self.end_warp()?;
                let bit = 1u32.checked_shl(warp).unwrap_or(0);
                if self.warps & bit != 0 {
                    return Err(format!("warp {warp} appears twice in its block"));
                }
                self.warps |= bit;
                State::Named
            }
            (State::Named, Mark::Length(announced)) => State::InWarp { announced, found: 0 },
            (State::InBlock | State::InWarp { .. }, Mark::EndBlock) => {
                self.end_warp()?;
                State::Outside
            }
            _ => return Err(format!("expected {}", self.expected())),
        };
        Ok(())
    }

    /// Checks that the file may end here.
    pub fn end(&self) -> Result<(), String> {
        self.end_warp().map_err(|cause| format!("the file is cut short: {cause}"))?;
        match self.state {
            State::Outside | State::Raw => Ok(()),
            _ => Err("the file is cut short: it ends before `#END_TB`".into()),
        }
    }
}
