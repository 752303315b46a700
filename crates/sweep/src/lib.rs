//! Sweeps: every combination of some settings over some traces, on this host or through Slurm.
//!
//! A [`Plan`] says what to vary. [`Sweep::new`] checks it and identifies its inputs. Each finished point
//! goes to a [`Store`] under a hash of all that it depends on, so a second run on the same store does
//! only what is missing and can never take up another sweep's figures.
//!
//! ```no_run
//! use warpclock_gpu::Gpu;
//! use warpclock_sweep::{Plan, Runner, Store, Sweep};
//!
//! let axes = vec!["sm.count=66,132".parse()?, "l2.size_mib=25,50".parse()?];
//! let plan = Plan { traces: vec!["hotspot.wct".into()], axes, ..Plan::default() };
//! let sweep = Sweep::new(plan, &Default::default(), Gpu::for_architecture)?;
//! let mut store = Store::open("points")?;
//! let result = sweep.run(&mut store, &Runner::default(), &Default::default(), |event| eprintln!("{event}"))?;
//! assert_eq!(result.points.len(), 4);
//! # Ok::<(), warpclock_base::Error>(())
//! ```

mod axis;
mod compare;
mod figures;
mod inputs;
mod local;
mod plan;
mod point;
mod results;
mod run;
pub mod slurm;
mod store;
mod unread;

pub use axis::Axis;
pub use compare::Mean;
pub use figures::{Busiest, Figures, KernelFigures};
pub use inputs::Programs;
pub use plan::{MAX_POINTS, Plan, Sweep};
pub use results::{Point, SweepResult};
pub use run::{Event, Runner};
pub use store::Store;
pub use unread::unread_keys;
