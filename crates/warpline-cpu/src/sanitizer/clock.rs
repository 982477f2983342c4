//! Vector clocks over all the threads of a launch.
//!
//! A clock is an immutable trie over blocks and then warps. Clocks that derive from each other share
//! their nodes, so a join costs as much as they differ, however many threads they know of.

use std::rc::Rc;

use warpline_ir::WARP_SIZE;

use crate::lanes::set_bits;

const LEVEL_BITS: u32 = 3;
const FANOUT: usize = 1 << LEVEL_BITS;

/// The levels below a block's node, which tell its 32 warps apart.
const WARP_LEVELS: u32 = 2;

/// For each thread, the time up to which its accesses are known to have happened. Zero is before any.
#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

enum Node {
    /// All threads below have at least the time `floor`.
    Branch {
        floor: u32,
        children: [Clock; FANOUT],
    },
    Warp([u32; WARP_SIZE as usize]),
}

/// The way to one warp, in the clocks of one launch.
#[derive(Clone, Copy)]
pub struct Path {
    key: u64,
    levels: u32,
}

impl Path {
    /// The levels of a trie for a grid of this many blocks.
    pub fn levels(blocks: u64) -> u32 {
        blocks.min(1 << 32).next_power_of_two().ilog2().div_ceil(LEVEL_BITS) + WARP_LEVELS
    }

    pub fn new(levels: u32, block: u32, warp: u8) -> Self {
        Self { key: u64::from(block) << (LEVEL_BITS * WARP_LEVELS) | u64::from(warp), levels }
    }

    fn child(self, level: u32) -> usize {
        (self.key >> (LEVEL_BITS * level)) as usize % FANOUT
    }

    /// The clock with just this node, which has `level` levels below it.
    fn root(self, level: u32, node: Node) -> Clock {
        (level..self.levels).fold(Clock(Some(Rc::new(node))), |below, level| {
            let mut children: [Clock; FANOUT] = Default::default();
            children[self.child(level)] = below;
            Clock(Some(Rc::new(Node::Branch { floor: 0, children })))
        })
    }
}

impl Clock {
    /// The clock that knows all of the path's block up to a time.
    pub fn of_block(path: Path, floor: u32) -> Self {
        if floor == 0 {
            Self::default()
        } else {
            path.root(WARP_LEVELS, Node::Branch { floor, children: Default::default() })
        }
    }

    /// The clock that knows each lane of a warp up to its time.
    pub fn of_warp(path: Path, time: impl Fn(usize) -> u32) -> Self {
        let times = std::array::from_fn(time);
        if times == [0; WARP_SIZE as usize] { Self::default() } else { path.root(0, Node::Warp(times)) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the two are one and the same. Others may be equal too.
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// Learns all that another clock knows.
    pub fn join(&mut self, other: &Self) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    /// Where it can, it gives one of the two, and rather the other, so that copies come to share nodes.
    fn joined(&self, other: &Self) -> Self {
        let (ours, theirs) = match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) if !Rc::ptr_eq(ours, theirs) => (&**ours, &**theirs),
            (None, _) => return other.clone(),
            _ => return self.clone(),
        };
        let node = match (ours, theirs) {
            (Node::Warp(ours), Node::Warp(theirs)) => {
                Node::Warp(std::array::from_fn(|lane| ours[lane].max(theirs[lane])))
            }
            (Node::Branch { floor: a, children: ours }, Node::Branch { floor: b, children: theirs }) => {
                Node::Branch {
                    floor: *a.max(b),
                    children: std::array::from_fn(|index| ours[index].joined(&theirs[index])),
                }
            }
            _ => unreachable!("all the warps are on one level"),
        };
        let equals = |old: &Node| match (&node, old) {
            (Node::Warp(new), Node::Warp(old)) => new == old,
            (Node::Branch { floor: a, children: new }, Node::Branch { floor: b, children: old }) => {
                a == b && new.iter().zip(old).all(|(new, old)| new.is(old))
            }
            _ => false,
        };
        match (equals(theirs), equals(ours)) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Self(Some(Rc::new(node))),
        }
    }

    /// Those of a warp's `lanes` that are not known up to `time`.
    pub fn unknown(&self, path: Path, lanes: u32, time: u32) -> u32 {
        let (mut clock, mut level) = (self, path.levels);
        loop {
            match clock.0.as_deref() {
                None => return lanes,
                Some(Node::Branch { floor, .. }) if *floor >= time => return 0,
                Some(Node::Branch { children, .. }) => {
                    level -= 1;
                    clock = &children[path.child(level)];
                }
                Some(Node::Warp(times)) => {
                    return set_bits(lanes)
                        .filter(|&lane| times[lane] < time)
                        .fold(0, |bits, lane| bits | 1 << lane);
                }
            }
        }
    }
}
