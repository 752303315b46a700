//! Control bits for code that has no listing, derived as the compiler would have.
//!
//! The compiler has already ordered the instructions and named their registers, and the trace keeps
//! both. What is left to do is its last pass: stall counts for results that take a fixed time, and
//! dependence counters for the rest.

mod counters;
mod effects;
mod flow;
mod reuse;
mod stalls;

use effects::Effects;
pub(crate) use effects::Widths;
pub(super) use flow::Flow;
pub(super) use reuse::derive_reuse;

use crate::build::site::Site;
use crate::isa::Control;

pub(super) fn derive_control(code: &[&Site], flow: &Flow, architecture: u32) -> Vec<Control> {
    let shows_uniform = code.iter().any(|site| effects::names_uniform_register(site));
    let mut effects = Vec::from_iter(code.iter().map(|site| Effects::of(site, shows_uniform)));
    effects::guess_constant_indices(&mut effects, flow);
    let mut controls = vec![Control::default(); code.len()];
    counters::allocate(&effects, flow, &mut controls);
    stalls::assign(code, &effects, flow, architecture, &mut controls);
    controls
}
