//! The revised simplex method, on a dense inverse. It is here because a column generator needs what
//! solver crates do not offer together: dual values, columns added to a solved basis, and counted steps.

const TOLERANCE: f64 = 1e-9;

pub struct Column {
    pub cost: f64,
    /// Rows with their coefficients.
    pub entries: Vec<(usize, f64)>,
}

/// Minimises the cost of amounts of columns, none negative, that add up to given totals.
pub struct Simplex {
    columns: Vec<Column>,
    /// The column that each row has in the basis, and its amount.
    basis: Vec<usize>,
    amounts: Vec<f64>,
    /// Row by row.
    inverse: Vec<f64>,
    duals: Vec<f64>,
}

impl Simplex {
    /// Each row has a total that is not negative, and the cost of a column that fills only it. Those come first.
    pub fn new(rows: &[(f64, f64)]) -> Self {
        let size = rows.len();
        let filler =
            |(row, (_, cost)): (usize, &(f64, f64))| Column { cost: *cost, entries: vec![(row, 1.0)] };
        Self {
            columns: rows.iter().enumerate().map(filler).collect(),
            basis: (0..size).collect(),
            // Totals that differ a little keep it from going round in circles.
            amounts: rows
                .iter()
                .enumerate()
                .map(|(row, (total, _))| total + 1e-7 * (1.0 + (row as f64).sqrt()))
                .collect(),
            inverse: (0..size * size).map(|cell| f64::from(cell % (size + 1) == 0)).collect(),
            duals: rows.iter().map(|(_, cost)| *cost).collect(),
        }
    }

    /// Returns its index.
    pub fn add(&mut self, column: Column) -> usize {
        self.columns.push(column);
        self.columns.len() - 1
    }

    /// What one more of each row's total would cost.
    pub fn duals(&self) -> &[f64] {
        &self.duals
    }

    /// Each column of the solution with its amount.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        self.basis.iter().copied().zip(self.amounts.iter().copied())
    }

    /// Goes on until no column would lower the cost, or `steps` reaches `limit`. The solution is always feasible.
    pub fn optimise(&mut self, steps: &mut usize, limit: usize) {
        while *steps < limit {
            let gain = |column: &Column| {
                column.entries.iter().map(|(row, amount)| self.duals[*row] * amount).sum::<f64>()
                    - column.cost
            };
            let gains = self.columns.iter().map(gain).enumerate().filter(|(_, gain)| *gain > 1e-6);
            *steps += self.columns.len();
            match gains.max_by(|(_, a), (_, b)| a.total_cmp(b)) {
                Some((column, gain)) if self.enter(column, gain, steps).is_some() => {}
                _ => return,
            }
        }
    }

    fn enter(&mut self, column: usize, gain: f64, steps: &mut usize) -> Option<()> {
        let (size, entries) = (self.basis.len(), &self.columns[column].entries);
        let direction: Vec<f64> = self
            .inverse
            .chunks(size)
            .map(|row| entries.iter().map(|(at, amount)| row[*at] * amount).sum())
            .collect();
        let ratio = |row: &usize| self.amounts[*row].max(0.0) / direction[*row];
        let leaving =
            (0..size).filter(|row| direction[*row] > 1e-7).min_by(|a, b| ratio(a).total_cmp(&ratio(b)))?;
        let amount = ratio(&leaving);
        let pivot: Vec<f64> =
            self.inverse[leaving * size..][..size].iter().map(|it| it / direction[leaving]).collect();
        for (row, cells) in self.inverse.chunks_mut(size).enumerate() {
            if direction[row].abs() > TOLERANCE {
                cells.iter_mut().zip(&pivot).for_each(|(cell, pivot)| *cell -= direction[row] * pivot);
                self.amounts[row] -= direction[row] * amount;
                *steps += size / 8;
            }
        }
        self.duals.iter_mut().zip(&pivot).for_each(|(dual, pivot)| *dual -= gain * pivot);
        self.inverse[leaving * size..][..size].copy_from_slice(&pivot);
        (self.basis[leaving], self.amounts[leaving]) = (column, amount);
        *steps += size;
        Some(())
    }
}
