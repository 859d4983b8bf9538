//! Who has sent how many packets in one second, and whom the kernel should hold back.

use std::collections::HashMap;

use super::sender::Sender;
use super::share::{Drops, Share};

/// How many senders fit in a socket's filter. The packets of any more are read, and then dropped.
const MAX_THINNED: usize = 64;
/// After how many packets of a sender the queue is checked.
const CHECK_EVERY: u32 = 64;
/// How many more times a sender's packets are halved for each second in which it is over its share.
const HALVINGS: u32 = 4;
const MAX_HALVINGS: u32 = 12;

/// What to do with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Answer,
    Drop,
    /// Drop it; [`Tally::held_back`] has changed.
    Mute,
}

/// How full the socket's receive queue is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Short,
    Long,
    /// Others' packets are about to be lost.
    HalfFull,
}

/// One second's count of packets.
pub struct Tally {
    share: &'static Share,
    /// Each sender's count, and whether it is known.
    senders: HashMap<Sender, (Count, bool)>,
    unknown_senders: Count,
    /// The senders that the kernel thins out. It lets through one packet in two to the power of the
    /// value.
    thinned: HashMap<Sender, u32>,
    dropped: u64,
}

#[derive(Clone, Copy, Default)]
struct Count {
    packets: u32,
    is_over: bool,
}

impl Count {
    /// Counts a packet, and returns whether it is the first too many.
    fn add(&mut self, most: u32, is_elastic: bool, queue: impl Fn() -> Queue) -> bool {
        self.packets = self.packets.saturating_add(1);
        let is_past = self.packets > most;
        let is_in_the_way = || match self.packets.is_multiple_of(CHECK_EVERY).then(&queue) {
            None | Some(Queue::Short) => false,
            Some(Queue::Long) => is_past,
            Some(Queue::HalfFull) => true,
        };
        let is_first = !self.is_over && (is_past && !is_elastic || is_in_the_way());
        self.is_over |= is_first;
        is_first
    }
}

impl Tally {
    pub fn new(share: &'static Share) -> Self {
        Self {
            share,
            senders: HashMap::new(),
            unknown_senders: Count::default(),
            thinned: HashMap::new(),
            dropped: 0,
        }
    }

    pub fn count(
        &mut self,
        sender: Sender,
        is_known: impl Fn() -> bool,
        queue: impl Fn() -> Queue,
    ) -> Verdict {
        let verdict = self.judge(sender, is_known, queue);
        self.dropped += u64::from(verdict != Verdict::Answer);
        verdict
    }

    fn judge(
        &mut self,
        sender: Sender,
        is_known: impl Fn() -> bool,
        queue: impl Fn() -> Queue,
    ) -> Verdict {
        let share = self.share;
        // Invented senders must not fill the table.
        if self.unknown_senders.is_over && !self.senders.contains_key(&sender) && !is_known() {
            return Verdict::Drop;
        }
        let fresh = || (Count::default(), is_known());
        let (own, is_known) = self.senders.entry(sender).or_insert_with(fresh);
        if own.add(share.each, share.is_elastic, &queue)
            && (self.thinned.len() < MAX_THINNED || self.thinned.contains_key(&sender))
        {
            self.thinned.entry(sender).or_default();
            return Verdict::Mute;
        }
        // One unknown sender cannot use up the share of them all.
        if !*is_known && !own.is_over && own.packets <= share.each {
            (self.unknown_senders).add(share.unknown_senders, share.is_elastic, &queue);
        }
        match own.is_over || !*is_known && self.unknown_senders.is_over {
            true => Verdict::Drop,
            false => Verdict::Answer,
        }
    }

    fn of(&self, sender: &Sender) -> Count {
        self.senders
            .get(sender)
            .map_or_else(Count::default, |one| one.0)
    }

