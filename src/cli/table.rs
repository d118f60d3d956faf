//! Tables and amounts of money, as the commands print them.

use std::fmt;

use super::printable;
use crate::planner::round_price;

/// An amount with cents, and with more places where a price has them.
pub(super) fn money(amount: f64) -> String {
    let text = format!("{:.4}", round_price(amount));
    text[..text.trim_end_matches('0').len().max(text.len() - 2)].into()
}

pub(super) fn signed_money(amount: f64) -> String {
    format!("{}{}", if round_price(amount) < 0.0 { "" } else { "+" }, money(amount))
}

/// Prints nothing if there is no row.
pub(super) fn table<const N: usize>(
    f: &mut impl fmt::Write,
    title: &str,
    header: [&str; N],
    rows: Vec<[String; N]>,
) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let cell = |text: String| printable(&text).replace('\n', " ");
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).map(|row| row.map(cell)).collect();
    let widths: [_; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    writeln!(f, "{title}")?;
    for row in rows {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("  {cell:width$} ", width = width.min(200)))
            .collect();
        writeln!(f, "{}", cells.trim_end())?;
    }
    writeln!(f)
}

/// Such as `1 node` or `3 nodes`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub(super) fn first_few(names: &[impl AsRef<str>]) -> String {
    first_few_of(names, names.len())
}

/// Like [`first_few`], where `names` are only the first of `count`.
pub(super) fn first_few_of(names: &[impl AsRef<str>], count: usize) -> String {
    let first: Vec<_> = names.iter().take(if count > 3 { 2 } else { 3 }).map(AsRef::as_ref).collect();
    match count.saturating_sub(first.len()) {
        0 => first.join(", "),
        rest if first.is_empty() => rest.to_string(),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}
