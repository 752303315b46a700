//! The engine's back stage: everything that is not an SM.

use super::dispatch::Dispatcher;
use super::interconnect::Gpc;
use super::memory::{Order, SliceGroup};
use super::message::{Reply, Request};
use super::sm::{Address, Sm};
use warpclock_engine::{Cycle, Outbox, Partition, Window};
use warpclock_gpu::Gpu;
use warpclock_gpu::address::MemoryMap;
use warpclock_gpu::layout::Floorplan;

#[derive(Debug)]
pub(crate) enum Uncore {
    Slices(Box<SliceGroup>),
    Gpc(Box<Gpc>),
    Dispatcher(Box<Dispatcher>),
}

/// Cuts a GPU into its partitions.
pub(crate) fn partitions(gpu: &Gpu, plan: &Floorplan) -> (Vec<Sm>, Vec<Uncore>) {
    let map = MemoryMap::new(gpu);
    let groups = map.shape.groups();
    let mut back: Vec<_> =
        (0..groups).map(|group| Uncore::Slices(Box::new(SliceGroup::new(gpu, plan, &map, group)))).collect();
    back.extend(plan.gpcs.iter().map(|sms| Uncore::Gpc(Box::new(Gpc::new(gpu, sms)))));
    let dispatcher = back.len();
    back.push(Uncore::Dispatcher(Box::new(Dispatcher::new(gpu, plan))));
    let sm =
        |sm: usize| Sm::new(Address { sm: sm as u16, gpc: groups as usize + plan.gpc_of(sm), dispatcher });
    ((0..plan.order.len()).map(sm).collect(), back)
}

impl Partition for Uncore {
    type In = Request;
    type Out = Reply;
    type Local = Order;

    #[inline(always)]
    fn prefetch<const LEAD: usize>(&mut self, _: Window, inbox: &[Request], order: &mut Order) {
        if let Self::Slices(group) = self {
            group.prefetch::<LEAD>(inbox, &mut order.upcoming);
        }
    }

    fn advance(
        &mut self,
        window: Window,
        inbox: &[Request],
        outbox: &mut Outbox<Reply>,
        order: &mut Order,
    ) -> Cycle {
        order.upcoming.begin();
        let next = match self {
            Self::Slices(group) => group.advance(window, inbox, outbox, order),
            Self::Gpc(gpc) => gpc.advance(window, inbox, outbox),
            Self::Dispatcher(dispatcher) => dispatcher.advance(window, inbox, outbox),
        };
        order.upcoming.end();
        next
    }
}
