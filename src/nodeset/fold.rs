//! From names to an expression.
//!
//! Names with several numbers can be folded in many ways. To print what ClusterShell prints, we
//! join blocks in the order it does, but find partners through an index where it tries every pair.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::numbers::{is_number, runs};

/// The most digits in a number. Longer runs do not fit a `u64`, and stay text.
const MAX_DIGITS: usize = 19;

/// Folds names into ranges: `n01`, `n02` and `n03` become `n[01-03]`.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut patterns: BTreeMap<String, Vec<Block>> = BTreeMap::new();
    for name in BTreeSet::from_iter(names) {
        let (mut pattern, mut axes) = (String::new(), Vec::new());
        for run in runs(name) {
            if is_number(run) && run.len() <= MAX_DIGITS {
                pattern.push('\0');
                axes.push(Axis::of(run));
            } else {
                pattern.extend(run.chars().filter(|&c| c != '\0'));
            }
        }
        patterns.entry(pattern).or_default().push(Block(axes));
    }
    let mut terms = Vec::new();
    for (pattern, blocks) in patterns {
        for block in join_all(blocks) {
            let numbers = block.0.iter().map(Axis::text).chain([String::new()]);
            let pieces = pattern.split('\0').zip(numbers);
            terms.push(String::from_iter(
                pieces.map(|(text, number)| text.to_owned() + &number),
            ));
        }
    }
    terms.join(",")
}

/// The numbers at one position of a name, as written.
#[derive(PartialEq)]
struct Axis<'a> {
    /// The sum of the members' hashes, so that joining does not hash them all again.
    digest: u64,
    members: BTreeSet<(usize, &'a str)>,
}

impl<'a> Axis<'a> {
    fn of(digits: &'a str) -> Self {
        Self {
            digest: hash(digits),
            members: [(digits.len(), digits)].into(),
        }
    }

    fn text(&self) -> String {
        let padded = |digits: &str| digits.len() > 1 && digits.starts_with('0');
        let value = |digits: &str| digits.parse::<u64>().unwrap_or_default();
        let mut ranges: Vec<(&str, &str)> = Vec::new();
        for &(width, digits) in &self.members {
            match ranges.last_mut() {
                Some((first, last))
                    if value(digits) == value(last) + 1
                        && (width == first.len() || !(padded(first) || padded(digits))) =>
                {
                    *last = digits;
                }
                _ => ranges.push((digits, digits)),
            }
        }
        let shown = |&(first, last): &(&str, &str)| match first == last {
            true => first.to_owned(),
            false => format!("{first}-{last}"),
        };
        let list = Vec::from_iter(ranges.iter().map(shown)).join(",");
        if self.members.len() == 1 {
            list
        } else {
            format!("[{list}]")
        }
    }
}

/// Every combination of its axes' members. No name is in two blocks.
struct Block<'a>(Vec<Axis<'a>>);

impl<'a> Block<'a> {
    /// The one axis on which the blocks differ, if there is just one.
    fn seam(&self, other: &Self) -> Option<usize> {
        let mut differing = (0..self.0.len()).filter(|&axis| self.0[axis] != other.0[axis]);
        differing.next().filter(|_| differing.next().is_none())
    }

    fn absorb(&mut self, other: &Self, seam: usize) {
        let (ours, theirs) = (&mut self.0[seam], &other.0[seam]);
        ours.digest = ours.digest.wrapping_add(theirs.digest);
        ours.members.extend(&theirs.members);
    }

    /// One key for each axis, shared by the blocks that agree on all the other axes.
    fn partner_keys(&self) -> impl Iterator<Item = (usize, u64)> {
        let share = |axis: usize| hash((axis, self.0[axis].digest));
        let all = (0..self.0.len()).map(share).fold(0, u64::wrapping_add);
        (0..self.0.len()).map(move |axis| (axis, all.wrapping_sub(share(axis))))
    }

    /// The order of joining: large blocks first, then by their axes' lengths and ends.
    fn rank(&self) -> impl Ord + use<'a> {
        let size: usize = self.0.iter().map(|axis| axis.members.len()).product();
        let axes = self.0.iter().map(|Axis { members, .. }| {
            let ends = [members.first(), members.last()].map(|end| end.map(|member| member.1));
            (Reverse(members.len()), ends)
        });
        (Reverse(size), Vec::from_iter(axes))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn join_all(mut blocks: Vec<Block>) -> Vec<Block> {
    for pass in [join_neighbours, join_distant] {
        loop {
            let before = blocks.len();
            blocks.sort_by_cached_key(Block::rank);
            blocks = pass(blocks);
            if blocks.len() == before {
                break;
            }
        }
    }
    blocks
}

fn join_neighbours(mut blocks: Vec<Block>) -> Vec<Block> {
    blocks.dedup_by(|next, kept| {
        let seam = kept.seam(next);
        seam.inspect(|&seam| kept.absorb(next, seam)).is_some()
    });
    blocks
}

/// Each block in turn absorbs, in one sweep, every later block that fits it when it is reached.
fn join_distant(blocks: Vec<Block>) -> Vec<Block> {
    let mut index: HashMap<(usize, u64), BTreeSet<usize>> = HashMap::new();
    for (position, block) in blocks.iter().enumerate() {
        for key in block.partner_keys() {
            index.entry(key).or_default().insert(position);
        }
    }
    let mut waiting = BTreeMap::from_iter(blocks.into_iter().enumerate());
    let mut joined = Vec::new();
    while let Some((mut reached, mut block)) = waiting.pop_first() {
        loop {
            let later = |key| index.get(&key)?.range(reached + 1..).next().copied();
            let Some(next) = block.partner_keys().filter_map(later).min() else {
                break;
            };
            reached = next;
            if let Some(seam) = block.seam(&waiting[&next])
                && let Some(partner) = waiting.remove(&next)
            {
                block.absorb(&partner, seam);
                for key in partner.partner_keys() {
                    index.entry(key).or_default().remove(&next);
                }
            }
        }
        joined.push(block);
    }
    joined
}
