//! Reading Prometheus' text format.

pub struct Scrape(pub String);

impl Scrape {
    /// The sum of the series called `name` that have all of `labels`; 0 if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }

    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let has = |line: &str, (key, value): &(&str, &str)| {
            ['{', ','].iter().any(|before| line.contains(&format!("{before}{key}=\"{value}\"")))
        };
        (self.0.lines())
            .filter_map(|line| line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' '])))
            .filter(|rest| labels.iter().all(|label| has(rest, label)))
            .map(|rest| rest.rsplit(' ').next().unwrap().parse().unwrap())
            .collect()
    }
}
