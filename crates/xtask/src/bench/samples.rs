//! Percentiles, and the table that shows them.

use std::time::Duration;

/// One contender's times.
pub(super) struct Samples {
    name: &'static str,
    sorted: Vec<Duration>,
}

impl Samples {
    pub(super) fn new(name: &'static str, mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self { name, sorted: times }
    }

    /// In milliseconds, by nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.sorted.len() * percent).div_ceil(100);
        self.sorted.get(rank.saturating_sub(1)).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
    }
}

/// A Markdown table, with each median's ratio to that of `baseline`.
pub(super) fn table(results: &[Samples], baseline: &str) -> String {
    let Some(base) = results.iter().find(|row| row.name == baseline).or(results.first()) else {
        return String::new();
    };
    let row = |row: &Samples| {
        let (median, p99) = (row.percentile(50), row.percentile(99));
        let ratio = median / base.percentile(50);
        format!("| {:<16} | {median:>6.2} ms | {p99:>6.2} ms | {ratio:.2} |\n", row.name)
    };
    let rows: String = results.iter().map(row).collect();
    format!(
        "| {:<16} | {:>9} | {:>9} | ratio to {} |\n|---|--:|--:|--:|\n{rows}",
        "", "median", "p99", base.name
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_holds_the_median_the_p99_and_the_ratio_to_the_baseline() {
        let times =
            |step: u64| (1..=200u64).rev().map(|n| Duration::from_millis(n * step)).collect();
        let table = table(&[Samples::new("a", times(1)), Samples::new("b", times(4))], "b");
        assert!(table.contains("| 100.00 ms | 198.00 ms | 0.25 |"), "{table}");
    }
}
