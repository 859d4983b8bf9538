//! One client's paged searches (RFC 2696), served as slices of a whole answer.

use std::collections::VecDeque;
use std::ops::Range;

use super::reply::{Held, Outcome, code, paging_value};

const MAX_OPEN: usize = 8;

/// A client's paged searches that have pages left.
#[derive(Default)]
pub struct Cursors {
    /// The open searches, the least recently used first.
    open: VecDeque<Cursor>,
    last_cookie: u64,
}

struct Cursor {
    cookie: u64,
    request: Vec<u8>,
    answer: Held,
    next: usize,
}

/// What to send for one search request.
pub struct Slice {
    pub answer: Held,
    pub entries: Range<usize>,
    pub outcome: Outcome,
    /// The value of the paging control.
    pub paging: Option<Vec<u8>>,
}

impl From<Held> for Slice {
    fn from(answer: Held) -> Self {
        Self {
            entries: 0..answer.count(),
            outcome: answer.outcome.clone(),
            paging: None,
            answer,
        }
    }
}

impl Cursors {
    pub fn first(&mut self, request: &[u8], answer: Held, size: usize) -> Slice {
        self.slice(request, answer, 0, size)
    }

    pub fn next(&mut self, request: &[u8], cookie: u64, size: usize) -> Slice {
        let mut open = self.open.iter();
        let found = open.position(|cursor| cursor.cookie == cookie && cursor.request == request);
        match found.and_then(|position| self.open.remove(position)) {
            Some(cursor) => self.slice(request, cursor.answer, cursor.next, size),
            None => {
                let text = "the paging cookie is not of this search; start again";
                Held::from(Outcome::new(code::UNWILLING_TO_PERFORM, text)).into()
            }
        }
    }

    /// One page of an answer. A size of 0 ends the search.
    fn slice(&mut self, request: &[u8], answer: Held, start: usize, size: usize) -> Slice {
        let (total, mut slice) = (answer.count(), Slice::from(answer.clone()));
        slice.entries = start..total.min(start + size);
        slice.paging = Some(paging_value(total, &[]));
        if size > 0 && slice.entries.end < total {
            if self.open.len() == MAX_OPEN {
                self.open.pop_front();
            }
            self.last_cookie += 1;
            self.open.push_back(Cursor {
                cookie: self.last_cookie,
                request: request.to_vec(),
                next: slice.entries.end,
                answer,
            });
            // An answer that was cut short says so on its last page.
            slice.outcome = Outcome::SUCCESS;
            slice.paging = Some(paging_value(total, &self.last_cookie.to_be_bytes()));
        }
        slice
    }
}

#[cfg(test)]
mod tests {
    use std::iter::{Empty, empty};
    use std::sync::Arc;

    use tokio::sync::Semaphore;

    use super::*;
    use crate::services::ldap::reply::Answer;

    fn five_entries() -> Held {
        let (mut answer, memory) = (Answer::default(), Arc::new(Semaphore::new(1000)));
        for _ in 0..5 {
            let attributes = empty::<(&[u8], Empty<&[u8]>)>();
            answer.push(&memory, b"cn=a", attributes).unwrap();
        }
        let (answer, _share) = (answer.into(), None);
        Held { answer, _share }
    }

    #[test]
    fn a_cookie_works_once_and_only_for_its_search() {
        let mut cursors = Cursors::default();
        assert_eq!(cursors.first(b"a", five_entries(), 3).entries, 0..3);
        assert_eq!(cursors.next(b"b", 1, 3).outcome.code, 53);
        let last = cursors.next(b"a", 1, 3);
        assert_eq!(
            (last.entries, last.paging),
            (3..5, Some(paging_value(5, &[])))
        );
        assert_eq!(cursors.next(b"a", 1, 3).outcome.code, 53);
    }

    #[test]
    fn size_zero_or_too_many_searches_release_an_answer() {
        let (mut cursors, answer) = (Cursors::default(), five_entries());
        for _ in 0..MAX_OPEN * 2 {
            cursors.first(b"a", answer.clone(), 1);
        }
        assert_eq!(Arc::strong_count(&answer.answer), 1 + MAX_OPEN);
        assert!(
            cursors
                .next(b"a", MAX_OPEN as u64 * 2, 0)
                .entries
                .is_empty()
        );
        assert_eq!(Arc::strong_count(&answer.answer), MAX_OPEN);
    }
}
