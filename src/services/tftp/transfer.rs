//! One transfer as a state machine, with no socket, file or clock of its own.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::packet::{self, OptionName, Packet};
use crate::lifecycle::TransferOutcome;

const BLKSIZE_DEFAULT: u64 = 512;
const BLKSIZE_MIN: u64 = 8;
const BLKSIZE_MAX: u64 = 65464;
const WINDOW_MAX_BLOCKS: u64 = 64;
/// The largest window, which is small enough for a client's default receive buffer.
const WINDOW_MAX_BYTES: u64 = 64 * 1024;
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// How long a client may go without acknowledging anything new.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long after a repeated ACK a window counts as lost.
const LOST_WINDOW: Duration = Duration::from_millis(20);

/// What the transfer's driver is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferStep {
    /// Call [`Transfer::send`].
    Send,
    Wait,
    End(TransferOutcome),
}

/// The agreed options of one transfer, and how far it has come.
pub struct Transfer {
    /// The options we accept, until the client acknowledges them.
    offer: Vec<(OptionName, u64)>,
    blksize: u64,
    window: u64,
    timeout: Option<Duration>,
    /// The last block that the client has. Blocks are counted from 1, without rolling over.
    acknowledged: u64,
    sent: u64,
    last_block: Option<u64>,
    /// When we read the client's first ACK.
    answered: Option<Instant>,
    /// Since the last new ACK, the client has sent its request again.
    asked_again: bool,
    retries: u32,
    progressed: Instant,
    deadline: Instant,
    packet: Vec<u8>,
}

impl Transfer {
    /// Negotiates a transfer's options. Those that are out of range are left out, as if they had
    /// not been sent.
    pub fn new(
        asked: &[(OptionName, u64)],
        size: Option<u64>,
        max_blksize: u64,
        now: Instant,
    ) -> Self {
        let value = |name| asked.iter().find(|o| o.0 == name).map(|o| o.1);
        let blksize = value(OptionName::Blksize)
            .filter(|&bytes| bytes >= BLKSIZE_MIN)
            .map(|bytes| bytes.min(max_blksize.clamp(BLKSIZE_MIN, BLKSIZE_MAX)));
        let max_window = WINDOW_MAX_BYTES / blksize.unwrap_or(BLKSIZE_DEFAULT);
        let window = value(OptionName::Windowsize)
            .filter(|&blocks| blocks > 0)
            .map(|blocks| blocks.min(max_window).min(WINDOW_MAX_BLOCKS));
        let timeout = value(OptionName::Timeout).filter(|seconds| (1..=255).contains(seconds));
        let accepted = |name| match name {
            OptionName::Blksize => blksize,
            OptionName::Tsize => size,
            OptionName::Timeout => timeout,
            OptionName::Windowsize => window,
        };
        Self {
            offer: (asked.iter())
                .filter_map(|&(name, _)| Some((name, accepted(name)?)))
                .collect(),
            blksize: blksize.unwrap_or(BLKSIZE_DEFAULT),
            window: window.unwrap_or(1),
            timeout: timeout.map(Duration::from_secs),
            acknowledged: 0,
            sent: 0,
            last_block: None,
            answered: None,
            asked_again: false,
            retries: 0,
            progressed: now,
            deadline: now,
            packet: Vec::new(),
        }
    }

    /// When [`Self::expired`] is due.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The part of the file that [`Self::send`] needs.
    pub fn wanted(&self) -> Range<u64> {
        self.acknowledged * self.blksize..(self.acknowledged + self.window) * self.blksize
    }

    /// Whether [`Self::send`] has come to the file's bytes.
    pub fn is_agreed(&self) -> bool {
        self.offer.is_empty()
    }

    /// Whether each block waits for its ACK.
    pub fn is_lockstep(&self) -> bool {
        self.window == 1
    }

    /// Emits the offer, or the next window. `bytes` is [`Self::wanted`], or less at the file's end.
    pub fn send(&mut self, mut bytes: &[u8], now: Instant, mut emit: impl FnMut(&[u8])) {
        let backoff = FIRST_RETRY * (1 << self.retries.min(2));
        self.deadline = now + self.timeout.unwrap_or(backoff);
        if !self.offer.is_empty() {
            return emit(&packet::option_ack(&self.offer));
        }
        for block in self.acknowledged + 1..=self.acknowledged + self.window {
            let (data, rest) = bytes.split_at(bytes.len().min(self.blksize as usize));
            packet::data(&mut self.packet, block, data);
            emit(&self.packet);
            (self.sent, bytes) = (block, rest);
            if data.len() < self.blksize as usize {
                self.last_block = Some(block);
                break;
            }
        }
    }

    pub fn received(&mut self, bytes: &[u8], now: Instant) -> TransferStep {
        match packet::parse(bytes) {
            Some(Packet::Ack(number)) => self.acknowledge(number, now),
            Some(Packet::Error) => TransferStep::End(self.abandoned()),
            Some(Packet::Request(_)) | None => TransferStep::Wait,
        }
    }

    fn acknowledge(&mut self, number: u16, now: Instant) -> TransferStep {
        let advance = u64::from(number.wrapping_sub(self.acknowledged as u16));
        if advance > self.sent - self.acknowledged {
            return TransferStep::Wait;
        }
        if advance == 0 && self.offer.is_empty() {
            // Answering a duplicate would double all later traffic (RFC 1123, 4.2.3.1). But it
            // is also how a client says that a window's first block is lost, so we wait less.
            if self.window > 1 && self.retries == 0 {
                self.deadline = self.deadline.min(now + LOST_WINDOW);
            }
            return TransferStep::Wait;
        }
        self.offer.clear();
        self.acknowledged += advance;
        self.answered.get_or_insert(now);
        self.asked_again = false;
        (self.retries, self.progressed) = (0, now);
        if self.last_block == Some(self.acknowledged) {
            return TransferStep::End(TransferOutcome::Delivered);
        }
        TransferStep::Send
    }

    pub fn expired(&mut self, now: Instant) -> TransferStep {
        if self.asked_again {
            return TransferStep::End(TransferOutcome::Aborted);
        }
        // A client that asked for a very long timeout still gets one retry.
        if self.retries > 0 && now - self.progressed >= IDLE_TIMEOUT {
            return TransferStep::End(TransferOutcome::TimedOut);
        }
        self.retries += 1;
        TransferStep::Send
    }

    /// The same request came again from the same port. If it `arrived` before the client had
    /// answered us, that is a retransmission, however long it then lay in a queue. Otherwise it is
    /// a late copy or a client that started over, and whether another ACK follows tells which.
    pub fn request_repeated(&mut self, arrived: Instant, now: Instant) {
        if self.answered.is_some_and(|at| at < arrived) && !self.asked_again {
            self.asked_again = true;
            self.deadline = now + FIRST_RETRY;
        }
    }

    /// Whether a repeated request is still waiting for an answer.
    pub fn asked_again(&self) -> bool {
        self.asked_again
    }

    /// The outcome if the client walks away now. UEFI and PXE ROMs do so once they have the size.
    pub fn abandoned(&self) -> TransferOutcome {
        if self.offer.iter().any(|o| o.0 == OptionName::Tsize) {
            TransferOutcome::SizeProbe
        } else {
            TransferOutcome::Aborted
        }
    }
}
