//! The table that ends a run: one row for each target.

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub(super) struct Row {
    pub(super) title: String,
    /// Our median and p99.
    pub(super) ours: String,
    /// What we are compared with, and its median and p99.
    pub(super) peer: Option<(&'static str, String)>,
    /// What the target is for. It is missing where a contender was.
    pub(super) result: Option<f64>,
    pub(super) unit: &'static str,
    pub(super) target: Target,
}

impl Row {
    fn verdict(&self) -> &'static str {
        match (self.target, self.result) {
            (Target::None, _) => "",
            (_, None) => "not measured",
            (Target::AtMost(bound), Some(result)) if result <= bound => "met",
            (Target::AtLeast(bound), Some(result)) if result >= bound => "met",
            _ => "**missed**",
        }
    }

    fn markdown(&self) -> String {
        let Self { title, ours, unit, .. } = self;
        let target = match self.target {
            Target::AtMost(bound) => format!("≤ {bound}{}", suffix(unit)),
            Target::AtLeast(bound) => format!("≥ {bound}{}", suffix(unit)),
            Target::None => String::new(),
        };
        let (peer, theirs) = self.peer.clone().unwrap_or_default();
        let (result, verdict) = (figure(self.result, unit), self.verdict());
        format!("| {title} | {ours} | {peer} | {theirs} | {result} | {target} | {verdict} |\n")
    }
}

pub(super) fn markdown(rows: &[Row]) -> String {
    let rows: String = rows.iter().map(Row::markdown).collect();
    let head = "| measure | median, p99 | beside | its median, p99 | result | target | |";
    format!("{head}\n|---|--:|---|--:|--:|--:|---|\n{rows}")
}

/// With three significant digits.
pub(super) fn figure(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| {
        let decimals = [100.0, 10.0, 1.0, 0.1].iter().filter(|&&step| value < step).count();
        format!("{value:.decimals$}{}", suffix(unit))
    })
}

fn suffix(unit: &str) -> String {
    if unit == "×" { unit.into() } else { format!(" {unit}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_only_by_a_result_on_its_side() {
        let verdict = |target, result| {
            let (title, ours) = Default::default();
            Row { title, ours, peer: None, result, unit: "×", target }.verdict()
        };
        assert_eq!(verdict(Target::AtMost(1.1), Some(1.1)), "met");
        assert_eq!(verdict(Target::AtMost(1.1), Some(1.101)), "**missed**");
        assert_eq!(verdict(Target::AtLeast(0.9), Some(2.0)), "met");
        assert_eq!(verdict(Target::AtLeast(0.9), Some(0.8)), "**missed**");
        assert_eq!(verdict(Target::AtMost(1.1), Some(f64::NAN)), "**missed**");
        assert_eq!(verdict(Target::AtMost(1.1), None), "not measured");
    }
}
