//! Messages on their way from one stage to the other.
//!
//! A thread runs its partitions in *batches*: ascending, with none between them that another thread
//! runs. A batch's mail is labelled with its first sender, and is delivered in the order of the labels.

use std::ops::Range;

use warpclock_base::hints::{prefetch, rarely};

use super::sync::ArrayQueue;

/// A box's memory is asked for so many messages ahead. There are too many boxes for the host to follow.
const PREFETCHED: usize = 5;

/// What one thread's partitions have sent in the current stage, by receiver.
#[derive(Debug)]
pub struct Outbox<M> {
    boxes: Vec<Vec<M>>,
    /// The receivers whose boxes are not empty.
    used: Vec<u32>,
}

impl<M: Copy> Outbox<M> {
    /// An outbox for a stage of `receivers` partitions.
    pub fn new(receivers: usize) -> Self {
        Self { boxes: vec![Vec::new(); receivers], used: Vec::new() }
    }

    /// Sends a message to a partition of the other stage.
    #[inline(always)]
    pub fn send(&mut self, to: usize, message: M) {
        let mailbox = &mut self.boxes[to];
        if mailbox.is_empty() {
            rarely();
            self.used.push(to as u32);
        }
        prefetch(mailbox.as_ptr().wrapping_add(mailbox.len() + PREFETCHED));
        mailbox.push(message);
    }

    /// What has been sent to one partition.
    pub fn sent_to(&self, to: usize) -> &[M] {
        &self.boxes[to]
    }
}

/// All that one thread sends another in one stage, laid out to cross between cores in a stream.
struct Parcel<M> {
    bundles: Vec<Bundle>,
    messages: Vec<M>,
}

/// A batch's messages to one receiver.
struct Bundle {
    batch: u32,
    to: u32,
    messages: Range<u32>,
}

/// A *link*, a lock-free queue, for each ordered pair of threads.
///
/// Between a thread's [`Courier::dispatch`] and any thread's [`Courier::collect`], and again before the
/// next batch ends, all threads must meet. A link then never holds more than one parcel.
pub(super) struct Post<M> {
    threads: usize,
    links: Vec<ArrayQueue<Parcel<M>>>,
}

impl<M> Post<M> {
    pub fn new(threads: usize) -> Self {
        Self { threads, links: (0..threads * threads).map(|_| ArrayQueue::new(1)).collect() }
    }

    fn link(&self, from: usize, to: usize) -> &ArrayQueue<Parcel<M>> {
        &self.links[to * self.threads + from]
    }
}

/// A thread's way to the other stage, where thread i has the receivers `cuts[i]..cuts[i + 1]`.
pub(super) struct Route<'a, M> {
    pub post: &'a Post<M>,
    pub me: usize,
    pub cuts: &'a [usize],
}

/// The receiving side of a stage.
pub(super) trait Inboxes<M> {
    /// The inbox of a partition that is about to get mail.
    fn open(&mut self, partition: usize) -> &mut Vec<M>;
}

/// One thread's mail from one stage.
pub(super) struct Courier<M> {
    /// The current batch's mail. What the last batch sends to this thread's own receivers stays here.
    pub outbox: Outbox<M>,
    batch: u32,
    /// By thread: the parcels being packed, or those being unpacked.
    parcels: Vec<Option<Parcel<M>>>,
    /// Parcels that it has emptied, to be sent out again. Returning them would cost as much as sending.
    spare: Vec<Parcel<M>>,
    /// The batches being delivered: label, thread, and their bundles; none for the outbox.
    order: Vec<(u32, usize, Option<Range<usize>>)>,
}

impl<M: Copy> Courier<M> {
    pub fn new(receivers: usize) -> Self {
        Self {
            outbox: Outbox::new(receivers),
            batch: 0,
            parcels: Vec::new(),
            spare: Vec::new(),
            order: Vec::new(),
        }
    }

    /// Ends the current batch, and begins one with `sender`.
    pub fn begin_batch(&mut self, sender: usize, route: &Route<M>) {
        self.pack(route, 0..0);
        self.batch = sender as u32;
    }

    /// Moves the outbox into parcels, but for the mail to `kept`.
    fn pack(&mut self, route: &Route<M>, kept: Range<usize>) {
        let (Outbox { boxes, used }, batch) = (&mut self.outbox, self.batch);
        self.parcels.resize_with(route.cuts.len() - 1, || None);
        for to in used.extract_if(.., |to| !kept.contains(&(*to as usize))) {
            let owner = route.cuts.partition_point(|&cut| cut <= to as usize) - 1;
            let Parcel { bundles, messages } = self.parcels[owner].get_or_insert_with(|| {
                self.spare.pop().unwrap_or(Parcel { bundles: Vec::new(), messages: Vec::new() })
            });
            let first = messages.len() as u32;
            messages.append(&mut boxes[to as usize]);
            bundles.push(Bundle { batch, to, messages: first..messages.len() as u32 });
        }
    }

    /// Ships this stage's mail, and returns whether there is any.
    pub fn dispatch(&mut self, route: &Route<M>) -> bool {
        self.pack(route, route.cuts[route.me]..route.cuts[route.me + 1]);
        let mut any = !self.outbox.used.is_empty();
        for (owner, parcel) in self.parcels.iter_mut().enumerate() {
            if let Some(parcel) = parcel.take() {
                let shipped = route.post.link(route.me, owner).push(parcel);
                assert!(shipped.is_ok(), "a parcel was not collected");
                any = true;
            }
        }
        any
    }

    /// Hands over the mail for this thread's receivers, in the order of its senders.
    pub fn collect(&mut self, route: &Route<M>, inboxes: &mut impl Inboxes<M>) {
        self.order.push((self.batch, route.me, None));
        for (thread, slot) in self.parcels.iter_mut().enumerate() {
            *slot = route.post.link(thread, route.me).pop();
            let mut first = 0;
            for batch in slot.iter().flat_map(|parcel| parcel.bundles.chunk_by(|a, b| a.batch == b.batch)) {
                self.order.push((batch[0].batch, thread, Some(first..first + batch.len())));
                first += batch.len();
            }
        }
        self.order.sort_unstable_by_key(|&(batch, ..)| batch);
        for (_, thread, bundles) in self.order.drain(..) {
            if let Some((parcel, bundles)) = self.parcels[thread].as_ref().zip(bundles) {
                for Bundle { to, messages, .. } in &parcel.bundles[bundles] {
                    let messages = &parcel.messages[messages.start as usize..messages.end as usize];
                    inboxes.open(*to as usize).extend_from_slice(messages);
                }
            } else {
                for to in self.outbox.used.drain(..) {
                    let (mailbox, inbox) = (&mut self.outbox.boxes[to as usize], inboxes.open(to as usize));
                    if inbox.is_empty() { std::mem::swap(inbox, mailbox) } else { inbox.append(mailbox) }
                }
            }
        }
        for mut parcel in self.parcels.iter_mut().filter_map(Option::take) {
            if self.spare.len() < route.cuts.len() {
                parcel.bundles.clear();
                parcel.messages.clear();
                self.spare.push(parcel);
            }
        }
    }
}