    /// The senders to thin out, each with a mask: a packet passes if a random number has none of
    /// its bits.
    pub fn held_back(&self) -> Vec<(Sender, u32)> {
        let mask = |(sender, halvings): (&Sender, &u32)| match self.of(sender).is_over {
            true => (*sender, u32::MAX),
            false => (*sender, (1 << halvings) - 1),
        };
        self.thinned.iter().map(mask).collect()
    }

    pub fn is_dropping(&self) -> bool {
        self.dropped > 0 || !self.thinned.is_empty()
    }

    /// Begins the next second. A flood that goes on is thinned to about its share, since all of it
    /// could fill the queue before we had read enough to notice it again.
    pub fn next_second(&mut self) -> Drops {
        let share = self.share;
        let last = std::mem::replace(self, Self::new(share));
        let mut senders = Vec::new();
        for (&sender, &halvings) in &last.thinned {
            let Count { packets, is_over } = last.of(&sender);
            let next = if is_over {
                (halvings + HALVINGS).min(MAX_HALVINGS)
            } else if u64::from(packets) << halvings <= share.each.into() {
                0
            } else {
                let has_room = share.is_elastic || packets <= share.each / 2;
                halvings.saturating_sub(has_room.into())
            };
            self.thinned.extend((next > 0).then_some((sender, next)));
            senders.push(sender);
        }
        Drops {
            share,
            packets: last.dropped,
            senders,
            unknown_senders: last.unknown_senders.is_over,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Queue::{HalfFull, Long, Short};
    use super::*;

    static FIXED: Share = Share::by_address("test", 100, 500);
    static ELASTIC: Share = Share::by_address("test", 100, 500).elastic();

    /// How many are answered. Senders below 100 are known.
    fn send(tally: &mut Tally, senders: impl IntoIterator<Item = u32>, queue: Queue) -> usize {
        let count = |n: u32| tally.count(Sender::Address(n.into()), || n < 100, || queue);
        let verdicts = senders.into_iter().map(count);
        verdicts.filter(|&one| one == Verdict::Answer).count()
    }

    /// One sender offers `rate` for a second, through the filter.
    fn offer(tally: &mut Tally, rate: usize, queue: Queue) -> usize {
        let one_in = tally.held_back().first().map_or(1, |(_, mask)| mask + 1);
        let answered = send(tally, vec![1; rate / one_in as usize], queue);
        tally.next_second();
        answered
    }

    #[test]
    fn a_flood_costs_other_senders_nothing() {
        let mut tally = Tally::new(&FIXED);
        assert_eq!(send(&mut tally, [1; 1000], Short), 100);
        assert_eq!(send(&mut tally, [100; 1000], Short), 100);
        assert_eq!(send(&mut tally, [2, 101].repeat(100), Long), 200);
        let drops = tally.next_second();
        assert_eq!((drops.packets, drops.senders.len()), (1800, 2));
    }

    #[test]
    fn invented_senders_share_one_allowance_and_fill_no_table() {
        let mut tally = Tally::new(&FIXED);
        assert_eq!(send(&mut tally, 100..10_000, Short), 500);
        assert!(tally.senders.len() <= 501);
        assert_eq!(send(&mut tally, 0..100, HalfFull), 100);
    }

    #[test]
    fn a_lasting_flood_is_thinned_to_its_share_until_it_ends() {
        let mut tally = Tally::new(&FIXED);
        let answered = Vec::from_iter((0..20).map(|_| offer(&mut tally, 27_000, Short)));
        assert!(answered[10..].iter().all(|count| (50..100).contains(count)));
        offer(&mut tally, 10, Short);
        assert!(!tally.is_dropping());
    }

    #[test]
    fn an_elastic_share_ends_only_while_a_queue_builds_up() {
        let mut tally = Tally::new(&ELASTIC);
        assert_eq!(offer(&mut tally, 5000, Short), 5000);
        assert_eq!(offer(&mut tally, 5000, Long), 127);
        let answered = (0..=HALVINGS).map(|_| offer(&mut tally, 5000, Short));
        assert_eq!(answered.max(), Some(5000));
        assert_eq!(offer(&mut tally, 5000, HalfFull), 63);
    }
}
