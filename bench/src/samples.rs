//! The guests' samples, summarised.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub samples: usize,
}

impl Summary {
    /// Half the range, as a percentage of the median.
    pub fn spread(self) -> f64 {
        50.0 * (self.max - self.min) / self.median
    }
}

type Named<T> = BTreeMap<String, T>;

/// By section, work and contender.
#[derive(Default, Serialize)]
pub struct Results(Named<Named<Named<Summary>>>);

impl Results {
    /// Takes the lines `sample WORK CONTENDER VALUE` from a guest's output.
    pub fn add(&mut self, section: &str, output: &str) {
        let mut samples = BTreeMap::<_, Vec<f64>>::new();
        for line in output.lines() {
            if let ["sample", work, contender, value] = Vec::from_iter(line.split(' '))[..]
                && let Ok(value) = value.parse()
            {
                samples.entry((work, contender)).or_default().push(value);
            }
        }
        for ((work, contender), mut values) in samples {
            values.sort_by(f64::total_cmp);
            let last = values.len() - 1;
            let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
            let summary = Summary {
                median,
                min: values[0],
                max: values[last],
                samples: values.len(),
            };
            let works = self.0.entry(section.into()).or_default();
            works
                .entry(work.into())
                .or_default()
                .insert(contender.into(), summary);
        }
    }

    pub fn has(&self, section: &str) -> bool {
        self.0.contains_key(section)
    }

    pub fn get(&self, section: &str, work: &str, contender: &str) -> Option<Summary> {
        self.0.get(section)?.get(work)?.get(contender).copied()
    }

    /// The contender's cost as a multiple of that with no enforcement.
    pub fn ratio(&self, section: &str, work: &str, contender: &str) -> Option<f64> {
        Some(self.get(section, work, contender)?.median / self.get(section, work, "none")?.median)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summarises_by_median() {
        let mut results = Results::default();
        results.add("s", "sample w none 10\nnoise\nsample w x 90\nsample w x 11\nsample w none 30\nsample w x 30\n");
        assert_eq!(
            results.get("s", "w", "x"),
            Some(Summary {
                median: 30.0,
                min: 11.0,
                max: 90.0,
                samples: 3
            })
        );
        assert_eq!(results.ratio("s", "w", "x"), Some(1.5));
    }
}
