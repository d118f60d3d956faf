//! The cheapest mix of nodes for many kinds of pod: the cutting-stock problem, in numbers alone.
//!
//! A linear program says how many nodes to fill in each way, and [`knapsack`] finds the ways that would lower its cost.
//! The whole nodes of its answer are kept, and it is solved again for the pods that are left.

mod knapsack;
mod polish;
mod program;
mod simplex;

use self::knapsack::Knapsack;

/// The most resources that are packed by. The simulator sees to any further ones.
pub const DIMENSIONS: usize = 8;
/// The most that a node may cost more, per pod, than one that takes a single pod. The scheduler
/// favours large nodes whatever the plan, and would leave the barely cheaper small ones empty.
pub const LARGER_NODE_BONUS: f64 = 0.02;

pub type Size = [f64; DIMENSIONS];

#[derive(Clone)]
pub struct Problem {
    pub items: Vec<Item>,
    pub bins: Vec<Bin>,
    /// Bounds on all the bins together.
    pub limits: Vec<f64>,
}

/// A kind of pod.
#[derive(Clone)]
pub struct Item {
    pub size: Size,
    pub count: u32,
    /// A bin holds at most this many of all the items that have this id.
    pub most_per_bin: Option<(usize, u32)>,
}

/// A kind of node.
#[derive(Clone)]
pub struct Bin {
    pub capacity: Size,
    /// Above zero.
    pub cost: f64,
    pub stock: u32,
    /// The items that it may hold, in rising order.
    pub items: Vec<usize>,
    /// What one takes of each limit.
    pub uses: Vec<f64>,
}

/// One way to fill a bin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub bin: usize,
    /// Items with their counts, in rising order.
    pub items: Vec<(usize, u32)>,
}

/// Bins that are filled alike.
pub struct Batch {
    pub pattern: Pattern,
    pub copies: u32,
}

pub fn holds(capacity: &Size, size: &Size) -> bool {
    capacity.iter().zip(size).all(|(capacity, size)| size <= capacity)
}

/// How many times the size fits.
pub fn times(size: &Size, capacity: &Size) -> f64 {
    let by_size = capacity.iter().zip(size).filter(|(_, size)| **size > 0.0);
    by_size.map(|(capacity, size)| capacity / size).fold(f64::INFINITY, f64::min).floor()
}

/// Places as much as stock and limits allow. Past `steps`, each round takes the first answer that it has;
/// and past twice that, the items that are left stay out.
pub fn solve(mut problem: Problem, steps: usize) -> Vec<Batch> {
    let mut knapsack = Knapsack::new(&problem);
    let mut patterns = Vec::new();
    let mut batches = Vec::new();
    while problem.items.iter().any(|item| item.count > 0) && knapsack.steps < 2 * steps {
        let mut shares = program::solve(&problem, &mut patterns, &mut knapsack, steps);
        shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let mut taken: Vec<_> = shares
            .iter()
            .filter_map(|(pattern, share)| problem.take(pattern, (share + 1e-3) as u32))
            .collect();
        if taken.is_empty() {
            let likely = shares.iter().enumerate().filter(|(rank, (_, share))| *rank == 0 || *share > 0.5);
            taken.extend(likely.filter_map(|(_, (pattern, _))| problem.take(pattern, 1)));
        }
        if taken.is_empty() {
            break;
        }
        for batch in taken {
            polish::top_up(batch, &mut problem, &mut knapsack, &mut batches);
        }
    }
    polish::merge_last(&mut batches, &mut problem);
    batches
}

impl Problem {
    /// How many more of this bin may be had.
    fn available(&self, bin: usize) -> u32 {
        let Bin { stock, uses, .. } = &self.bins[bin];
        let within = uses.iter().zip(&self.limits).filter(|(used, _)| **used > 0.0);
        within.map(|(used, left)| (left / used) as u32).fold(*stock, u32::min)
    }

    /// Takes bins out of stock, or with a negative count puts them back.
    fn spend(&mut self, bin: usize, count: i64) {
        let Bin { stock, uses, .. } = &mut self.bins[bin];
        *stock = (i64::from(*stock) - count) as u32;
        self.limits.iter_mut().zip(uses).for_each(|(left, used)| *left -= *used * count as f64);
    }

    /// Fills up to `most` bins in this way, as far as there are items for them.
    fn take(&mut self, pattern: &Pattern, most: u32) -> Option<Batch> {
        let whole = pattern.items.iter().map(|(item, count)| self.items[*item].count / count);
        let copies = whole.fold(most.min(self.available(pattern.bin)), u32::min);
        pattern.items.iter().for_each(|(item, count)| self.items[*item].count -= count * copies);
        self.spend(pattern.bin, copies.into());
        (copies > 0).then(|| Batch { pattern: pattern.clone(), copies })
    }

    fn cost(&self, pattern: &Pattern) -> f64 {
        let pods: u32 = pattern.items.iter().map(|(_, count)| count).sum();
        self.bins[pattern.bin].cost * (1.0 + LARGER_NODE_BONUS / f64::from(pods.max(1)))
    }
}
