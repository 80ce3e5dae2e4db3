//! One quantity of every contender: its percentiles, and the table that shows them.

use super::rounds::Taken;
use super::summary::{Row, Target, figure};

pub(super) struct Table {
    title: String,
    unit: &'static str,
    sorted: Taken<f64>,
}

impl Table {
    /// The table of the values that `read` finds in each sample.
    pub(super) fn new<T, I: IntoIterator<Item = f64>>(
        title: impl Into<String>,
        unit: &'static str,
        taken: &Taken<T>,
        read: impl Fn(&T) -> I,
    ) -> Self {
        let sorted = taken.iter().map(|(name, samples)| {
            let mut values: Vec<f64> = samples.iter().flat_map(&read).collect();
            values.sort_unstable_by(f64::total_cmp);
            (*name, values)
        });
        Self { title: title.into(), unit, sorted: sorted.collect() }
    }

    /// For a rate, whose p99 is at the low end.
    pub(super) fn higher_is_better(mut self) -> Self {
        self.sorted.iter_mut().for_each(|(_, values)| values.reverse());
        self
    }

    /// Prints the table, and returns the row that holds the ratio of two medians to `target`.
    pub(super) fn compare(&self, ours: &str, peer: &'static str, target: Target) -> Row {
        print!("{}", self.markdown(peer));
        Row { title: self.title.clone(), target, ..self.also(ours, peer) }
    }

    /// A row to follow that one, for a peer that has no target.
    pub(super) fn also(&self, ours: &str, peer: &'static str) -> Row {
        let (result, target) = (self.ratio(ours, peer), Target::None);
        let peer = Some((peer, self.spread(peer)));
        Row { title: "the same".into(), ours: self.spread(ours), peer, result, unit: "×", target }
    }

    /// Prints the table, and returns the row that holds our median itself to `target`.
    pub(super) fn bound(&self, ours: &str, peer: Option<&'static str>, target: Target) -> Row {
        print!("{}", self.markdown(peer.unwrap_or(ours)));
        let (result, unit) = (self.percentile(ours, 50), self.unit);
        let peer = peer.map(|peer| (peer, self.spread(peer)));
        Row { title: self.title.clone(), ours: self.spread(ours), peer, result, unit, target }
    }

    /// By nearest rank.
    fn percentile(&self, name: &str, percent: usize) -> Option<f64> {
        let (_, values) = self.sorted.iter().find(|(other, _)| *other == name)?;
        values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied()
    }

    fn ratio(&self, name: &str, baseline: &str) -> Option<f64> {
        Some(self.percentile(name, 50)? / self.percentile(baseline, 50)?)
    }

    fn spread(&self, name: &str) -> String {
        [50, 99].map(|percent| figure(self.percentile(name, percent), self.unit)).join(", ")
    }

    fn markdown(&self, baseline: &str) -> String {
        let line = |(name, values): &(&str, Vec<f64>)| {
            let [median, p99] = [50, 99].map(|at| figure(self.percentile(name, at), self.unit));
            let (count, ratio) = (values.len(), figure(self.ratio(name, baseline), "×"));
            format!("| {name:<24} | {count:>7} | {median:>11} | {p99:>11} | {ratio} |\n")
        };
        let lines: String = self.sorted.iter().map(line).collect();
        let head = format!("| {:<24} | samples | {:>11} | {:>11} |", "", "median", "p99");
        format!("\n{}\n\n{head} ratio to {baseline} |\n|---|--:|--:|--:|--:|\n{lines}", self.title)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_holds_the_median_the_p99_and_the_ratio_to_the_baseline() {
        let times = |step: u32| (1..=200).rev().map(|n| f64::from(n * step)).collect();
        let table = Table::new("t", "ms", &vec![("a", times(1)), ("b", times(4))], |&ms| [ms]);
        let text = table.markdown("b");
        assert!(text.contains("|      100 ms |      198 ms | 0.250× |"), "{text}");
    }
}
