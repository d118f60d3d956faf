use std::{path::Path, process::Command};

use crate::measure::Figures;

/// Runs one Go benchmark once, if the program has it, and prints its time over ours.
pub fn compare(program: &Path, benchmark: &str, ours: &Figures) {
    let flags = ["-test.run=^$", "-test.benchtime=1x", &format!("-test.bench=^{benchmark}$")];
    let output = Command::new(program).args(flags).output().expect("the peer runs");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{} failed: {text}", program.display());
    // Such as `BenchmarkName-2   1   3000000000 ns/op   1000 nodes`.
    let Some((time, metrics)) = text.lines().find_map(|line| line.split_once(" ns/op")) else { return };
    let nanoseconds: f64 = time.split_whitespace().last().and_then(|it| it.parse().ok()).expect("a time");
    let (seconds, metrics) = (nanoseconds / 1e9, metrics.split_whitespace().collect::<Vec<_>>().join(" "));
    println!(
        "  {}: {seconds:.3} s, {:.1} times ours, {:.1} times our pass alone {metrics}",
        program.display(),
        seconds / ours.seconds,
        seconds / ours.pass_seconds
    );
}
